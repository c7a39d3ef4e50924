/* `ctprof devices`: lists the accelerators. */
#include <unistd.h>

#include "base/json.h"
#include "cli/option/options.h"
#include "device/inventory.h"

static void print_json(const struct inventory *inventory, const vec_u32 *order)
{
	SCOPED(json_deinit) struct json json;

	json_init(&json, stdout, true);
	json_begin_object(&json, NULL);
	json_begin_array(&json, "devices");
	vec_for_each(index, order) {
		const struct device *device = &inventory->devices.items[*index];

		json_begin_object(&json, NULL);
		json_text(&json, "name", device->name);
		json_text(&json, "driver", inventory->drivers.items[device->driver].name);
		json_text(&json, "bus", device->has_bus_address ? device->key : "");
		json_text(&json, "model", device->model);
		json_begin_array(&json, "nodes");
		vec_for_each(node, &device->nodes)
			json_text(&json, NULL, *node);
		json_end_array(&json);
		json_end_object(&json);
	}
	json_end_array(&json);
	json_end_object(&json);
}

static int wider(int width, const char *text)
{
	return (int)strlen(text) > width ? (int)strlen(text) : width;
}

static void print_cell(const char *text, int width)
{
	AUTO_FREE char *safe = text_for_terminal(text);

	printf("%-*s", width, safe);
}

static void print_table(const struct inventory *inventory, const vec_u32 *order)
{
	int name_width = wider(0, "device"), bus_width = wider(0, "bus address");
	int model_width = wider(0, "model");

	vec_for_each(index, order) {
		name_width = wider(name_width, inventory->devices.items[*index].name);
		bus_width = wider(bus_width, inventory->devices.items[*index].key);
		model_width = wider(model_width, inventory->devices.items[*index].model);
	}
	printf("%-*s  %-*s  %-*s  nodes\n", name_width, "device", bus_width, "bus address",
	       model_width, "model");
	vec_for_each(index, order) {
		const struct device *device = &inventory->devices.items[*index];

		print_cell(device->name, name_width + 2);
		print_cell(device->has_bus_address ? device->key : "-", bus_width + 2);
		print_cell(device->model, model_width + 1);
		vec_for_each(node, &device->nodes) {
			putchar(' ');
			print_cell(*node, 0);
		}
		puts(device->nodes.count ? "" : " -");
	}
}

static int list_devices(struct options *options, struct error *err)
{
	const char *root = options->root ?: "";
	SCOPED(inventory_deinit) struct inventory inventory = { 0 };
	AUTO_FREE char *sysfs = xasprintf("%s/sys", root);
	AUTO_VEC vec_u32 order = { 0 };

	if (access(sysfs, R_OK) < 0)
		return error_from_errno(err, "cannot read %s", sysfs);
	int rc = inventory_init(&inventory, root, options->session.drivers_file, err);

	if (rc < 0)
		return rc;
	inventory_scan(&inventory);
	inventory_list(&inventory, &order);
	if (options->as_json)
		print_json(&inventory, &order);
	else if (order.count)
		print_table(&inventory, &order);
	else
		say("No accelerators. For a driver that ctprof does not know, see --drivers.");
	if (flush_stdout(err) < 0)
		return -EIO;
	vec_for_each(entry, &inventory.driverless) {
		AUTO_FREE char *model = pci_model(&entry->identity);

		say("%s (%s) has no driver, and is left out.", entry->bus, model);
	}
	return EXIT_OK;
}

const struct command devices_command = {
	.name = "devices",
	.bit = DEVICES,
	.summary = "list the accelerators",
	.description =
		"Lists this host's accelerators, under the names that their samples get as `device` label.\n",
	.usage = "ctprof devices [OPTION...]\n",
	.examples = "ctprof devices\n"
		    "ctprof devices --json | jq -r '.devices[].bus'\n",
	.run = list_devices,
};
