/*
 * The profile builders that are open. A sample that they have all seen before is only counted here,
 * and they get the sum later, so that many requests at once cost little more than one.
 */
#pragma once

#include "record/builder.h"

/* What one of the small numbers of struct resolved_sample stands for. */
struct builders_entry {
	uint64_t takers; /* a bit for each builder, by its index, to which the repeats are owed */
	struct sample_sum repeats;
};

/* All zeros is an empty one. */
struct builders {
	VEC(struct profile_builder *) all;
	VEC(struct builders_entry) entries; /* by number, less 1 */
	struct pool label_keys, texts;
	vec_u32 number_by_label_key;
	struct intmap number_by_stack_and_labels;
};

/* Frees the builders too. */
void builders_deinit(struct builders *builders);

bool builders_take(const struct builders *builders, const struct event *sample);

/* Gives the sample its small numbers, and adds it to each builder that takes it. */
void builders_add(struct builders *builders, struct resolved_sample *sample);

bool builders_must_forget(const struct builders *builders);

/* Gives each builder what it is owed, and ends the small numbers. */
void builders_forget(struct builders *builders);

/* After builders_forget(). */
void builders_remove(struct builders *builders, struct profile_builder *builder);
