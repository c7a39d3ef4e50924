/* The kernel addresses of a recording, which get their mappings and names at its end. */
#pragma once

#include "profile/profile.h"
#include "record/kernel_programs.h"
#include "symbol/bases.h"
#include "symbol/kallsyms.h"

struct kernel_frame {
	uint64_t address;
	uint32_t location;
	bool is_gone;	     /* its code is not loaded now, so kallsyms cannot tell */
	uint32_t name;	     /* then: a string of the profile, if known */
	uint64_t code_start; /* likewise */
};

struct kernel_frames {
	struct profile *profile;
	VEC(struct kernel_frame) frames;
	struct intmap by_address;	 /* to a frame, from 1 */
	struct kernel_programs recorded; /* stays empty for live events */
};

void kernel_frames_deinit(struct kernel_frames *frames);
uint32_t kernel_frames_location(struct kernel_frames *frames, uint64_t address);
void kernel_frames_note_code(struct kernel_frames *frames, const struct kernel_code_event *event);
/* With `defers_names`, code that has a build id is left for `symbolize` to name. */
void kernel_frames_finish(struct kernel_frames *frames, const struct kallsyms *kallsyms,
			  struct bases *bases, bool defers_names);
