/*
 * The little of the kernel's symbols that is needed while samples come in: where drivers' modules
 * lie, and the functions that tell a sample's context.
 */
#pragma once

#include "device/inventory.h"
#include "source/event.h"

enum mark {
	MARK_NONE,
	MARK_MODULE,
	MARK_INTERRUPT, /* what calls it was merely interrupted */
	MARK_FAULT,
	MARK_SCHEDULE,
};

struct marked_code {
	uint64_t start, end;
	enum mark mark;
	driver_set drivers; /* of a module */
};

/* Sorted. All zeros is an empty one. */
typedef VEC(struct marked_code) kernel_marks;

/* Replaces the marks. Takes over the text of /proc/kallsyms, which may be NULL. */
void kernel_marks_read(kernel_marks *marks, char *kallsyms_text, const struct inventory *inventory);

struct kernel_context {
	driver_set drivers; /* of the innermost frame in a module, short of any interrupted code */
	bool in_interrupt, in_fault;
};

struct kernel_context kernel_marks_context(const kernel_marks *marks,
					   const struct sample_event *sample);

/* How many of a wait's innermost frames are those of our hook, inside the scheduler. */
size_t kernel_marks_hook_frames(const kernel_marks *marks, const struct sample_event *sample);
