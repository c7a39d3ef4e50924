#include "record/sample_device.h"

#include <fcntl.h>
#include <unistd.h>

#include "analysis/gpu/devices.h"

void sample_devices_deinit(struct sample_devices *devices)
{
	intmap_deinit(&devices->names);
	vec_free(&devices->further);
	busy_meter_deinit(&devices->busy_mark);
}

struct attribution sample_attribute(struct device_watch *watch, const kernel_ranges *ranges,
				    const struct event *event, const char *library,
				    const char *thread_library)
{
	const struct sample_event *sample = &event->sample;

	if (!watch || !watch->inventory.present)
		return (struct attribution){ .owner = NO_OWNER };
	struct kernel_context context = kernel_ranges_context(ranges, sample);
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
		facts.library = library;
		facts.thread_library = thread_library;
	}
	return attribute_sample(watch, &facts);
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

void sample_devices_follow_numbers(struct sample_devices *devices)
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
		name = intern_name(devices, owner);
		intmap_put(&devices->names, owner_code(owner), name);
	}
	return name;
}

/* Only the first CPU's entry is read: on a large host, the whole file is slow to make. */
static char *cpu_model(void)
{
	AUTO_CLOSE int fd = open("/proc/cpuinfo", O_RDONLY | O_CLOEXEC);
	char text[1024] = "";
	const char *field =
		read(fd, text, sizeof(text) - 1) > 0 ? strstr(text, "model name") : NULL;

	if (!field)
		return xstrdup("unknown model");
	field += strlen("model name");
	field += strspn(field, "\t :");
	return xstrndup(field, strcspn(field, "\n"));
}

static void add_accelerators(struct device_table *table, const struct device_watch *watch,
			     const struct busy_meter *busy_mark)
{
	AUTO_VEC vec_u32 order = { 0 };

	inventory_list(&watch->inventory, &order);
	vec_for_each(index, &order) {
		const struct device *device = &watch->inventory.devices.items[*index];
		AUTO_FREE char *description = xasprintf("%s, %s", device->model, device->key);

		device_table_add(table, device->name, description)->busy_percent =
			busy_meter_percent(&watch->busy, busy_mark, (int)*index);
	}
}

void sample_devices_finish(struct sample_devices *devices)
{
	if (!devices->watch)
		return;
	/* A device that appeared during the run may belong before others. */
	inventory_renumber(&devices->watch->inventory);
	sample_devices_follow_numbers(devices);
	SCOPED(device_table_deinit) struct device_table table = { 0 };
	AUTO_FREE char *model = cpu_model();

	device_table_add(&table, DEVICE_CPU, model);
	add_accelerators(&table, devices->watch, &devices->busy_mark);
	vec_for_each(device, &devices->further)
		device_table_add(&table, profile_text(devices->profile, device->name),
				 profile_text(devices->profile, device->description));
	device_table_count(&table, devices->profile);
	device_table_write(&table, NULL, devices->profile);
}
