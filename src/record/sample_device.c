#include "record/sample_device.h"

#include "analysis/devices.h"
#include "base/file.h"
#include "record/device_comments.h"
#include "unwind/unwinder.h"

void sample_devices_deinit(struct sample_devices *devices)
{
	intmap_deinit(&devices->names);
	busy_meter_deinit(&devices->busy_mark);
}

/*
 * The first library that is no helper. From the leaf, since a driver's library can call the
 * application back, and that is not the driver's time; or from the root, for who began the thread.
 */
static const char *first_library(const struct process *process, const uint64_t *frames,
				 size_t count, bool from_root)
{
	const struct region *last = NULL;

	for (size_t i = 0; process && i < count; i++) {
		uint64_t frame = frames[from_root ? count - 1 - i : i];
		const struct region *region =
			process_region_at(process, frame_lookup_address(frame));

		if (!region)
			break;
		if (region != last && !library_is_helper(path_base(region->backing->path)))
			return path_base(region->backing->path);
		last = region;
	}
	return "";
}

struct attribution sample_devices_attribute(struct sample_devices *devices,
					    const struct event *event,
					    const struct process *process,
					    const uint64_t *user_frames, size_t user_count)
{
	const struct sample_event *sample = &event->sample;
	struct device_watch *watch = devices->watch;

	if (!watch || !watch->inventory.present)
		return (struct attribution){ .owner = NO_OWNER };
	struct kernel_context context = kernel_ranges_context(devices->ranges, sample);
	struct sample_facts facts = {
		.time_ns = event->time_ns,
		.module_drivers = context.drivers,
		.kernel_thread = "",
		.workqueue = "",
		.user_thread = "",
		.library = "",
		.thread_library = "",
	};

	/* Where the kernel saw an interrupt, its hint is that of the handler. */
	if (sample->in_interrupt ||
	    (!context.in_interrupt && (sample->hint.kind != HINT_FAULT || context.in_fault)))
		facts.hint = sample->hint;
	if (!context.in_interrupt && sample->is_kernel_thread) {
		facts.kernel_tid = event->tid;
		facts.kernel_thread = sample->thread_name;
		facts.workqueue = sample->workqueue;
	} else if (!context.in_interrupt) {
		facts.user = device_users_get(&watch->users, event->pid, event->tid, sample->image);
		facts.user->ids.host_pid = sample->host_pid;
		facts.user_thread = sample->thread_name;
		facts.library = first_library(process, user_frames, user_count, false);
		facts.thread_library = first_library(process, user_frames, user_count, true);
	}
	return attribute_sample(watch, &facts);
}

bool sample_devices_serves_targets(struct sample_devices *devices, const struct event *event)
{
	struct owner owner = sample_devices_attribute(devices, event, NULL, NULL, 0).owner;

	return owner.driver >= 0 && device_watch_is_used(devices->watch, owner, event->time_ns);
}

static uint32_t intern_name(const struct sample_devices *devices, struct owner owner)
{
	if (owner.driver < 0)
		return profile_string(devices->profile, DEVICE_CPU);
	const struct inventory *inventory = &devices->watch->inventory;

	if (owner.device >= 0)
		return profile_string(devices->profile,
				      inventory->devices.items[owner.device].name);
	AUTO_FREE char *name =
		xasprintf("%s" DEVICE_SHARED_SUFFIX, inventory->drivers.items[owner.driver].name);

	return profile_string(devices->profile, name);
}

/* Brings the labels so far up to date with the inventory's numbers. */
static void follow_renumbering(struct sample_devices *devices)
{
	SCOPED(intmap_deinit) struct intmap changes = { 0 };

	intmap_for_each(slot, &devices->names) {
		uint32_t name = intern_name(devices, owner_from_code(slot->key));

		if (name != slot->value)
			intmap_put(&changes, slot->value, name);
		slot->value = name;
	}
	if (changes.count)
		profile_change_labels(devices->profile, DEVICE_LABEL, &changes);
}

uint32_t sample_devices_name(struct sample_devices *devices, struct owner owner)
{
	uint32_t name = intmap_get(&devices->names, owner_code(owner));

	if (!name) {
		/* After another builder's end, one of our devices may have had this name. */
		follow_renumbering(devices);
		name = intern_name(devices, owner);
		intmap_put(&devices->names, owner_code(owner), name);
	}
	return name;
}

void sample_devices_finish(struct sample_devices *devices)
{
	if (!devices->watch)
		return;
	/* A device that appeared during the run may belong before others. */
	inventory_renumber(&devices->watch->inventory);
	follow_renumbering(devices);
	device_comments_add(devices->profile, devices->watch, &devices->busy_mark);
}
