/* The host's accelerators, and the owner of each device node. */
#pragma once

#include "base/intmap.h"
#include "device/drivers.h"
#include "device/pci.h"

struct device {
	int driver;
	char *name;   /* DRIVER-N */
	char *key;    /* its bus address, or else its node */
	char *folder; /* in sysfs; NULL if unknown */
	char *model;
	uint64_t pci_address;
	bool has_bus_address;
	bool is_asked;	 /* its driver has been asked for its model and number */
	bool is_present; /* at the last scan. One that has gone keeps its index and its name */
	bool is_listed;	 /* it has been present. A PCI function can give way to a bare node */

	text_list nodes;	  /* paths in /dev */
	text_list functions;	  /* the sysfs folders of its PCI functions */
	long number, card_number; /* in its driver's nodes, and in dri/cardN; or NO_NUMBER */
};

/* Indexes; -1 where unknown. There is no device without its driver. */
struct owner {
	int driver, device;
};

#define NO_OWNER ((struct owner){ -1, -1 })

/* An accelerator that nothing can use. */
struct driverless {
	char *bus;
	struct pci_identity identity;
};

struct inventory {
	char *root; /* what precedes /sys, /proc and /dev */
	driver_table drivers;
	VEC(struct device) devices;

	/* The rest is as of the last scan. */
	VEC(struct driverless) driverless;
	driver_set present;	/* those that have a device */
	driver_set on_vfio;	/* those that have one through vfio */
	bool may_be_incomplete; /* the PCI bus is hidden, as in some sandboxes */
	bool has_host_pids;	/* our pids are the host's, which drivers report */
	struct intmap by_node, by_major, by_kfd_id; /* to an owner_code() */
};

/* `drivers_file` is as for drivers_load(). There are no devices until a scan. */
int inventory_init(struct inventory *inventory, const char *root, const char *drivers_file,
		   struct error *err);
void inventory_deinit(struct inventory *inventory);

/* A device that is new takes its driver's next number. */
void inventory_scan(struct inventory *inventory);

/* Numbers each driver's devices afresh, in bus order. */
void inventory_renumber(struct inventory *inventory);

/* The indexes of the listed devices, in the order of their names. */
void inventory_list(const struct inventory *inventory, vec_u32 *indexes);

struct owner inventory_node_owner(const struct inventory *inventory, uint32_t node);

/* A present device's index, or -1. Some sources cut the PCI domain to 16 bits. */
int inventory_find_pci(const struct inventory *inventory, uint64_t address);

/* The index of a driver's device if it has exactly one, else -1. */
int inventory_only_device(const struct inventory *inventory, int driver);

static inline struct owner inventory_owner(const struct inventory *inventory, int device)
{
	return (struct owner){ inventory->devices.items[device].driver, device };
}

/* An owner as a value for an intmap. Only NO_OWNER gives 0. */
static inline uint64_t owner_code(struct owner owner)
{
	return (uint64_t)(owner.driver + 1) << 32 | (uint32_t)(owner.device + 1);
}

static inline struct owner owner_from_code(uint64_t code)
{
	return (struct owner){ (int)(code >> 32) - 1, (int)(uint32_t)code - 1 };
}
