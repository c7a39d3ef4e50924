/* PCI functions: their addresses, and which of them are accelerators. */
#pragma once

#include <stdbool.h>

#include "base/vec.h"

#define NO_PCI_ADDRESS UINT64_MAX

/* Addresses compare in bus order. */
static inline uint64_t pci_address(uint32_t domain, uint8_t bus, uint8_t slot, uint8_t function)
{
	return (uint64_t)domain << 16 | bus << 8 | (slot & 31) << 3 | (function & 7);
}

/* The address of the first function in the same slot. */
static inline uint64_t pci_slot_of(uint64_t address)
{
	return address & ~UINT64_C(7);
}

/* From DOMAIN:BUS:SLOT.FUNCTION, with a domain of any length; else NO_PCI_ADDRESS. */
uint64_t pci_parse_address(const char *text);

/* VENDOR:DEVICE/SUBSYSTEM/CLASS, each four hex digits. */
struct pci_identity {
	char text[20];
};

/* The length of its first part, VENDOR:DEVICE. */
#define PCI_IDS_LENGTH 9

/* `folder` is the function's in sysfs. */
struct pci_identity pci_identify(const char *folder);

/* Whether it is one by its ids, whatever driver it has. */
bool pci_is_accelerator(const struct pci_identity *identity);

/* Whether it is none, even with an accelerator's driver: a BMC's display, or a bridge. */
bool pci_is_excluded(const struct pci_identity *identity);

/* From our own list or the system's pci.ids, else its ids. The caller frees it. */
char *pci_model(const struct pci_identity *identity);

/* Appends the interrupts that are the function's alone. */
void pci_list_irqs(const char *root, const char *folder, vec_u32 *irqs);
