#include "device/attribution.h"

#include "device/sysfs.h"

#define NO_ATTRIBUTION ((struct attribution){ .owner = NO_OWNER })

#define VFIO_CONTAINER_NODE node_number(10, 196) /* /dev/vfio/vfio */

/* How long a sample waits for a reading of what its process uses. */
#define MAX_SETTLING_NS (3 * NS_PER_S)

/* Workqueue names are cut to this before Linux 6.9. */
#define SHORTEST_WORKQUEUE_LIMIT 23

const char *evidence_name(enum evidence evidence)
{
	static const char *const names[EVIDENCE_COUNT] = {
		[EVIDENCE_NONE] = "",
		[EVIDENCE_IRQ] = "irq",
		[EVIDENCE_IOCTL] = "ioctl",
		[EVIDENCE_MMAP] = "mmap",
		[EVIDENCE_READ_WRITE] = "read-write",
		[EVIDENCE_FAULT] = "fault",
		[EVIDENCE_WORK_ITEM] = "work-item",
		[EVIDENCE_KERNEL_THREAD] = "kernel-thread",
		[EVIDENCE_WORKQUEUE] = "workqueue",
		[EVIDENCE_MODULE] = "module",
		[EVIDENCE_LIBRARY] = "library",
		[EVIDENCE_THREAD] = "thread",
		[EVIDENCE_ONLY_DEVICE] = "only-device",
		[EVIDENCE_PROCESS_DEVICE] = "process-device",
		[EVIDENCE_CONFLICT] = "conflict",
	};

	return names[evidence];
}

bool library_is_helper(const char *file_name)
{
	static const char *const prefixes[] = {
		"libc.",	"libc-",       "ld-",	  "[vdso]",    "libpthread",
		"libm.",	"libm-",       "libdl",	  "librt.",    "librt-",
		"libgcc_s",	"libstdc++",   "libc++",  "libatomic", "libtcmalloc",
		"libjemalloc",	"libmimalloc", "libnuma", "libdrm.so", "libLLVM",
		"libamd_comgr", "libigc",      "libz.so", "libzstd",   "libelf",
	};

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		if (text_starts_with(file_name, prefixes[i]))
			return true;
	return false;
}

/* Sets `*number` from the last match. */
static driver_set match_drivers(const struct inventory *inventory, enum driver_key key,
				const char *text, size_t limit, long *number)
{
	driver_set found = 0;
	long in_text;

	for (size_t i = 0; *text && i < inventory->drivers.count; i++) {
		if (!(inventory->present & driver_bit(i)) ||
		    !patterns_match_cut(&inventory->drivers.items[i].patterns[key], text, limit,
					&in_text))
			continue;
		found |= driver_bit(i);
		if (number)
			*number = in_text;
	}
	return found;
}

driver_set drivers_of_module(const struct inventory *inventory, const char *module)
{
	return match_drivers(inventory, KEY_MODULES, module, SIZE_MAX, NULL);
}

static int only_driver(driver_set drivers)
{
	return __builtin_popcountll(drivers) == 1 ? __builtin_ctzll(drivers) : -1;
}

/* Of several drivers, the one whose nodes the process holds; or -1. */
static int driver_in_use(struct device_watch *watch, const struct sample_facts *facts,
			 driver_set drivers)
{
	if (!drivers || !facts->user)
		return -1;
	device_users_refresh(&watch->users, facts->user, &watch->inventory, facts->time_ns);
	return only_driver(drivers & facts->user->use.drivers);
}

static struct attribution by_drivers(struct device_watch *watch, const struct sample_facts *facts,
				     driver_set drivers, enum evidence evidence)
{
	int driver = only_driver(drivers);

	driver = driver >= 0 ? driver : driver_in_use(watch, facts, drivers);
	return driver < 0 ? NO_ATTRIBUTION
			  : (struct attribution){ { driver, -1 }, .evidence = evidence };
}

static struct attribution by_hint(struct device_watch *watch, const struct sample_facts *facts)
{
	static const enum evidence evidence_of[] = {
		[HINT_IRQ] = EVIDENCE_IRQ,     [HINT_IOCTL] = EVIDENCE_IOCTL,
		[HINT_MMAP] = EVIDENCE_MMAP,   [HINT_READ_WRITE] = EVIDENCE_READ_WRITE,
		[HINT_FAULT] = EVIDENCE_FAULT,
	};
	struct device_hint hint = facts->hint;
	struct owner owner = NO_OWNER;

	if (hint.kind == HINT_IRQ)
		owner = irq_owners_find(&watch->irqs, &watch->inventory, hint.number,
					hint.work_hops ? 0 : facts->kernel_tid, facts->time_ns);
	else if (hint.kind && hint.number == VFIO_CONTAINER_NODE) /* network cards use it too */
		owner.driver = driver_in_use(watch, facts, watch->inventory.on_vfio);
	else if (hint.kind)
		owner = inventory_node_owner(&watch->inventory, hint.number);
	if (owner.driver < 0)
		return NO_ATTRIBUTION;
	if (facts->user)
		device_users_note_call(&watch->users, facts->user, owner,
				       hint.kind == HINT_MMAP || hint.kind == HINT_FAULT,
				       facts->time_ns);
	return (struct attribution){ owner, .evidence = hint.work_hops ? EVIDENCE_WORK_ITEM
								       : evidence_of[hint.kind] };
}

/* DRM has a thread such as card0-crtc1 for each display controller. */
static struct attribution by_card(const struct inventory *inventory, const char *thread)
{
	long card;

	if (!pattern_matches("card#-crtc*", thread, &card))
		return NO_ATTRIBUTION;
	for (size_t i = 0; i < inventory->devices.count; i++)
		if (inventory->devices.items[i].is_present &&
		    inventory->devices.items[i].card_number == card)
			return (struct attribution){ inventory_owner(inventory, (int)i),
						     .evidence = EVIDENCE_KERNEL_THREAD };
	return NO_ATTRIBUTION;
}

/* A name with a number that no known device has is a conflict: no other device may take it. */
static struct attribution by_kernel_name(const struct inventory *inventory,
					 const struct sample_facts *facts)
{
	bool in_work = *facts->workqueue;
	long number = NO_NUMBER;
	int driver =
		only_driver(in_work ? match_drivers(inventory, KEY_WORKQUEUES, facts->workqueue,
						    SHORTEST_WORKQUEUE_LIMIT, &number)
				    : match_drivers(inventory, KEY_KERNEL_THREADS,
						    facts->kernel_thread, COMM_SIZE - 1, &number));
	struct attribution found = { { driver, -1 },
				     .evidence = in_work ? EVIDENCE_WORKQUEUE
							 : EVIDENCE_KERNEL_THREAD };

	if (driver < 0)
		return by_card(inventory, facts->kernel_thread);
	if (number == NO_NUMBER)
		return found;
	vec_for_each(device, &inventory->devices)
		if (device->is_present && device->driver == driver && device->number == number)
			found.owner.device = (int)(device - inventory->devices.items);
	found.evidence = found.owner.device < 0 ? EVIDENCE_CONFLICT : found.evidence;
	return found;
}

static struct attribution by_code(struct device_watch *watch, const struct sample_facts *facts)
{
	const struct inventory *inventory = &watch->inventory;
	struct attribution found = by_drivers(watch, facts, facts->module_drivers, EVIDENCE_MODULE);

	if (found.owner.driver < 0)
		found = by_drivers(
			watch, facts,
			match_drivers(inventory, KEY_LIBRARIES, facts->library, SIZE_MAX, NULL),
			EVIDENCE_LIBRARY);
	if (found.owner.driver < 0)
		found = by_drivers(watch, facts,
				   match_drivers(inventory, KEY_THREAD_LIBRARIES,
						 facts->thread_library, SIZE_MAX, NULL),
				   EVIDENCE_THREAD);
	if (found.owner.driver >= 0)
		return found;
	/* Any program can give a thread such a name. */
	found.owner.driver = driver_in_use(
		watch, facts,
		match_drivers(inventory, KEY_THREADS, facts->user_thread, COMM_SIZE - 1, NULL));
	found.evidence = found.owner.driver >= 0 ? EVIDENCE_THREAD : EVIDENCE_NONE;
	return found;
}

/* For a sample whose driver is known, and no more. */
static struct attribution infer_device(const struct inventory *inventory,
				       const struct sample_facts *facts, struct attribution known)
{
	int driver = known.owner.driver;
	int device = inventory->may_be_incomplete ? -1 : inventory_only_device(inventory, driver);

	if (device >= 0)
		return (struct attribution){ { driver, device }, .evidence = EVIDENCE_ONLY_DEVICE };
	known.awaits_reading = facts->user;
	return known;
}

void attribution_settle(struct device_watch *watch, struct attribution *attribution,
			struct device_user *user, uint64_t time_ns, bool is_last_chance)
{
	if (user && is_last_chance)
		user->next_read_ns = 0;
	if (user && !user->is_gone)
		device_users_refresh(&watch->users, user, &watch->inventory, time_ns);
	if (user && !user->is_gone && user->use.time_ns < time_ns && !is_last_chance &&
	    clock_now_ns() < time_ns + MAX_SETTLING_NS)
		return;
	int device = user ? device_user_only_device(user, &watch->inventory,
						    attribution->owner.driver, time_ns)
			  : -1;

	attribution->awaits_reading = false;
	attribution->owner.device = device;
	attribution->evidence = device < 0 ? attribution->evidence : EVIDENCE_PROCESS_DEVICE;
}

struct attribution attribute_sample(struct device_watch *watch, const struct sample_facts *facts)
{
	struct attribution traced = by_hint(watch, facts);

	if (traced.owner.device >= 0 && traced.evidence != EVIDENCE_WORK_ITEM)
		return traced;
	struct attribution named = by_kernel_name(&watch->inventory, facts);

	if (traced.owner.device >= 0 && named.owner.device >= 0 &&
	    traced.owner.device != named.owner.device)
		return (struct attribution){ { named.owner.driver, -1 },
					     .evidence = EVIDENCE_CONFLICT };
	if (traced.owner.device >= 0)
		return traced;
	if (named.owner.device >= 0 || named.evidence == EVIDENCE_CONFLICT)
		return named;
	struct attribution known = traced.owner.driver >= 0 ? traced : named;

	known = known.owner.driver >= 0 ? known : by_code(watch, facts);
	return known.owner.driver >= 0 ? infer_device(&watch->inventory, facts, known) : known;
}
