#include "device/inventory.h"

#include "device/scan.h"
#include "device/sysfs.h"

int inventory_init(struct inventory *inventory, const char *root, const char *drivers_file,
		   struct error *err)
{
	*inventory = (struct inventory){ .root = xstrdup(root) };
	return drivers_load(&inventory->drivers, drivers_file, err);
}

void inventory_clear_scan(struct inventory *inventory)
{
	vec_for_each(device, &inventory->devices) {
		/* One that comes back may have another number. */
		device->is_asked &= device->is_present;
		device->is_present = false;
		text_list_deinit(&device->nodes);
		text_list_deinit(&device->functions);
	}
	vec_for_each(entry, &inventory->driverless)
		free(entry->bus);
	vec_free(&inventory->driverless);
	inventory->present = inventory->on_vfio = 0;
	intmap_deinit(&inventory->by_node);
	intmap_deinit(&inventory->by_major);
	intmap_deinit(&inventory->by_kfd_id);
}

void inventory_deinit(struct inventory *inventory)
{
	inventory_clear_scan(inventory);
	vec_for_each(device, &inventory->devices) {
		free(device->name);
		free(device->key);
		free(device->folder);
		free(device->model);
	}
	vec_free(&inventory->devices);
	drivers_deinit(&inventory->drivers);
	free(TAKE(inventory->root));
}

void inventory_claim(struct intmap *owners, uint64_t key, struct owner owner)
{
	struct owner earlier = owner_from_code(intmap_get(owners, key));

	if (earlier.driver >= 0 && earlier.device != owner.device)
		owner.device = -1;
	intmap_put(owners, key, owner_code(owner));
}

static int in_bus_order(const void *left, const void *right, void *context)
{
	const struct device *devices = context;
	const struct device *a = &devices[*(const uint32_t *)left];
	const struct device *b = &devices[*(const uint32_t *)right];

	return ORDER(a->pci_address, b->pci_address) ?: strverscmp(a->key, b->key);
}

static int by_name(const void *left, const void *right, void *context)
{
	const struct device *devices = context;

	return strverscmp(devices[*(const uint32_t *)left].name,
			  devices[*(const uint32_t *)right].name);
}

static void list_sorted(const struct inventory *inventory, vec_u32 *indexes,
			int (*compare)(const void *, const void *, void *))
{
	for (uint32_t i = 0; i < inventory->devices.count; i++)
		if (inventory->devices.items[i].is_listed)
			vec_push(indexes, i);
	if (indexes->count)
		qsort_r(indexes->items, indexes->count, sizeof(uint32_t), compare,
			inventory->devices.items);
}

void inventory_name_new(struct inventory *inventory)
{
	AUTO_VEC vec_u32 order = { 0 };
	unsigned named[MAX_DRIVERS] = { 0 };

	vec_for_each(device, &inventory->devices)
		named[device->driver] += device->name != NULL;
	list_sorted(inventory, &order, in_bus_order);
	vec_for_each(index, &order) {
		struct device *device = &inventory->devices.items[*index];

		if (!device->name)
			device->name =
				xasprintf("%s-%u", inventory->drivers.items[device->driver].name,
					  named[device->driver]++);
	}
}

void inventory_renumber(struct inventory *inventory)
{
	vec_for_each(device, &inventory->devices)
		free(TAKE(device->name));
	inventory_name_new(inventory);
}

void inventory_list(const struct inventory *inventory, vec_u32 *indexes)
{
	list_sorted(inventory, indexes, by_name);
}

struct owner inventory_node_owner(const struct inventory *inventory, uint32_t node)
{
	return owner_from_code(intmap_get(&inventory->by_node, node)
				       ?: intmap_get(&inventory->by_major, node_major(node)));
}

int inventory_find_pci(const struct inventory *inventory, uint64_t address)
{
	int alike = -1, alike_count = 0;

	for (size_t i = 0; address != NO_PCI_ADDRESS && i < inventory->devices.count; i++) {
		const struct device *device = &inventory->devices.items[i];

		if (!device->is_present || device->pci_address == NO_PCI_ADDRESS)
			continue;
		if (device->pci_address == address)
			return (int)i;
		if ((uint32_t)device->pci_address == address) {
			alike = (int)i;
			alike_count++;
		}
	}
	return alike_count == 1 ? alike : -1;
}

int inventory_only_device(const struct inventory *inventory, int driver)
{
	int only = -1, count = 0;

	vec_for_each(device, &inventory->devices) {
		if (device->is_present && device->driver == driver) {
			only = (int)(device - inventory->devices.items);
			count++;
		}
	}
	return count == 1 ? only : -1;
}
