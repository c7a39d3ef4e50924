/* The files behind a profile's mappings: those of a recording, or found again later. */
#pragma once

#include "object/binary_cache.h"
#include "object/debuginfod.h"
#include "object/store.h"
#include "profile/profile.h"
#include "symbol/kallsyms.h"
#include "unwind/info.h"

/* All zeros is an empty one. */
struct binaries {
	VEC(struct object *) by_mapping; /* by its id */
	struct object_store *store;	 /* owns them */
	struct unwind_cache *unwind;
	struct kallsyms running_kernel; /* without modules until it is read */
};

/* Where to look beside this machine's own files. Either may be NULL. */
struct binary_sources {
	const char *cache;
	struct debuginfod *debuginfod;
};

void binaries_deinit(struct binaries *binaries);
void binaries_set(struct binaries *binaries, uint32_t mapping, struct object *object);
struct object *binaries_get(const struct binaries *binaries, uint32_t mapping);

/* Whether a mapping is the first of its object's. */
bool binaries_is_first(const struct binaries *binaries, uint32_t mapping);

/* Takes the first object for the executable, which a file has at its link-time addresses. */
void binaries_mark_executable(const struct binaries *binaries, struct profile *profile);

/* The running kernel's module (or itself) of that build id, or NULL. Reads kallsyms once. */
const struct kernel_module *binaries_running_module(struct binaries *binaries, const char *name,
						    const char *build_id);

/* Whether the profile's addresses are link-time ones on a base, as symbol/bases.h makes them. */
bool mapping_rules_are_ours(const struct profile *profile);

/* Its strings are the profile's. */
struct cache_key mapping_cache_key(const struct profile *profile, uint32_t mapping);

/* The module that a mapping is of: "" for the kernel itself, NULL for user space. To be freed. */
char *mapping_kernel_module(const struct profile *profile, uint32_t mapping);

/* Whether it stands for a file, unlike those of generated code and of what was unreadable. */
bool mapping_has_object(const struct profile *profile, uint32_t mapping);

/* Finds the objects of a profile that was read from a file. None is used unless it matches. */
void binaries_find(struct binaries *binaries, const struct profile *profile,
		   const struct binary_sources *sources);

/* The same for the mappings that are wanted, by their ids. NULL wants all. */
void binaries_find_some(struct binaries *binaries, const struct profile *profile,
			const struct binary_sources *sources, const bool *is_wanted);

/* Gets the debug files that the objects still lack. */
void binaries_complete(struct binaries *binaries, const struct profile *profile,
		       const struct binary_sources *sources);

/* The ELF address of a location, whose mapping has this object. Fails if it lies in no code. */
bool binaries_elf_address(const struct profile *profile, const struct location *location,
			  const struct object *object, uint64_t *elf_vaddr);
