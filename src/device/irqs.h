/*
 * The owner of each interrupt. A driver can take interrupts when a device is opened and give them
 * back when it is closed, with no announcement, and the next device then gets the same numbers.
 */
#pragma once

#include "base/pace.h"
#include "device/inventory.h"

struct irq_history {
	struct owner now, before;
	uint64_t changed_ns; /* when the change was seen */
	uint32_t thread;     /* the newest one that was asked about */
};

/* All zeros is an empty one. */
struct irq_owners {
	struct intmap by_irq; /* to a struct irq_history, which it owns */
	uint64_t scanned_ns;
	struct pace pace;
};

void irq_owners_scan(struct irq_owners *owners, const struct inventory *inventory, uint64_t now_ns);

/* The owner at a sample's time. `thread` is the interrupt's, if that was sampled, and else 0. */
struct owner irq_owners_find(struct irq_owners *owners, const struct inventory *inventory,
			     uint32_t irq, uint32_t thread, uint64_t time_ns);
