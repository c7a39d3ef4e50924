/*
 * pprof up to Go 1.19 finds source and instructions only at link-time addresses. So a file has its
 * executable there, and a comment has the base that symbol/bases.h gave it. In memory every object
 * is on its base, which tells it from others where profiles merge and in a binary cache.
 */
#pragma once

#include "profile/profile.h"

/* The mappings that a file has without their base. All zeros is none. */
struct pprof_executable {
	uint32_t first, last;
	uint64_t base;
};

/* The first one, since pprof adds up whatever has one address. None if its place is taken. */
struct pprof_executable pprof_executable_choose(const struct profile *profile);

/* What to take off the addresses of a mapping. */
static inline uint64_t pprof_executable_base(const struct pprof_executable *executable,
					     uint32_t mapping)
{
	return mapping >= executable->first && mapping <= executable->last ? executable->base : 0;
}

/* The caller frees it. */
char *pprof_executable_comment(const struct pprof_executable *executable,
			       const struct profile *profile);

/* For a profile that was just read: puts the bases back, and removes their comments. */
void pprof_executable_restore(struct profile *profile);
