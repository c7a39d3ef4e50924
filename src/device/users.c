#include "device/users.h"

#define REFRESH_INTERVAL_NS (10 * NS_PER_MS)

/* A process that has just begun is still opening its devices. */
#define UNPACED_READS 8

/* A runtime calls on every device as it starts, so calls count against the rest only this long. */
#define CALL_MEMORY_NS NS_PER_S

static void user_free(struct device_user *user)
{
	if (!user)
		return;
	device_use_deinit(&user->use);
	vec_free(&user->call_ns);
	free(user);
}

void device_users_deinit(struct device_users *users)
{
	intmap_for_each(slot, &users->by_pid)
		user_free(intmap_slot_pointer(slot));
	intmap_deinit(&users->by_pid);
	nvml_gpus_deinit(&users->nvidia);
	vec_free(&users->devices);
}

void device_users_forget_gone(struct device_users *users)
{
	AUTO_VEC vec_u32 gone = { 0 };

	intmap_for_each(slot, &users->by_pid)
		if (((const struct device_user *)intmap_slot_pointer(slot))->is_gone)
			vec_push(&gone, slot->key);
	vec_for_each(pid, &gone) {
		user_free(intmap_get_pointer(&users->by_pid, *pid));
		intmap_remove(&users->by_pid, *pid);
	}
}

struct device_user *device_users_get(struct device_users *users, uint32_t pid, uint32_t tid,
				     struct image_id image)
{
	struct device_user *user = intmap_get_pointer(&users->by_pid, pid);

	if (!user || (image.start_time && user->image.start_time &&
		      memcmp(&user->image, &image, sizeof(image)) != 0)) {
		user_free(user);
		user = xcalloc(1, sizeof(*user));
		user->pid = pid;
		intmap_put_pointer(&users->by_pid, pid, user);
	}
	user->tid = tid;
	if (image.start_time)
		user->image = image;
	return user;
}

static void add_nvidia_contexts(const struct device_users *users, struct device_user *user,
				const struct inventory *inventory)
{
	vec_for_each(gpu, &users->nvidia) {
		int device = inventory_find_pci(inventory, gpu->pci_address);

		if (device >= 0 && device_list_has(&gpu->pids, user->pid))
			device_list_add(&user->use.active, device);
	}
}

void device_users_refresh(struct device_users *users, struct device_user *user,
			  const struct inventory *inventory, uint64_t as_of_ns)
{
	struct device_use *use = &user->use;

	if (user->read_ns >= as_of_ns)
		return;
	uint64_t now_ns = clock_now_ns() > as_of_ns ? clock_now_ns() : as_of_ns;

	if (user->reads++ < UNPACED_READS)
		user->pace.next_ns = 0;
	if (!pace_begin(&user->pace, now_ns))
		return;
	user->is_gone = !device_use_read(use, inventory, user->pid, user->tid);
	if (user->is_gone) {
		user->tid = user->pid;
		user->is_gone = !device_use_read(use, inventory, user->pid, user->tid);
	}
	user->read_ns = user->is_gone ? user->read_ns : now_ns;
	pace_end(&user->pace, now_ns, REFRESH_INTERVAL_NS);
	if (inventory->has_host_pids)
		add_nvidia_contexts(users, user, inventory);
	users->drivers |= use->drivers;
	vec_for_each(device, &use->active)
		device_list_add(&users->devices, *device);
	vec_for_each(device, &use->opened)
		if (device_use_of(use, inventory, inventory->devices.items[*device].driver) ==
		    &use->opened)
			device_list_add(&users->devices, *device);
}

void device_users_note_call(struct device_users *users, struct device_user *user,
			    struct owner owner, uint64_t time_ns)
{
	users->drivers |= driver_bit(owner.driver);
	if (owner.device < 0)
		return;
	device_list_add(&users->devices, owner.device);
	vec_extend_to(&user->call_ns, (size_t)owner.device + 1);
	user->call_ns.items[owner.device] = time_ns;
}

int device_user_only_device(const struct device_user *user, const struct inventory *inventory,
			    int driver, uint64_t time_ns)
{
	int only = -1;

	vec_for_each(device, device_use_of(&user->use, inventory, driver)) {
		if (inventory->devices.items[*device].driver != driver)
			continue;
		if (only >= 0)
			return -1;
		only = (int)*device;
	}
	for (size_t device = 0; device < user->call_ns.count; device++) {
		uint64_t call_ns = user->call_ns.items[device];

		if ((int)device != only && inventory->devices.items[device].driver == driver &&
		    call_ns && time_ns < call_ns + CALL_MEMORY_NS)
			return -1;
	}
	return only;
}
