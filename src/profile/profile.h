/*
 * The model that every source fills and every writer and analysis reads: samples over interned
 * stacks and label sets. Strings, mappings, functions, locations, stacks and label sets go by
 * ids that count from 1; 0 is "none" or "empty".
 */
#pragma once

#include <stdbool.h>

#include "base/pool.h"
#include "profile/slices.h"

enum frame_kind {
	FRAME_NATIVE,
	FRAME_KERNEL,
	FRAME_INLINED,
	FRAME_JIT,
	FRAME_INTERPRETED,
};

struct value_type {
	uint32_t type, unit;
};

struct mapping {
	uint64_t start, limit, file_offset;
	uint32_t file, build_id;
	bool has_functions, has_filenames, has_line_numbers, has_inline_frames;
	bool is_executable; /* a file has its link-time addresses; see format/pprof_executable.h */
};

/* Interned by its bytes, like struct label: neither may have padding. */
struct function {
	uint32_t name, system_name, file, unused;
	int64_t start_line;
};

struct line {
	uint32_t function;
	int64_t line, column;
};

/* All lines but the last are FRAME_INLINED; `kind` is that of the last. */
struct location {
	uint64_t address;
	uint32_t mapping;
	uint32_t first_line, line_count;
	enum frame_kind kind;
	bool is_folded;
};

/* A stack is its leaf location on top of a shorter stack. */
struct stack_node {
	uint32_t caller, location;
};

/* Either `text` is set, or `number` and `unit`. */
struct label {
	uint32_t key, text, unit, unused;
	int64_t number;
};

struct sample {
	uint32_t stack, labels;
	uint64_t time_ns; /* since the epoch, and at most INT64_MAX; 0 if unknown */
};

struct time_span {
	int64_t start_ns, end_ns;
	bool is_whole; /* its samples came without times, and were all given that of its middle */
};

typedef VEC(struct time_span) span_list;

struct profile {
	struct pool strings, functions, label_sets;
	VEC(struct value_type) sample_types;
	VEC(struct mapping) mappings;
	VEC(struct location) locations;
	VEC(struct line) lines;
	VEC(struct stack_node) stacks;
	VEC(struct sample) samples;
	VEC(int64_t) values;  /* for each sample, one of each type */
	vec_u32 comments;     /* only metadata.h adds to them */
	struct intmap facts;  /* what each of those means */
	struct slices slices; /* of a trace; pprof has no place for them */

	struct value_type period_type;
	int64_t period, time_ns, duration_ns;
	uint32_t default_sample_type, drop_frames, keep_frames, doc_url;
	/* The type that MEASURE_COUNT goes by. Only a merge sets it, and no file stores it. */
	uint32_t default_count_type;
	span_list spans;		/* of a merge, and in no file either; see timeline.h */
	const struct profile *unhidden; /* the original, if this is an overlay that hides frames */

	struct intmap stack_ids;       /* by caller and location */
	struct intmap untimed_samples; /* an index + 1, by stack and labels */
};

struct profile *profile_new(void);
void profile_free(struct profile *profile);
DEFINE_AUTO(profile_free, struct profile *)

uint32_t profile_string(struct profile *profile, const char *text);

/* Returns its index among a sample's values. Earlier samples get a 0 there. */
size_t profile_add_sample_type(struct profile *profile, const char *type, const char *unit);

uint32_t profile_add_mapping(struct profile *profile, struct mapping mapping);
uint32_t profile_add_location(struct profile *profile, struct location location);
uint32_t profile_intern_function(struct profile *profile, struct function function);
uint32_t profile_intern_labels(struct profile *profile, const struct label *labels, size_t count);

/* The stack that has this leaf on top of `caller_stack`. Its id is higher than the caller's. */
uint32_t profile_push_frame(struct profile *profile, uint32_t caller_stack, uint32_t location);

/* Replaces a location's lines; the innermost comes first. */
void profile_set_lines(struct profile *profile, uint32_t location, const struct line *lines,
		       size_t count);

/* Gives a location one function, with no source. */
void profile_set_name(struct profile *profile, uint32_t location, const char *name,
		      const char *system_name);

/*
 * Returns the sample's values, to add to, valid until the next call. Samples without a time
 * merge where their stacks and labels are equal.
 */
int64_t *profile_add_sample(struct profile *profile, struct sample sample);

/* Keeps the samples with these indexes, in this order. */
void profile_keep_samples(struct profile *profile, const vec_u32 *indexes);

/* For after stacks or labels have changed: samples without a time that are now equal become one. */
void profile_merge_equal_samples(struct profile *profile);

/* Samples that differed only in their times become one. */
void profile_drop_times(struct profile *profile);

/* The sum of one sample type's values. */
int64_t profile_total(const struct profile *profile, size_t index);

/* The index of the sample type with this name, or -1. */
int profile_find_type(const struct profile *profile, const char *name);

/* The first label with this key in a label set, or NULL. */
const struct label *profile_find_label(const struct profile *profile, uint32_t labels,
				       const char *key);

/* Replaces texts in the labels with this key. `changes` maps old string ids to new ones. */
void profile_change_labels(struct profile *profile, const char *key, const struct intmap *changes);

/* The label set that has this label too, in place of any with its key. */
uint32_t profile_with_label(struct profile *profile, uint32_t labels, struct label label);

/* Gives every sample this label, in place of any with its key. */
void profile_set_label(struct profile *profile, const char *key, const char *text);

/* Likewise, for the samples that have no text under its key. */
void profile_fill_in_label(struct profile *profile, const char *key, const char *text);

/* Values from a file may be anything, so sums and products wrap around. */
static inline int64_t value_sum(int64_t a, int64_t b)
{
	return (int64_t)((uint64_t)a + (uint64_t)b);
}

static inline int64_t value_product(int64_t a, int64_t b)
{
	return (int64_t)((uint64_t)a * (uint64_t)b);
}

static inline const char *profile_text(const struct profile *profile, uint32_t string)
{
	return pool_text(&profile->strings, string);
}

static inline struct mapping *profile_mapping(const struct profile *profile, uint32_t id)
{
	return &profile->mappings.items[id - 1];
}

static inline struct location *profile_location(const struct profile *profile, uint32_t id)
{
	return &profile->locations.items[id - 1];
}

static inline const struct line *profile_line(const struct profile *profile,
					      const struct location *location, size_t index)
{
	return &profile->lines.items[location->first_line + index];
}

static inline const struct function *profile_function(const struct profile *profile, uint32_t id)
{
	return profile->functions.entries.items[id - 1].bytes;
}

static inline struct stack_node profile_stack(const struct profile *profile, uint32_t id)
{
	return profile->stacks.items[id - 1];
}

/* The location of a stack's innermost frame; 0 for the empty stack. */
static inline uint32_t profile_leaf(const struct profile *profile, uint32_t stack)
{
	return stack ? profile_stack(profile, stack).location : 0;
}

static inline const struct label *profile_labels(const struct profile *profile, uint32_t id,
						 size_t *count)
{
	struct pool_entry set = pool_get(&profile->label_sets, id);

	*count = set.size / sizeof(struct label);
	return id ? set.bytes : NULL;
}

static inline int64_t *profile_values(const struct profile *profile, const struct sample *sample)
{
	size_t index = sample - profile->samples.items;

	return &profile->values.items[index * profile->sample_types.count];
}

/* The index of the sample whose values these are. */
static inline size_t profile_sample_index(const struct profile *profile, const int64_t *values)
{
	return (values - profile->values.items) / profile->sample_types.count;
}
