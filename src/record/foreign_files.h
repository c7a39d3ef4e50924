/* Finds the files of another tool's recording, whose processes are gone. */
#pragma once

#include "process/process.h"
#include "record/recording.h"
#include "symbol/bases.h"

struct foreign_files {
	void *context;
	object_finder *find;
	/* For a frame in a file that was not found. */
	uint32_t (*location)(void *context, struct profile *profile, const struct backing *backing,
			     uint64_t file_offset);
	/* Gives those frames their mappings and names. */
	void (*finish)(void *context, struct bases *bases, struct recording *recording);
	bool are_from_here; /* they were recorded on this machine */
};
