/* Joins device nodes to their devices, and finds the devices that only a node tells of. */
#include <fcntl.h>

#include "base/file.h"
#include "device/scan.h"
#include "device/sysfs.h"

#define ACCEL_MAJOR 261

struct node {
	char *name;   /* relative to /dev */
	char *folder; /* in sysfs, whether or not that is there */
	uint32_t number;
	int driver;	/* whose row names it, or -1 */
	bool is_placed; /* it has its device, or needs none */
};

typedef VEC(struct node) node_list;

static void node_list_deinit(node_list *nodes)
{
	vec_for_each(node, nodes) {
		free(node->name);
		free(node->folder);
	}
	vec_free(nodes);
}

static void list_class(const struct inventory *inventory, const char *pattern, const char *prefix,
		       int driver, node_list *nodes)
{
	AUTO_FREE char *classes = xasprintf("%s/sys/class", inventory->root);
	SCOPED(text_list_deinit) text_list folders = { 0 };

	sysfs_list(classes, pattern, &folders);
	vec_for_each(folder, &folders) {
		struct node node = { xasprintf("%s%s", prefix, path_base(*folder)),
				     xstrdup(*folder), .driver = driver };
		AUTO_FREE char *uevent = sysfs_text(node.folder, "uevent");
		const char *told = uevent ? strstr(uevent, "DEVNAME=") : NULL;

		node.number = scan_node_number(inventory, node.folder, node.name);
		/* The TPU's driver has a class "accel" too, whose nodes are in /dev itself. */
		if (!strcmp(prefix, "accel/") && node.number &&
		    node_major(node.number) != ACCEL_MAJOR)
			memmove(node.name, node.name + strlen(prefix),
				strlen(path_base(*folder)) + 1);
		if (told) {
			told += strlen("DEVNAME=");
			free(node.name);
			node.name = xstrndup(told, strcspn(told, "\n"));
		}
		/* A card's connectors are listed beside it. */
		node.is_placed = pattern_matches("dri/card#-*", node.name, NULL);
		vec_push(nodes, node);
	}
}

static void list_in_dev(const struct inventory *inventory, const char *pattern, int driver,
			node_list *nodes)
{
	AUTO_FREE char *dev = xasprintf("%s/dev", inventory->root);
	AUTO_FREE char *wide = xstrdup(pattern);
	SCOPED(text_list_deinit) text_list paths = { 0 };

	if (strchr(wide, '#'))
		*strchr(wide, '#') = '*';
	sysfs_list(dev, wide, &paths);
	vec_for_each(path, &paths) {
		const char *name = *path + strlen(dev) + 1;
		uint32_t number = node_number_at(AT_FDCWD, *path);

		if (number && pattern_matches(pattern, name, NULL))
			vec_push(nodes, (struct node){
						xstrdup(name),
						xasprintf("%s/sys/dev/char/%u:%u", inventory->root,
							  node_major(number), node_minor(number)),
						number,
						.driver = driver,
					});
	}
}

static void list_nodes(const struct inventory *inventory, node_list *nodes)
{
	for (int driver = 0; driver < (int)inventory->drivers.count; driver++) {
		const text_list *patterns = inventory->drivers.items[driver].patterns;

		vec_for_each(class, &patterns[KEY_CLASSES]) {
			AUTO_FREE char *members = xasprintf("%s/*", *class);

			list_class(inventory, members, "", driver, nodes);
		}
		vec_for_each(pattern, &patterns[KEY_NODES])
			list_in_dev(inventory, *pattern, driver, nodes);
	}
	list_class(inventory, "accel/accel*", "accel/", -1, nodes);
	list_class(inventory, "drm/card*", "dri/", -1, nodes);
	list_class(inventory, "drm/renderD*", "dri/", -1, nodes);
}

/* The device that a node belongs to. A virtio device counts as its PCI function. */
static char *find_parent(const struct node *node)
{
	AUTO_FREE char *link = xasprintf("%s/device", node->folder);
	char *parent = realpath(link, NULL);

	if (parent && pattern_matches("virtio#", path_base(parent), NULL))
		*strrchr(parent, '/') = '\0';
	return parent;
}

/* For a device whose driver may have no row yet. */
static int driver_of(struct inventory *inventory, const char *parent)
{
	SCOPED(text_list_deinit) text_list virtio = { 0 };

	sysfs_list(parent, "virtio[0-9]*", &virtio);
	const char *bound_one = virtio.count ? virtio.items[0] : parent;
	AUTO_FREE char *name = sysfs_link_name(bound_one, "driver");

	/* A virtual device such as vgem is named after its module. */
	if (!name || !strcmp(name, "faux_driver")) {
		free(name);
		name = xstrndup(path_base(parent), strcspn(path_base(parent), "."));
	}
	int driver = drivers_match(&inventory->drivers, KEY_BOUND_AS, name);

	driver = driver >= 0 ? driver : drivers_add(&inventory->drivers, name);
	if (driver >= 0)
		scan_note_module(inventory, driver, bound_one);
	return driver;
}

static int find_present(const struct inventory *inventory, const char *key)
{
	vec_for_each(device, &inventory->devices)
		if (device->is_present && !strcmp(device->key, key))
			return (int)(device - inventory->devices.items);
	return -1;
}

/* A display has only a card node, and is no accelerator. Nor is a partition of an AMD GPU. */
static void add_parent(struct inventory *inventory, const struct node *node, const char *parent)
{
	struct pci_identity identity = pci_identify(parent);

	if (find_present(inventory, path_base(parent)) >= 0 || pci_is_excluded(&identity) ||
	    text_starts_with(path_base(parent), "amdgpu_xcp") ||
	    (node->driver < 0 && text_starts_with(node->name, "dri/card")))
		return;
	int driver = node->driver >= 0 ? node->driver : driver_of(inventory, parent);

	if (driver >= 0)
		scan_add_device(inventory, driver, path_base(parent), parent);
}

static void place(struct inventory *inventory, struct node *node, int device)
{
	if (device >= 0)
		scan_add_node(inventory, device, node->name, node->number);
	node->is_placed = device >= 0;
}

/* The one that this node had at the last scan, so that no driver is asked twice. */
static int find_by_number(const struct inventory *inventory, const struct node *node)
{
	long number;

	if (!pattern_matches("*[!0-9]#", node->name, &number))
		return -1;
	vec_for_each(device, &inventory->devices)
		if (device->is_present && device->driver == node->driver &&
		    device->number == number)
			return (int)(device - inventory->devices.items);
	return -1;
}

static void place_by_parent(struct inventory *inventory, struct node *node)
{
	AUTO_FREE char *parent = find_parent(node);

	if (parent)
		place(inventory, node, find_present(inventory, path_base(parent)));
	else if (node->driver >= 0)
		place(inventory, node, find_by_number(inventory, node));
	if (node->is_placed || node->driver < 0)
		return;
	AUTO_FREE char *told = sysfs_text(node->folder, "pci_addr");

	place(inventory, node,
	      inventory_find_pci(inventory,
				 told ? pci_parse_address(told)
				      : scan_ask_address(inventory, node->driver, node->name)));
}

/* Habana gives each device a second node, with the same number and no parent. */
static void place_control_node(struct inventory *inventory, struct node *node)
{
	if (node->is_placed || !pattern_matches("*_controlD#", node->name, NULL))
		return;
	node->driver = drivers_find(&inventory->drivers, "habanalabs");
	place(inventory, node, find_by_number(inventory, node));
	node->is_placed = true;
}

/*
 * A driver's nodes that lead to no device. If it has one such node, and one device that lacks any,
 * they belong together. Otherwise each node stands for a device, in place of the PCI functions
 * without nodes: samples show nodes, and no addresses.
 */
static void place_orphans(struct inventory *inventory, node_list *nodes, int driver)
{
	int only = inventory_only_device(inventory, driver);
	size_t orphans = 0;

	vec_for_each(node, nodes)
		orphans += !node->is_placed && node->driver == driver;
	if (orphans != 1 || (only >= 0 && inventory->devices.items[only].nodes.count))
		only = -1;
	vec_for_each(device, &inventory->devices)
		if (orphans && only < 0 && device->driver == driver && !device->nodes.count)
			device->is_present = false;
	vec_for_each(node, nodes) {
		if (node->is_placed || node->driver != driver)
			continue;
		AUTO_FREE char *key = xasprintf("/dev/%s", node->name);

		place(inventory, node,
		      only >= 0 ? only : scan_add_device(inventory, driver, key, node->folder));
	}
}

void scan_nodes(struct inventory *inventory)
{
	SCOPED(node_list_deinit) node_list nodes = { 0 };
	SCOPED(intmap_deinit) struct intmap seen = { 0 };

	list_nodes(inventory, &nodes);
	vec_for_each(node, &nodes) {
		node->is_placed |= node->number && (intmap_get(&seen, node->number) ||
						    intmap_get(&inventory->by_node, node->number));
		intmap_put(&seen, node->number, 1);
		AUTO_FREE char *parent = node->is_placed ? NULL : find_parent(node);

		if (parent)
			add_parent(inventory, node, parent);
	}
	vec_for_each(node, &nodes)
		if (!node->is_placed)
			place_by_parent(inventory, node);
	vec_for_each(node, &nodes)
		place_control_node(inventory, node);
	for (int driver = 0; driver < (int)inventory->drivers.count; driver++)
		place_orphans(inventory, &nodes, driver);
}

static void scan_majors(struct inventory *inventory)
{
	AUTO_FREE char *text = sysfs_text(inventory->root, "proc/devices");

	for (char *rest = text, *line; (line = strsep(&rest, "\n")) && *line;) {
		char *name;
		unsigned long major = strtoul(line, &name, 10);
		int driver = drivers_match(&inventory->drivers, KEY_MAJORS, text_trim(name));

		if (major && driver >= 0 && (inventory->present & driver_bit(driver)))
			intmap_put(&inventory->by_major, major,
				   owner_code((struct owner){ driver, -1 }));
	}
}

void scan_shared_nodes(struct inventory *inventory)
{
	SCOPED(node_list_deinit) node_list nodes = { 0 };

	if (!inventory->present)
		return;
	scan_majors(inventory);
	for (int driver = 0; driver < (int)inventory->drivers.count; driver++)
		vec_for_each(pattern, &inventory->drivers.items[driver].patterns[KEY_SHARED_NODES])
			if (inventory->present & driver_bit(driver))
				list_in_dev(inventory, *pattern, driver, &nodes);
	vec_for_each(node, &nodes)
		inventory_claim(&inventory->by_node, node->number,
				(struct owner){ node->driver, -1 });
}
