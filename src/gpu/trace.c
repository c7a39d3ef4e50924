#include "gpu/trace.h"

#include <sys/param.h>

#include "analysis/filter/recount.h"
#include "format/expansion.h"
#include "format/kineto.h"
#include "format/slice_stacks.h"
#include "format/spelling.h"
#include "gpu/idle.h"
#include "profile/gpu_names.h"
#include "profile/metadata.h"
#include "profile/timeline.h"

#define SEVERAL_PROCESSES UINT32_MAX

struct converter {
	struct import *import;
	struct profile *profile;
	const struct slices *slices;
	struct gpu_operations operations;
	struct gpu_idle idle;
	const struct slice **launches; /* by an operation's link */
	uint32_t *launch_stacks;       /* by a launch's link */
	uint32_t no_launch_stack;
	uint32_t *owners;		/* by a device's track: that of the process that uses it */
	struct intmap devices, threads; /* their numbers, by input and track */
	struct intmap stacks;		/* by a stack and the text of further frames */
	struct intmap label_sets;	/* by their text */
};

static void converter_deinit(struct converter *converter)
{
	gpu_operations_deinit(&converter->operations);
	gpu_idle_deinit(&converter->idle);
	free(converter->launches);
	free(converter->launch_stacks);
	free(converter->owners);
	intmap_deinit(&converter->devices);
	intmap_deinit(&converter->threads);
	intmap_deinit(&converter->stacks);
	intmap_deinit(&converter->label_sets);
}

static uint32_t process_of(const struct converter *converter, const struct slice *slice)
{
	return slices_track(converter->slices, slice->track)->process;
}

static uint32_t thread_number(struct converter *converter, const struct slice *slice)
{
	return intmap_number(&converter->threads, (uint64_t)slice->input << 32 | slice->track);
}

static void take_piece(void *context, const struct slice_piece *piece)
{
	struct converter *converter = context;

	if (piece->is_first && piece->slice->link)
		converter->launch_stacks[piece->slice->link] = piece->stack;
	if (piece->end_ns > piece->start_ns)
		vec_push(&converter->idle.activities,
			 (struct host_activity){
				 piece->start_ns, piece->end_ns, piece->end_ns - piece->start_ns,
				 thread_number(converter, piece->slice), piece->stack });
}

static void walk_launchers(struct converter *converter)
{
	const struct slices *slices = converter->slices;
	AUTO_FREE bool *launchers = xcalloc(slices->tracks.count + 1, sizeof(*launchers));

	vec_for_each(slice, &slices->list) {
		const struct slice *launch = converter->launches[slice->link];

		if (!launch || slices_link(slices, slice)->labels)
			continue;
		uint32_t *owner = &converter->owners[process_of(converter, slice)];
		uint32_t process = process_of(converter, launch);

		*owner = *owner && *owner != process ? SEVERAL_PROCESSES : process;
		launchers[launch->track] = true;
	}
	slice_stacks_walk(converter->import, launchers, take_piece, converter);
}

static uint32_t extend_stack(struct converter *converter, uint32_t stack, uint32_t text)
{
	uint64_t key = (uint64_t)stack << 32 | text;
	uint32_t longer = text ? intmap_get(&converter->stacks, key) : stack;

	if (!text || longer)
		return longer;
	longer = spelled_stack(converter->import, stack, slices_text(converter->slices, text));
	if (longer)
		intmap_put(&converter->stacks, key, longer);
	return longer;
}

static uint32_t given_labels(struct converter *converter, uint32_t text)
{
	if (!intmap_get(&converter->label_sets, text))
		intmap_put(&converter->label_sets, text,
			   1 + spelled_labels(converter->profile,
					      slices_text(converter->slices, text)));
	return intmap_get(&converter->label_sets, text) - 1;
}

static uint32_t launcher_labels(struct converter *converter, const struct slice *slice,
				const struct slice *launch)
{
	const struct slices *slices = converter->slices;
	uint32_t track = launch ? launch->track : converter->owners[process_of(converter, slice)];
	struct task task =
		slice_task(converter->profile,
			   track && track != SEVERAL_PROCESSES ? slices_track(slices, track) : NULL,
			   slices_process(slices, slice));

	return import_task(converter->import, &task);
}

static uint32_t operation_labels(struct converter *converter, uint32_t labels,
				 const struct slice_link *link)
{
	struct profile *profile = converter->profile;
	const char *group = slices_text(converter->slices, link->group);

	if (link->stream >= 0)
		labels = profile_with_label(profile, labels,
					    (struct label){ profile_string(profile, STREAM_LABEL),
							    .unit = profile_string(profile, "id"),
							    .number = link->stream });
	if (*group)
		labels = profile_with_label(
			profile, labels,
			(struct label){ profile_string(profile, GROUP_LABEL),
					.text = profile_string(profile, group) });
	return labels;
}

/* Returns false if it has no true time. */
static bool add_operation(struct converter *converter, const struct slice *slice)
{
	const struct slice_link *link = slices_link(converter->slices, slice);
	const struct slice *launch = converter->launches[slice->link];
	const char *name = slices_text(converter->slices, slice->name);

	launch = launch && slice_is_in_range(launch) ? launch : NULL;
	if (!slice_is_in_range(slice) ||
	    slice->start_ns + KINETO_MAX_LEAD_NS <
		    (launch ? launch->start_ns : converter->profile->time_ns))
		return false;
	struct gpu_operation operation = {
		slice->start_ns, slice->duration_ns, launch ? launch->start_ns : NO_LAUNCH,
		.name = gpu_operation_name(&converter->operations, *name ? name : "[unnamed]", "")
	};

	/* It was a sample before, and the trace has the causes of its gaps too. */
	if (link->labels) {
		operation.labels = given_labels(converter, link->labels);
		gpu_operations_add(&converter->operations, &operation,
				   extend_stack(converter, 0, link->stack));
		return true;
	}
	uint32_t labels = launcher_labels(converter, slice, launch);
	uint32_t stack =
		launch ? converter->launch_stacks[launch->link] : converter->no_launch_stack;
	uint64_t device = (uint64_t)slice->input << 32 | process_of(converter, slice);

	operation.labels = operation_labels(converter, labels, link);
	gpu_operations_add(&converter->operations, &operation,
			   extend_stack(converter, stack, link->scope));
	vec_push(&converter->idle.operations,
		 (struct gpu_busy){ .start_ns = slice->start_ns,
				    slice->start_ns + slice->duration_ns,
				    operation.launch_ns,
				    intmap_number(&converter->devices, device),
				    launch ? thread_number(converter, launch) : 0,
				    labels });
	return true;
}

static void add_idle(struct converter *converter, const struct slice *slice)
{
	const struct slice_link *link = slices_link(converter->slices, slice);

	if (!link->labels || !slice_is_in_range(slice))
		return;
	struct sample sample = { extend_stack(converter, 0, link->stack),
				 given_labels(converter, link->labels),
				 sample_time(slice->start_ns) };

	profile_add_sample(converter->profile, sample)[converter->idle.index] = slice->duration_ns;
}

static void describe_devices(struct profile *profile)
{
	const struct slices *slices = &profile->slices;

	vec_for_each(track, &slices->tracks) {
		if (!track->device)
			continue;
		AUTO_FREE char *place = device_place(slices_text(slices, track->rank),
						     slices_text(slices, track->host));

		profile_add_fact(profile, FACT_DEVICE, slices_text(slices, track->device),
				 track->model ? slices_text(slices, track->model) : "unknown model",
				 .device = { .busy_percent = -1, .place = place });
	}
	profile_recount(profile);
}

/* A trace that was merged from several tells by its slices which time each of them covers. */
static void find_spans(struct profile *profile)
{
	SCOPED(intmap_deinit) struct intmap inputs = { 0 };

	if (profile->spans.count || profile->slices.next_input < 2)
		return;
	vec_for_each(slice, &profile->slices.list) {
		if (!slice_is_in_range(slice))
			continue;
		struct time_span *span =
			vec_slot(&profile->spans, intmap_number(&inputs, slice->input) - 1);

		span->start_ns =
			span->end_ns ? MIN(span->start_ns, slice->start_ns) : slice->start_ns;
		span->end_ns = MAX(span->end_ns, slice->start_ns + slice->duration_ns);
	}
}

static bool has_operations(const struct slices *slices)
{
	vec_for_each(slice, &slices->list)
		if (slice->role == SLICE_OPERATION ||
		    (slice->role == SLICE_IDLE && slices_link(slices, slice)->labels))
			return true;
	return false;
}

int gpu_trace_add_samples(struct import *import, struct error *err)
{
	struct profile *profile = import->profile;
	const struct slices *slices = &profile->slices;
	size_t unclear = 0;
	int64_t untimed = 0;

	if (!has_operations(slices))
		return 0;
	SCOPED(converter_deinit)
	struct converter converter = {
		import,
		profile,
		slices,
		.launches = slices_find_launches(slices, &unclear),
		.launch_stacks = xcalloc(slices->links.count + 1, sizeof(uint32_t)),
		.owners = xcalloc(slices->tracks.count + 1, sizeof(uint32_t)),
	};

	gpu_operations_init(&converter.operations, profile, true);
	gpu_idle_init(&converter.idle, &converter.operations);
	converter.no_launch_stack = spelled_stack(import, 0, NO_LAUNCH_STACK);
	walk_launchers(&converter);
	vec_for_each(slice, &slices->list) {
		if (slice->role == SLICE_OPERATION)
			untimed += !add_operation(&converter, slice);
		else if (slice->role == SLICE_IDLE)
			add_idle(&converter, slice);
		if (import_check_size(import, err) < 0)
			return -EFBIG;
	}
	gpu_idle_settle(&converter.idle, INT64_MAX);
	if (unclear)
		import_note(import,
			    "%zu operation%s no launch stack, since several processes use the same "
			    "correlation ids. Give ctprof each rank's own file",
			    unclear, unclear == 1 ? " has" : "s have");
	if (untimed)
		profile_add_fact(profile, FACT_GPU_LOST, "no valid time", .count = untimed);
	find_spans(profile);
	describe_devices(profile);
	return expansion_check(profile, err);
}
