#include "device/users.h"

#include <errno.h>
#include <sys/param.h>

/* A process is read as its samples come, but less often the longer that takes. */
#define MIN_INTERVAL_NS (10 * NS_PER_MS)
#define LONG_INTERVAL_NS NS_PER_S
#define LEAST_REST_PER_WORK 20

/* Two readings that agree tell of the time between them, and one alone of a moment around it. */
#define MAX_BRACKET_NS (2500 * NS_PER_MS)
#define MAX_DISTANCE_NS (150 * NS_PER_MS)

/* A runtime calls on every device as it starts, so a call tells of use for only this long. */
#define CALL_MEMORY_NS (500 * NS_PER_MS)

#define NO_DEVICE (-1)
#define SEVERAL_DEVICES (-2)

static void user_free(struct device_user *user)
{
	device_use_deinit(&user->use);
	device_use_deinit(&user->earlier_use);
	vec_free(&user->call_ns);
	vec_free(&user->shared_call_ns);
	free(user);
}

void device_users_deinit(struct device_users *users)
{
	intmap_for_each(slot, &users->by_pid)
		user_free(intmap_slot_pointer(slot));
	intmap_deinit(&users->by_pid);
	intmap_deinit(&users->holders);
	nvml_stop(users->nvml);
	nvml_answer_deinit(&users->nvidia);
	vec_free(&users->to_visit);
	vec_free(&users->devices);
}

static void forget(struct device_users *users, uint32_t pid)
{
	struct device_user *user = intmap_get_pointer(&users->by_pid, pid);

	if (user)
		user_free(user);
	intmap_remove(&users->by_pid, pid);
	intmap_remove(&users->holders, pid);
}

void device_users_note_exit(struct device_users *users, uint32_t pid)
{
	struct device_user *user = intmap_get_pointer(&users->by_pid, pid);

	if (user)
		user->is_gone = true;
}

void device_users_forget_gone(struct device_users *users)
{
	AUTO_VEC vec_u32 gone = { 0 };

	intmap_for_each(slot, &users->by_pid)
		if (((const struct device_user *)intmap_slot_pointer(slot))->is_gone)
			vec_push(&gone, slot->key);
	vec_for_each(pid, &gone)
		forget(users, *pid);
}

struct device_user *device_users_find(const struct device_users *users, uint32_t pid,
				      struct image_id image)
{
	struct device_user *user = intmap_get_pointer(&users->by_pid, pid);
	bool is_another = user && image.start_time && user->image.start_time &&
			  memcmp(&user->image, &image, sizeof(image)) != 0;

	return is_another ? NULL : user;
}

struct device_user *device_users_get(struct device_users *users, uint32_t pid, uint32_t tid,
				     struct image_id image)
{
	struct device_user *user = device_users_find(users, pid, image);

	if (!user) {
		forget(users, pid);
		user = xcalloc(1, sizeof(*user));
		user->ids.pid = pid;
		intmap_put_pointer(&users->by_pid, pid, user);
	}
	user->ids.tid = tid;
	if (image.start_time)
		user->image = image;
	return user;
}

static void take_reading(struct device_users *users, struct device_user *user,
			 struct device_use use)
{
	device_use_deinit(&user->earlier_use);
	user->earlier_use = user->use;
	user->use = use;
	/* NVML's answer can be older than the last reading of /proc, which it overrules. */
	if (user->earlier_use.time_ns > use.time_ns) {
		device_use_deinit(&user->earlier_use);
		user->earlier_use = (struct device_use){ 0 };
	}
	if (!use.drivers)
		return;
	intmap_put_pointer(&users->holders, user->ids.pid, user);
	users->drivers |= use.drivers;
	vec_for_each(device, &use.devices)
		vec_u32_add_once(&users->devices, *device);
}

/* NVML may hang, and its last answer must not stand for ever. */
static const struct nvml_answer *recent_answer(struct device_users *users, uint64_t now_ns)
{
	static const struct nvml_answer none;

	nvml_read(users->nvml, &users->nvidia);
	return now_ns < users->nvidia.time_ns + MAX_BRACKET_NS ? &users->nvidia : &none;
}

static uint64_t rest_after(uint64_t work_ns)
{
	uint64_t rest_ns = PACE_REST_PER_WORK * work_ns;

	if (rest_ns > LONG_INTERVAL_NS)
		rest_ns = MAX(LEAST_REST_PER_WORK * work_ns, LONG_INTERVAL_NS);
	return MAX(rest_ns, MIN_INTERVAL_NS);
}

void device_users_refresh(struct device_users *users, struct device_user *user,
			  const struct inventory *inventory, uint64_t as_of_ns)
{
	uint64_t now_ns = MAX(clock_now_ns(), as_of_ns);
	struct device_use use = { .time_ns = now_ns };

	if (user->use.time_ns >= as_of_ns || now_ns < user->next_read_ns)
		return;
	const struct nvml_answer *nvidia = recent_answer(users, now_ns);

	if (user->use.rests_on_nvml && user->use.time_ns == nvidia->time_ns)
		return;
	uint64_t began_ns = pace_cpu_ns();
	int rc = device_use_read(&use, inventory, user->ids, nvidia);

	if (rc == -ENOENT && user->ids.tid != user->ids.pid) {
		user->ids.tid = user->ids.pid;
		rc = device_use_read(&use, inventory, user->ids, nvidia);
	}
	user->next_read_ns = now_ns + rest_after(pace_cpu_ns() - began_ns);
	user->is_gone |= rc == -ENOENT;
	if (rc == 0)
		take_reading(users, user, use);
}

void device_users_sweep(struct device_users *users, const struct inventory *inventory,
			uint64_t now_ns, uint64_t budget_ns)
{
	intmap_for_each(slot, &users->holders)
		device_users_refresh(users, intmap_slot_pointer(slot), inventory, now_ns);
	if (!users->to_visit.count)
		intmap_for_each(slot, &users->by_pid)
			vec_push(&users->to_visit, slot->key);
	for (uint64_t until_ns = pace_cpu_ns() + budget_ns;
	     users->to_visit.count && pace_cpu_ns() < until_ns;) {
		uint32_t pid = users->to_visit.items[--users->to_visit.count];
		struct device_user *user = intmap_get_pointer(&users->by_pid, pid);

		if (user)
			device_users_refresh(users, user, inventory, now_ns);
	}
}

void device_users_take_answer(struct device_users *users, const struct inventory *inventory)
{
	nvml_read(users->nvml, &users->nvidia);
	intmap_for_each(slot, &users->holders) {
		struct device_user *user = intmap_slot_pointer(slot);

		user->next_read_ns = 0;
		device_users_refresh(users, user, inventory, users->nvidia.time_ns);
	}
}

void device_users_note_call(struct device_users *users, struct device_user *user,
			    struct owner owner, bool is_mapping, uint64_t time_ns)
{
	vec_u64 *times = owner.device >= 0 ? &user->call_ns : &user->shared_call_ns;
	size_t index = owner.device >= 0 ? owner.device : owner.driver;

	/* Runtimes map devices that they do not use, and the driver knows better. */
	if (is_mapping && user->use.told & driver_bit(owner.driver))
		return;
	intmap_put_pointer(&users->holders, user->ids.pid, user);
	users->drivers |= driver_bit(owner.driver);
	if (owner.device >= 0)
		vec_u32_add_once(&users->devices, owner.device);
	*vec_slot(times, index) = time_ns;
}

static bool was_called(const vec_u64 *times, size_t index, uint64_t time_ns)
{
	return index < times->count && times->items[index] &&
	       time_ns < times->items[index] + CALL_MEMORY_NS;
}

static bool holds(const struct device_use *use, struct owner owner)
{
	return owner.device >= 0 ? vec_u32_has(&use->devices, owner.device)
				 : use->drivers & driver_bit(owner.driver);
}

bool device_users_any_uses(const struct device_users *users, struct owner owner, uint64_t time_ns)
{
	intmap_for_each(slot, &users->holders) {
		const struct device_user *user = intmap_slot_pointer(slot);

		if (holds(&user->use, owner) ||
		    (time_ns < user->use.time_ns && holds(&user->earlier_use, owner)) ||
		    (owner.device >= 0 ? was_called(&user->call_ns, owner.device, time_ns)
				       : was_called(&user->shared_call_ns, owner.driver, time_ns)))
			return true;
	}
	return false;
}

static int device_in(const struct device_use *use, const struct inventory *inventory, int driver)
{
	int only = NO_DEVICE;

	vec_for_each(device, &use->devices)
		if (inventory->devices.items[*device].driver == driver)
			only = only == NO_DEVICE ? (int)*device : SEVERAL_DEVICES;
	return only;
}

static int device_at(const struct device_user *user, const struct inventory *inventory, int driver,
		     uint64_t time_ns)
{
	const struct device_use *before = &user->earlier_use, *after = &user->use;

	if (after->time_ns < time_ns)
		return time_ns - after->time_ns <= MAX_DISTANCE_NS
			       ? device_in(after, inventory, driver)
			       : NO_DEVICE;
	if (before->time_ns >= time_ns)
		return before->time_ns - time_ns <= MAX_DISTANCE_NS
			       ? device_in(before, inventory, driver)
			       : NO_DEVICE;
	int first = after->time_ns - before->time_ns <= MAX_BRACKET_NS
			    ? device_in(before, inventory, driver)
			    : NO_DEVICE;
	int last = device_in(after, inventory, driver);

	return first == last || (first == NO_DEVICE && after->time_ns - time_ns <= MAX_DISTANCE_NS)
		       ? last
		       : NO_DEVICE;
}

int device_user_only_device(const struct device_user *user, const struct inventory *inventory,
			    int driver, uint64_t time_ns)
{
	int only = device_at(user, inventory, driver, time_ns);

	for (size_t device = 0; device < user->call_ns.count; device++)
		if ((int)device != only && inventory->devices.items[device].driver == driver &&
		    was_called(&user->call_ns, device, time_ns))
			return NO_DEVICE;
	return only >= 0 ? only : NO_DEVICE;
}
