/* Profiles with GPU time, from a few words each. */
#pragma once

#include "analysis/filter/filter.h"
#include "analysis/filter/recount.h"
#include "gpu/idle.h"
#include "profile/libtype.h"
#include "profile/merge.h"
#include "unit.h"

#define START_NS INT64_C(1700000000000000000)
#define US INT64_C(1000)
#define MS INT64_C(1000000)

struct made {
	struct profile *profile;
	struct gpu_operations operations;
	struct gpu_idle idle;
};

/* With the types of `record --gpu`. */
static inline void made_init(struct made *made, bool keeps_times)
{
	made->profile = profile_new();
	made->profile->time_ns = START_NS;
	profile_add_kind(made->profile, &sample_kinds[KIND_CPU]);
	profile_add_kind(made->profile, &sample_kinds[KIND_OFF_CPU]);
	gpu_operations_init(&made->operations, made->profile, keeps_times);
	gpu_idle_init(&made->idle, &made->operations);
}

static inline void made_deinit(struct made *made)
{
	gpu_idle_deinit(&made->idle);
	gpu_operations_deinit(&made->operations);
	profile_free(made->profile);
}

/* From "KEY=VALUE KEY=VALUE". */
static inline uint32_t labels_of(struct profile *profile, const char *words)
{
	AUTO_FREE char *copy = xstrdup(words);
	AUTO_VEC VEC(struct label) labels = { 0 };

	for (char *rest = copy, *value; (value = strsep(&rest, " "));) {
		uint32_t key = profile_string(profile, strsep(&value, "="));

		vec_push(&labels, (struct label){ key, .text = profile_string(profile, value) });
	}
	return profile_intern_labels(profile, labels.items, labels.count);
}

/* From "NAME|OBJECT|FILE|LINE;...", outermost first. Fields at the end may be left out. */
static inline uint32_t stack_of(struct profile *profile, const char *frames)
{
	AUTO_FREE char *copy = xstrdup(frames);
	uint32_t stack = 0;

	for (char *rest = *copy ? copy : NULL, *frame; (frame = strsep(&rest, ";"));) {
		struct function function = { .name = profile_string(profile, strsep(&frame, "|")) };
		const char *object = strsep(&frame, "|") ?: "";
		struct location location = { .kind = frame_kind_in(object) };

		function.file = profile_string(profile, strsep(&frame, "|") ?: "");
		if (*object)
			location.mapping = profile_add_mapping(
				profile,
				(struct mapping){ .file = profile_string(profile, object) });
		uint32_t id = profile_add_location(profile, location);

		profile_set_lines(profile, id,
				  &(struct line){ profile_intern_function(profile, function),
						  .line = strtol(frame ?: "", NULL, 10) },
				  1);
		stack = profile_push_frame(profile, stack, id);
	}
	return stack;
}

static inline void add_operation(struct made *made, const char *labels, const char *frames,
				 const char *name, int64_t start_ns, int64_t duration_ns)
{
	struct gpu_operation operation = { START_NS + start_ns, duration_ns, NO_LAUNCH,
					   gpu_operation_name(&made->operations, name, ""),
					   labels_of(made->profile, labels) };

	gpu_operations_add(&made->operations, &operation, stack_of(made->profile, frames));
}

/* One sample of cpu, off_cpu or gpu_idle. */
static inline void add_time(struct made *made, const char *type, const char *labels,
			    const char *frames, int64_t time_ns)
{
	struct profile *profile = made->profile;
	struct sample sample = { stack_of(profile, frames), labels_of(profile, labels),
				 made->operations.keeps_times ? START_NS : 0 };
	int64_t *values = profile_add_sample(profile, sample);
	int count = profile_find_type(profile, sample_kind_of_type(type)->count_type);

	values[profile_find_type(profile, type)] += time_ns;
	if (count >= 0)
		values[count] += time_ns / MS;
}

static inline struct profile *merge_of(const struct profile *a, const struct profile *b)
{
	SCOPED(merger_deinit) struct merger merger = { 0 };
	struct error err;

	assert_int_equal(merger_add(&merger, a, &err), 0);
	assert_int_equal(merger_add(&merger, b, &err), 0);
	struct profile *merged = merger_finish(&merger);

	profile_recount(merged);
	return merged;
}

static inline struct profile *part_of(const struct profile *profile, const char *name,
				      const char *value)
{
	SCOPED(filter_deinit) struct filter filter = { 0 };
	struct profile *part = NULL;
	struct error err;

	assert_int_equal(filter_set(&filter, name, value, &err), 0);
	assert_int_equal(filter_apply(profile, &filter, &part, &err), 0);
	return part;
}
