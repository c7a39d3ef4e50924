/* Gives names and lines to the locations of a profile. No file can make it fail. */
#pragma once

#include "object/object.h"
#include "profile/profile.h"
#include "symbol/protocol.h"

struct symbol_site {
	struct query query;
	uint32_t location;
	bool is_named; /* on return: unless so, it is BASENAME+0xSTART */
};

struct symbol_job {
	struct object *object;
	VEC(struct symbol_site) sites;
	char *problem; /* on return: what cost names or lines; else NULL */
};

void symbol_job_deinit(struct symbol_job *job);

/* Also sets the has_ flags of the locations' mappings. */
void symbolize(struct profile *profile, struct symbol_job *jobs, size_t count);
