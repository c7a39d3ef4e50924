/* The user-space addresses of a recording, which get their mappings at its end. */
#pragma once

#include "record/recording.h"
#include "symbol/bases.h"

struct object_frames {
	struct object *object;	 /* NULL in unused entries */
	struct intmap locations; /* by ELF address */
	uint64_t samples_as_executable;
};

/* All code in a file that could not be opened is one frame. */
struct unreadable_file {
	uint32_t path; /* a string of the profile */
	uint32_t location;
	char *problem;
};

struct user_frames {
	struct profile *profile;
	VEC(struct object_frames) by_object_id;
	VEC(struct unreadable_file) unreadable;
	struct intmap unreadable_locations; /* by path */

	/* Its mapping comes first. If it is NULL or nearly idle, the busiest executable's does. */
	struct object *main_executable;
};

void user_frames_deinit(struct user_frames *frames);

uint32_t user_frames_in_object(struct user_frames *frames, struct object *object,
			       uint64_t elf_vaddr);
uint32_t user_frames_unreadable(struct user_frames *frames, const char *path, const char *problem);

static inline struct object_frames *user_frames_of(struct user_frames *frames,
						   struct object *object)
{
	struct object_frames *entry = vec_slot(&frames->by_object_id, object->id);

	entry->object = object;
	return entry;
}

/* Adds the mappings, and tells the recording of their objects. */
void user_frames_finish(struct user_frames *frames, struct bases *bases,
			struct recording *recording);
