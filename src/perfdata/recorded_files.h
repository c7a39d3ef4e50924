/*
 * The files that another tool's recording names. Its processes are gone, and it may be from another
 * machine, so a file is taken only if it is the one that was mapped. Frames in the others keep
 * their offsets and build ids, and have what names the recording itself holds.
 */
#pragma once

#include "perfdata/facts.h"
#include "record/foreign_files.h"

struct recorded_file {
	uint32_t path, build_id; /* in the facts' texts */
	struct file_id id;
	uint64_t first_offset; /* of its first mapping */

	bool is_sought, is_jit;
	struct object *object;
	const char *problem;
	struct intmap locations; /* without an object: by file offset */
};

struct recorded_files {
	struct perf_facts *facts;
	const char *cache;  /* or NULL */
	uint64_t sample_ns; /* the time of the sample in hand, on perf's clock; 0 if unknown */
	struct pool keys;
	VEC(struct recorded_file) files; /* by the id of their key, less 1 */
	uint32_t jit_mapping;
	vec_u32 java_locations; /* of Android's dex and JIT code */
};

void recorded_files_deinit(struct recorded_files *files);

/* Replaces a mapping's inode with its file's number in `files`, from 1; or 0 if it has no file. */
void recorded_files_register(struct recorded_files *files, struct mapping_facts *map);

struct foreign_files recorded_files_for_recorder(struct recorded_files *files);
