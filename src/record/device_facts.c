#include "record/device_facts.h"

#include <fcntl.h>
#include <unistd.h>

#include "analysis/devices.h"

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

void device_facts_add(struct profile *profile, const struct device_watch *watch,
		      const struct busy_meter *busy_mark)
{
	SCOPED(device_table_deinit) struct device_table table = { 0 };
	AUTO_FREE char *model = cpu_model();

	device_table_add(&table, DEVICE_CPU, model);
	add_accelerators(&table, watch, busy_mark);
	device_table_count(&table, profile);
	device_table_write(&table, NULL, profile);
}
