/*
 * The little of the kernel's symbols that is needed while samples come in: where drivers' modules
 * lie, and the functions that tell a sample's context.
 */
#pragma once

#include "device/inventory.h"
#include "event/event.h"
#include "symbol/kallsyms.h"

enum range_kind {
	RANGE_NONE,
	RANGE_MODULE,
	RANGE_INTERRUPT,      /* what calls it was merely interrupted */
	RANGE_SOFT_INTERRUPT, /* likewise, or has raised it, as by sending on loopback */
	RANGE_FAULT,
	RANGE_HOOKED, /* it calls our hook for waits or wakers */
};

struct kernel_range {
	uint64_t start, end;
	enum range_kind kind;
	driver_set drivers; /* of a module */
};

/* Sorted. All zeros is an empty one. */
typedef VEC(struct kernel_range) kernel_ranges;

/* Replaces the ranges. */
void kernel_ranges_read(kernel_ranges *ranges, const struct kallsyms *kallsyms,
			const struct inventory *inventory);

struct kernel_context {
	driver_set drivers; /* of the innermost frame in a module, short of any interrupted code */
	bool in_interrupt, in_fault;
};

struct kernel_context kernel_ranges_context(const kernel_ranges *ranges,
					    const struct sample_event *sample);

/* How many of the innermost frames of a wait or a waker are those of our hook. */
size_t kernel_ranges_hook_frames(const kernel_ranges *ranges, const struct sample_event *sample);

/* How many innermost frames reach up to the entry of a hardware interrupt; 0 if there is none. */
size_t kernel_ranges_interrupt_frames(const kernel_ranges *ranges,
				      const struct sample_event *sample);
