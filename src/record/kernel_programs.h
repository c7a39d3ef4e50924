/* The BPF programs and trampolines that are loaded at one moment of another tool's recording. */
#pragma once

#include "base/pool.h"
#include "event/event.h"

struct kernel_program {
	uint64_t start, end;
	const char *name;
};

/* All zeros is an empty one. */
struct kernel_programs {
	VEC(struct kernel_program) loaded; /* sorted and apart */
	struct pool names;
};

void kernel_programs_deinit(struct kernel_programs *programs);

/* For an EVENT_KERNEL_CODE. */
void kernel_programs_note(struct kernel_programs *programs, const struct event *event);

/* NULL if there is none. Valid until the next event. */
const struct kernel_program *kernel_programs_at(const struct kernel_programs *programs,
						uint64_t address);
