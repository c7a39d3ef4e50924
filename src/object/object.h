/* An open executable or shared library. Its contents are untrusted and may change under us. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/text.h"
#include "base/vec.h"

/* The part of a loadable segment that is in the file. */
struct segment {
	uint64_t elf_vaddr, file_offset, size;
	bool executable;
};

struct object {
	uint32_t id; /* from 1, within its store */
	int fd;
	char *path;	   /* as the target sees it */
	char *build_id;	   /* hex; "" if it has none */
	uint64_t identity; /* a hash of the build id, else of the code */
	struct stat status;
	uint64_t fingerprint; /* a hash of parts from all over the file */

	bool is_clone;	/* see object_clone() */
	bool is_member; /* of a zip: `fd` is a copy, and the owner and inode are the zip's */

	uint16_t machine;
	bool is_64_bit;
	bool has_code;	/* a debug file has none, and no segments either */
	bool is_jitted; /* by perf inject: one function, whose calls lead to other files */
	uint64_t entry, eh_frame_header; /* ELF addresses; 0 if absent */
	VEC(struct segment) segments;

	/* -1 where there is none. */
	int root_fd;	   /* the target's root folder; borrowed, except in a clone */
	int debug_fd;	   /* the separate debug file */
	int supplement_fd; /* what dwz moved out of that */
	int package_fd;	   /* all its split DWARF in one file (.dwp) */

	char *split_folder;    /* where a binary cache has its split DWARF files; else NULL */
	text_list split_paths; /* those that have served, as the DWARF names them */
};

/* Takes over `fd`. Fails with -ENOEXEC if the file is not ELF at all. */
int object_new(int fd, const char *path, struct object **out, struct error *err);
void object_free(struct object *object);
DEFINE_AUTO(object_free, struct object *)

/* One with descriptors of its own, for another thread, or to outlast its store. */
struct object *object_clone(const struct object *object);

/* Whether the file still holds what it did when opened. */
bool object_is_intact(const struct object *object);

/* Whether they have the same instructions at the same addresses, stripped or not. */
bool object_has_same_code(const struct object *a, const struct object *b);

/* Whether two objects are copies of one file, with one owner. */
bool object_is_copy(const struct object *a, const struct object *b);

/* The segment that holds a position, or NULL. The first two look at executable ones only. */
const struct segment *object_code_at_offset(const struct object *object, uint64_t file_offset);
const struct segment *object_code_at(const struct object *object, uint64_t elf_vaddr);
const struct segment *object_segment_at(const struct object *object, uint64_t elf_vaddr);

/* Reads up to the end of the segment, and returns how much that was. */
size_t object_read(const struct object *object, uint64_t elf_vaddr, void *buffer, size_t size);

/* The file that has its DWARF, if any does. */
static inline int object_dwarf_fd(const struct object *object)
{
	return object->debug_fd >= 0 ? object->debug_fd : object->fd;
}

static inline uint64_t segment_vaddr(const struct segment *segment, uint64_t file_offset)
{
	return segment->elf_vaddr + (file_offset - segment->file_offset);
}

static inline uint64_t segment_offset(const struct segment *segment, uint64_t elf_vaddr)
{
	return segment->file_offset + (elf_vaddr - segment->elf_vaddr);
}
