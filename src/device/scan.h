/* What the files that scan for devices share. */
#pragma once

#include "device/inventory.h"

/* In inventory.c. */
void inventory_clear_scan(struct inventory *inventory);
void inventory_name_new(struct inventory *inventory);

/* Notes the owner of a node or an interrupt. One that two devices claim is only their driver's. */
void inventory_claim(struct intmap *owners, uint64_t key, struct owner owner);

/* In scan.c. Marks the device with this key as present, made if need be, and returns its index. */
int scan_add_device(struct inventory *inventory, int driver, const char *key, const char *folder);

/* Counts the module behind a sysfs device's driver among the row's. */
void scan_note_module(struct inventory *inventory, int driver, const char *folder);

/* `name` is relative to /dev, and `folder` is the node's in sysfs. A number of 0 is unknown. */
uint32_t scan_node_number(const struct inventory *inventory, const char *folder, const char *name);
void scan_add_node(struct inventory *inventory, int device, const char *name, uint32_t number);

/* In scan_nodes.c: every node that sysfs or a driver's row tells of, and devices known by those. */
void scan_nodes(struct inventory *inventory);
void scan_shared_nodes(struct inventory *inventory);

/* In vendors.c. */
void scan_nvidia(struct inventory *inventory);
void scan_kfd(struct inventory *inventory);

/* Asks the driver behind a node for its PCI address, if it is one that tells. */
uint64_t scan_ask_address(const struct inventory *inventory, int driver, const char *node_name);
