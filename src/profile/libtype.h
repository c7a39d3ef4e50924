/*
 * A frame's kind, and its libtype, which is FlameScope's word for it. Both follow from the name of
 * the frame's mapping, so that they survive in a pprof file. An imported frame that has no object
 * gets a mapping that only tells its libtype: [kernel], [jit], [inlined], [type:NAME] or [v8:NAME].
 */
#pragma once

#include "profile/profile.h"

#define JIT_MAPPING "[jit]"
#define V8_MAPPING_PREFIX "[v8:"

#define FIRST_KERNEL_ADDRESS 0xffff000000000000

enum frame_kind frame_kind_in(const char *mapping_file);

/* native, kernel, inlined, jit or interpreted. */
const char *frame_kind_name(enum frame_kind kind);

/* The name of the mapping that stands for a libtype; "" for "user". The caller frees it. */
char *libtype_mapping_name(const char *libtype);

/* That of a location's last line. The caller frees it. */
char *location_libtype(const struct profile *profile, const struct location *location);

/* "" without a mapping. */
const char *location_mapping_name(const struct profile *profile, const struct location *location);

/* The name of its innermost function, or "". */
const char *location_leaf_name(const struct profile *profile, const struct location *location);
const char *stack_leaf_name(const struct profile *profile, uint32_t stack);

/* The string that names one of its functions, counted from the outermost; 0 if it has none. */
uint32_t location_name(const struct profile *profile, const struct location *location,
		       size_t depth);
