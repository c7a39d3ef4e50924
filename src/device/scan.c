/* Finds the devices on the PCI bus, and runs the rest of a scan. */
#include "device/scan.h"

#include <fcntl.h>

#include "base/file.h"
#include "device/sysfs.h"

/* The kernel gives its first pid namespace this number on every host. */
#define HOST_PID_NAMESPACE "pid:[4026531836]"

/* Where drivers put a name that is better than the PCI ids'. */
static char *read_model(const char *folder)
{
	static const char *const files[] = { "product_name", "vbnv", "accel/accel*/device_type",
					     "info/architecture/device_name" };

	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		SCOPED(text_list_deinit) text_list paths = { 0 };

		sysfs_list(folder, files[i], &paths);
		char *model = paths.count ? sysfs_text("", paths.items[0]) : NULL;

		if (model)
			return model;
	}
	return NULL;
}

static char *find_model(const struct inventory *inventory, const struct device *device)
{
	char *model = device->folder ? read_model(device->folder) : NULL;

	if (model || !device->folder || device->pci_address == NO_PCI_ADDRESS)
		return model ?: xstrdup(inventory->drivers.items[device->driver].name);
	struct pci_identity identity = pci_identify(device->folder);

	return pci_model(&identity);
}

int scan_add_device(struct inventory *inventory, int driver, const char *key, const char *folder)
{
	size_t index = 0;

	while (index < inventory->devices.count &&
	       (inventory->devices.items[index].driver != driver ||
		strcmp(inventory->devices.items[index].key, key) != 0))
		index++;
	if (index == inventory->devices.count)
		vec_push(&inventory->devices, (struct device){
						      .driver = driver,
						      .key = xstrdup(key),
						      .folder = folder ? xstrdup(folder) : NULL,
						      .pci_address = pci_parse_address(key),
						      .has_bus_address = key[0] != '/',
						      .number = NO_NUMBER,
						      .card_number = NO_NUMBER,
					      });
	struct device *device = &inventory->devices.items[index];

	if (!device->is_present && folder && device->pci_address != NO_PCI_ADDRESS)
		vec_push(&device->functions, xstrdup(folder));
	device->is_present = true;
	inventory->present |= driver_bit(driver);
	return (int)index;
}

uint32_t scan_node_number(const struct inventory *inventory, const char *folder, const char *name)
{
	AUTO_FREE char *text = sysfs_text(folder, "dev");
	AUTO_FREE char *path = xasprintf("%s/dev/%s", inventory->root, name);
	const char *colon = text ? strchr(text, ':') : NULL;

	return colon ? node_number(strtoul(text, NULL, 10), strtoul(colon + 1, NULL, 10))
		     : node_number_at(AT_FDCWD, path);
}

void scan_add_node(struct inventory *inventory, int device, const char *name, uint32_t number)
{
	struct device *found = &inventory->devices.items[device];
	long in_name;

	if (number && owner_from_code(intmap_get(&inventory->by_node, number)).device == device)
		return;
	vec_push(&found->nodes, xasprintf("/dev/%s", name));
	if (number)
		inventory_claim(&inventory->by_node, number, inventory_owner(inventory, device));
	if (pattern_matches("dri/card#", name, &in_name))
		found->card_number = in_name;
	else if (!text_starts_with(name, "dri/") && pattern_matches("*[!0-9]#", name, &in_name))
		found->number = in_name;
}

static void add_vfio_node(struct inventory *inventory, int device, const char *folder,
			  const char *prefix)
{
	AUTO_FREE char *name = xasprintf("%s%s", prefix, path_base(folder));
	uint32_t number = scan_node_number(inventory, folder, name);

	if (number)
		scan_add_node(inventory, device, name, number);
}

static void add_vfio_nodes(struct inventory *inventory, int device, const char *folder)
{
	static const char *const group_prefixes[] = { "", "noiommu-" };
	AUTO_FREE char *group = sysfs_link_name(folder, "iommu_group");
	SCOPED(text_list_deinit) text_list own = { 0 };

	inventory->on_vfio |= driver_bit(inventory->devices.items[device].driver);
	for (size_t i = 0; group && i < ARRAY_SIZE(group_prefixes); i++) {
		AUTO_FREE char *path = xasprintf("%s/sys/class/vfio/%s%s", inventory->root,
						 group_prefixes[i], group);

		add_vfio_node(inventory, device, path, "vfio/");
	}
	sysfs_list(folder, "vfio-dev/vfio*", &own);
	vec_for_each(path, &own)
		add_vfio_node(inventory, device, *path, "vfio/devices/");
}

/* Several functions in one slot are one TPU chip. */
static int add_function(struct inventory *inventory, int driver, const char *folder)
{
	uint64_t address = pci_parse_address(path_base(folder));
	bool joins = driver == drivers_find(&inventory->drivers, "tpu");

	vec_for_each(device, &inventory->devices) {
		if (joins && device->is_present && device->driver == driver &&
		    pci_slot_of(device->pci_address) == pci_slot_of(address)) {
			vec_push(&device->functions, xstrdup(folder));
			return (int)(device - inventory->devices.items);
		}
	}
	return scan_add_device(inventory, driver, path_base(folder), folder);
}

static void scan_function(struct inventory *inventory, const char *folder)
{
	struct pci_identity identity = pci_identify(folder);
	AUTO_FREE char *ids = xstrndup(identity.text, PCI_IDS_LENGTH);
	int driver = drivers_match(&inventory->drivers, KEY_PCI_IDS, ids);
	AUTO_FREE char *bound = sysfs_link_name(folder, "driver");

	if (pci_is_excluded(&identity) && driver < 0)
		return;
	if (!bound) {
		if (driver >= 0 || pci_is_accelerator(&identity))
			vec_push(&inventory->driverless,
				 (struct driverless){ xstrdup(path_base(folder)), identity });
		return;
	}
	bool is_on_vfio = strstr(bound, "vfio");

	if (driver < 0)
		driver = drivers_match(&inventory->drivers, KEY_BOUND_AS, bound);
	if (driver < 0 && is_on_vfio && pci_is_accelerator(&identity))
		driver = drivers_add(&inventory->drivers, "vfio");
	if (driver < 0)
		return;
	int device = add_function(inventory, driver, folder);

	if (is_on_vfio)
		add_vfio_nodes(inventory, device, folder);
	else
		scan_note_module(inventory, driver, folder);
}

void scan_note_module(struct inventory *inventory, int driver, const char *folder)
{
	AUTO_FREE char *module = sysfs_link_name(folder, "driver/module");
	text_list *modules = &inventory->drivers.items[driver].patterns[KEY_MODULES];

	if (module && !patterns_match(modules, module, NULL))
		vec_push(modules, TAKE(module));
}

/* A virtual function of SR-IOV is no device until it has a node. */
static void drop_idle_functions(struct inventory *inventory)
{
	vec_for_each(device, &inventory->devices) {
		AUTO_FREE char *whole = device->folder && !device->nodes.count
						? sysfs_link_name(device->folder, "physfn")
						: NULL;

		device->is_present &= !whole;
	}
}

void inventory_scan(struct inventory *inventory)
{
	AUTO_FREE char *pids = sysfs_link_name(inventory->root, "proc/self/ns/pid");
	SCOPED(text_list_deinit) text_list functions = { 0 };

	inventory->has_host_pids = pids && !strcmp(pids, HOST_PID_NAMESPACE);
	inventory_clear_scan(inventory);
	sysfs_list(inventory->root, "sys/bus/pci/devices/*", &functions);
	inventory->may_be_incomplete = !functions.count;
	vec_for_each(folder, &functions)
		scan_function(inventory, *folder);
	scan_nvidia(inventory);
	scan_nodes(inventory);
	scan_kfd(inventory);
	drop_idle_functions(inventory);
	scan_shared_nodes(inventory);
	vec_for_each(device, &inventory->devices) {
		device->is_listed |= device->is_present;
		device->model = device->model ?: find_model(inventory, device);
	}
	inventory_name_new(inventory);
}
