/* What single drivers tell in ways of their own. */
#include <fcntl.h>
#include <sys/ioctl.h>

#include "base/file.h"
#include "base/hash.h"
#include "device/scan.h"
#include "device/sysfs.h"

#define NVIDIA_MAJOR 195
#define DRM_MAJOR 226
#define NEURON_ASK_ADDRESS _IOR('N', 106, void *)

/* Reading this asks the GPU's firmware, so it is done once for each. */
static void read_nvidia_information(struct device *device, const char *folder)
{
	AUTO_FREE char *information =
		sysfs_text_guarded(hash_text(device->key), folder, "information");
	AUTO_FREE char *model = sysfs_field(information, "Model:");
	AUTO_FREE char *minor = sysfs_field(information, "Device Minor:");

	if (model && strcmp(model, "Unknown") != 0 && !strchr(model, '?')) {
		free(device->model);
		device->model = TAKE(model);
	}
	device->number = minor ? strtol(minor, NULL, 10) : NO_NUMBER;
	device->is_asked = information;
}

/* /dev/nvidiaN has no entry in sysfs, and N does not follow the bus order. */
void scan_nvidia(struct inventory *inventory)
{
	SCOPED(text_list_deinit) text_list gpus = { 0 };
	int driver = drivers_find(&inventory->drivers, "nvidia");

	sysfs_list(inventory->root, "proc/driver/nvidia/gpus/*", &gpus);
	vec_for_each(folder, &gpus) {
		int index = inventory_find_pci(inventory, pci_parse_address(path_base(*folder)));

		if (index < 0 && inventory->may_be_incomplete)
			index = scan_add_device(inventory, driver, path_base(*folder), NULL);
		if (index < 0 || inventory->devices.items[index].driver != driver)
			continue;
		struct device *device = &inventory->devices.items[index];

		if (!device->is_asked)
			read_nvidia_information(device, *folder);
		AUTO_FREE char *name = xasprintf("nvidia%ld", device->number);

		if (device->number != NO_NUMBER)
			scan_add_node(inventory, index, name,
				      node_number(NVIDIA_MAJOR, device->number));
	}
	if (inventory->present & driver_bit(driver))
		intmap_put(&inventory->by_major, NVIDIA_MAJOR,
			   owner_code((struct owner){ driver, -1 }));
}

static long kfd_property(const char *properties, const char *key)
{
	AUTO_FREE char *value = sysfs_field(properties, key);

	return value ? strtol(value, NULL, 10) : 0;
}

/* KFD has a node for each partition of a GPU, with the partition in its function bits. */
void scan_kfd(struct inventory *inventory)
{
	SCOPED(text_list_deinit) text_list nodes = { 0 };

	sysfs_list(inventory->root, "sys/class/kfd/kfd/topology/nodes/*", &nodes);
	vec_for_each(folder, &nodes) {
		AUTO_FREE char *properties = sysfs_text(*folder, "properties");
		long id = sysfs_number(*folder, "gpu_id", 10, 0);
		long minor = kfd_property(properties, "drm_render_minor");
		uint64_t address = (uint64_t)kfd_property(properties, "domain") << 16 |
				   (uint16_t)kfd_property(properties, "location_id");
		uint32_t render_node = node_number(DRM_MAJOR, minor);
		int device = inventory_node_owner(inventory, render_node).device;

		device = device >= 0 ? device : inventory_find_pci(inventory, address);
		device = device >= 0 ? device : inventory_find_pci(inventory, pci_slot_of(address));
		if (!id || device < 0)
			continue;
		AUTO_FREE char *name = xasprintf("dri/renderD%ld", minor);

		intmap_put(&inventory->by_kfd_id, id,
			   owner_code(inventory_owner(inventory, device)));
		if (minor > 0)
			scan_add_node(inventory, device, name, render_node);
	}
}

/* Neuron's nodes have no parent in sysfs. One that is opened write-only takes only queries. */
uint64_t scan_ask_address(const struct inventory *inventory, int driver, const char *node_name)
{
	struct {
		uint32_t index, domain, bus;
		uint8_t slot, function;
	} answer = { 0 };

	if (driver != drivers_find(&inventory->drivers, "neuron"))
		return NO_PCI_ADDRESS;
	AUTO_FREE char *path = xasprintf("%s/dev/%s", inventory->root, node_name);
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);

	if (fd < 0 || ioctl(fd, NEURON_ASK_ADDRESS, &answer) < 0)
		return NO_PCI_ADDRESS;
	return pci_address(answer.domain, answer.bus, answer.slot, answer.function);
}
