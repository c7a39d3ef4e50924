/* The user-space addresses of a recording, which get their mappings and names at its end. */
#pragma once

#include "record/bases.h"
#include "record/recording.h"

struct object_frames {
	const struct object *object; /* NULL in unused entries */
	struct intmap locations;     /* by ELF address */
	uint64_t samples_as_executable;
};

/* Code that we have no object for is one frame for each file, and one for all anonymous code. */
struct opaque_frame {
	uint32_t path; /* a string of the profile */
	uint32_t location;
	char *problem;
};

struct user_frames {
	struct profile *profile;
	VEC(struct object_frames) by_object_id;
	VEC(struct opaque_frame) opaque;
	struct intmap opaque_locations; /* by path */

	/* Its mapping comes first. If it is NULL, that of the busiest executable does. */
	const struct object *main_executable;
};

void user_frames_deinit(struct user_frames *frames);

uint32_t user_frames_in_object(struct user_frames *frames, const struct object *object,
			       uint64_t elf_vaddr);
uint32_t user_frames_opaque(struct user_frames *frames, const struct backing *backing);
void user_frames_count_executable(struct user_frames *frames, const struct object *object);

/* Adds the mappings, symbolizes, and appends notes on what has no names. */
void user_frames_finish(struct user_frames *frames, struct unwind_cache *unwind,
			struct bases *bases, object_notes *notes);
