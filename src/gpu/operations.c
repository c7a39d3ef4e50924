#include "gpu/operations.h"

#include <sys/param.h>

#include "profile/gpu_names.h"
#include "profile/sample_kind.h"
#include "profile/timeline.h"

void gpu_operations_init(struct gpu_operations *operations, struct profile *profile,
			 bool keeps_times)
{
	const struct sample_kind *kind = &sample_kinds[KIND_GPU];

	*operations = (struct gpu_operations){ profile, .keeps_times = keeps_times };
	operations->count_index = profile_add_sample_type(profile, kind->count_type, "count");
	operations->time_index = profile_add_sample_type(profile, kind->amount_type, kind->unit);
	operations->queued_index = profile_add_sample_type(profile, GPU_QUEUED_TYPE, kind->unit);
	profile->default_sample_type = profile_string(profile, kind->amount_type);
}

void gpu_operations_deinit(struct gpu_operations *operations)
{
	intmap_deinit(&operations->names);
}

uint32_t gpu_operation_name(struct gpu_operations *operations, const char *name,
			    const char *system_name)
{
	struct profile *profile = operations->profile;
	uint64_t key = (uint64_t)profile_string(profile, name) << 32 |
		       profile_string(profile, system_name);
	uint32_t location = intmap_get(&operations->names, key);

	if (location)
		return location;
	if (!operations->mapping)
		operations->mapping = profile_add_mapping(
			profile, (struct mapping){ .file = profile_string(profile, GPU_MAPPING),
						   .has_functions = true });
	location =
		profile_add_location(profile, (struct location){ .mapping = operations->mapping });
	profile_set_name(profile, location, name, system_name);
	intmap_put(&operations->names, key, location);
	return location;
}

uint32_t gpu_marker_stack(struct profile *profile, const char *name)
{
	uint32_t location = profile_add_location(profile, (struct location){ 0 });

	profile_set_name(profile, location, name, name);
	return profile_push_frame(profile, 0, location);
}

void gpu_operations_add(struct gpu_operations *operations, const struct gpu_operation *operation,
			uint32_t launch_stack)
{
	struct profile *profile = operations->profile;

	if (!launch_stack && !operations->no_launch_stack)
		operations->no_launch_stack = gpu_marker_stack(profile, NO_LAUNCH_STACK);
	struct sample sample = {
		profile_push_frame(profile, launch_stack ?: operations->no_launch_stack,
				   operation->name),
		operation->labels,
		operations->keeps_times ? sample_time(operation->start_ns) : 0,
	};
	int64_t *values = profile_add_sample(profile, sample);
	int64_t queued_ns = 0;

	/* The two clocks can disagree so much that it seems to start before its launch. */
	if (operation->launch_ns != NO_LAUNCH)
		queued_ns = MAX(value_sum(operation->start_ns, -operation->launch_ns), 1);
	values[operations->count_index]++;
	values[operations->time_index] =
		value_sum(values[operations->time_index], operation->duration_ns);
	values[operations->queued_index] = value_sum(values[operations->queued_index], queued_ns);
}
