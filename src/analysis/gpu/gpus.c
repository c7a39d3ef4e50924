#include "analysis/gpu/gpus.h"

#include <sys/param.h>

#include "analysis/gpu/devices.h"
#include "analysis/name_patterns.h"
#include "base/text.h"
#include "profile/libtype.h"
#include "profile/timeline.h"

/* A trace has only its process's own number for a device. */
#define ORDINAL_PREFIX "gpu-"

/* What tells GPUs apart, as strings of the profile. Interned by its bytes. */
struct identity {
	uint32_t name, host, rank;
};

/* What has one identity. It is a GPU if it has operations, or waited for some. */
struct candidate {
	struct gpu gpu;
	struct identity identity;
	uint32_t id, rank;
	bool is_gpu, lacks_times;
	span_list operations;
};

typedef VEC(struct candidate) candidate_list;

uint32_t label_text(const struct profile *profile, uint32_t labels, const char *key)
{
	const struct label *label = profile_find_label(profile, labels, key);

	return label ? label->text : 0;
}

uint32_t stack_leaf_string(const struct profile *profile, uint32_t stack)
{
	const struct location *leaf =
		stack ? profile_location(profile, profile_leaf(profile, stack)) : NULL;

	return leaf ? location_name(profile, leaf, leaf->line_count - 1) : 0;
}

int profile_find_time(const struct profile *profile, int kind)
{
	int index = profile_find_type(profile, sample_kinds[kind].amount_type);

	return index >= 0 && unit_in_nanoseconds(measure_at(profile, index).unit) == 1 ? index : -1;
}

/*
 * NCCL's and RCCL's have been ncclAllReduceRingLLKernel_sum_f32, ncclKernel_AllReduce_..., and
 * ncclDevKernel_..., rccl_main_kernel and mscclKernel_.... The rest are vLLM's and PyTorch's own.
 */
bool gpu_is_collective(const char *name)
{
	const char *anonymous = "(anonymous namespace)";
	const char *start = strstr(name, anonymous);

	/* Any kernel may have one of NCCL's types among its parameters. */
	start = start && start == strpbrk(name, "(<") ? start + strlen(anonymous) : name;
	AUTO_FREE char *bare = xstrndup(start, strcspn(start, "(<"));

	return name_matches(
		bare,
		"*[nr]ccl*[Kk]ernel* *msccl*[Kk]ernel* *cross_device_reduce* *_shot_all_reduce* *multimem_all_*");
}

void gpus_deinit(struct gpu_list *gpus)
{
	vec_for_each(gpu, &gpus->list) {
		free(gpu->place);
		vec_free(&gpu->pauses);
	}
	vec_free(&gpus->list);
	vec_free(&gpus->by_labels);
}

static bool is_from_several_hosts(const struct profile *profile)
{
	const struct fact *first = profile_find_fact(profile, FACT_HOST);

	vec_for_each(comment, &profile->comments)
		if (profile_fact(profile, *comment)->kind == FACT_HOST &&
		    profile_fact(profile, *comment) != first)
			return true;
	return false;
}

/* Recordings of several hosts that were merged by hand have no label for the host. */
static struct identity identity_of(const struct profile *profile, uint32_t labels, bool is_mixed)
{
	struct identity identity = { label_text(profile, labels, DEVICE_LABEL),
				     .host = label_text(profile, labels, HOST_LABEL) };

	if (text_starts_with(profile_text(profile, identity.name), ORDINAL_PREFIX) ||
	    (is_mixed && !identity.host))
		identity.rank = label_text(profile, labels, RANK_LABEL);
	return identity;
}

static void take_sample(const struct gpu_list *gpus, const struct profile *profile,
			const struct sample *sample, struct candidate *candidate)
{
	int64_t count = sample_value(profile, sample, gpus->count_index);
	int64_t gpu_ns = sample_value(profile, sample, gpus->time_index);
	int64_t idle_ns = sample_value(profile, sample, gpus->idle_index);
	int64_t start_ns = (int64_t)sample->time_ns;
	struct gpu *gpu = &candidate->gpu;

	if (!count && !gpu_ns && !idle_ns)
		return;
	uint32_t rank = label_text(profile, sample->labels, RANK_LABEL);

	candidate->rank = !candidate->is_gpu || candidate->rank == rank ? rank : 0;
	candidate->is_gpu = true;
	gpu->operations = value_sum(gpu->operations, count);
	gpu->gpu_ns = value_sum(gpu->gpu_ns, gpu_ns);
	gpu->host_idle_ns = value_sum(gpu->host_idle_ns, idle_ns);
	candidate->lacks_times |= gpu_ns && !start_ns;
	if (gpu_ns > 0 && start_ns > 0)
		vec_push(&candidate->operations,
			 (struct time_span){ start_ns,
					     .end_ns = start_ns +
						       MIN(gpu_ns, INT64_MAX - start_ns) });
}

/* Leaves each label set's candidate in `by_labels`. */
static void find_candidates(struct gpu_list *gpus, const struct profile *profile,
			    candidate_list *candidates)
{
	SCOPED(pool_deinit) struct pool identities = { 0 };
	bool is_mixed = is_from_several_hosts(profile);

	vec_for_each(sample, &profile->samples) {
		uint32_t *id = vec_slot(&gpus->by_labels, sample->labels);

		if (!*id) {
			struct identity identity = identity_of(profile, sample->labels, is_mixed);

			*id = pool_intern(&identities, &identity, sizeof(identity));
			vec_slot(candidates, *id - 1)->identity = identity;
			vec_slot(candidates, *id - 1)->id = *id;
		}
		take_sample(gpus, profile, sample, vec_slot(candidates, *id - 1));
	}
}

/* Returns false if the profile's times are only those of its windows. */
static bool list_stretches(const struct profile *profile, span_list *stretches)
{
	vec_for_each(span, &profile->spans) {
		if (span->is_whole)
			return false;
		vec_push(stretches, *span);
	}
	spans_join(stretches);
	return true;
}

/*
 * A gap that reaches from one file of a merge into the next is not idle time: it lies after the
 * last operation of one, and before the first of the other.
 */
static void measure_use(const struct profile *profile, struct candidate *candidate)
{
	AUTO_VEC span_list stretches = { 0 };
	span_list *spans = &candidate->operations;
	struct gpu *gpu = &candidate->gpu;
	size_t at = 0;

	candidate->lacks_times |= !list_stretches(profile, &stretches);
	if (candidate->lacks_times || !spans->count)
		return;
	spans_join(spans);
	gpu->has_busy = true;
	vec_for_each(span, spans) {
		gpu->busy_ns += span->end_ns - span->start_ns;
		if (span == spans->items)
			continue;
		struct time_span gap = { span[-1].end_ns, .end_ns = span->start_ns };

		while (at < stretches.count && stretches.items[at].end_ns < gap.end_ns)
			at++;
		if (!stretches.count ||
		    (at < stretches.count && stretches.items[at].start_ns <= gap.start_ns))
			gpu->idle_ns += gap.end_ns - gap.start_ns;
		else
			vec_push(&gpu->pauses, gap);
	}
}

/* Without times, only the recorder can tell. */
static void take_busy_facts(const struct profile *profile, struct gpu *gpu)
{
	int64_t busy_ns = 0, total_ns = 0;

	vec_for_each(comment, &profile->comments) {
		const struct fact *fact = profile_fact(profile, *comment);

		if (fact->kind != FACT_GPU_BUSY || strcmp(fact->name, gpu->name) != 0)
			continue;
		busy_ns = value_sum(busy_ns, fact->count);
		total_ns = value_sum(total_ns, fact->total);
	}
	gpu->has_busy = busy_ns > 0 && busy_ns <= total_ns;
	gpu->busy_ns = gpu->has_busy ? busy_ns : 0;
	gpu->idle_ns = gpu->has_busy ? total_ns - busy_ns : 0;
}

static int compare_candidates(const void *left, const void *right)
{
	const struct gpu *a = &((const struct candidate *)left)->gpu;
	const struct gpu *b = &((const struct candidate *)right)->gpu;

	return strverscmp(a->host, b->host)
		       ?: strverscmp(a->rank, b->rank) ?: strverscmp(a->name, b->name);
}

static void list_gpus(struct gpu_list *gpus, const struct profile *profile,
		      candidate_list *candidates)
{
	SCOPED(intmap_deinit) struct intmap namesakes = { 0 };
	AUTO_FREE uint32_t *numbers = xcalloc(candidates->count + 1, sizeof(*numbers));
	bool has_hosts = false;

	vec_for_each(candidate, candidates) {
		struct identity identity = candidate->identity;

		candidate->gpu.name = identity.name ? profile_text(profile, identity.name) : "gpu";
		candidate->gpu.host = profile_text(profile, identity.host);
		candidate->gpu.rank = profile_text(profile, candidate->rank);
		has_hosts |= identity.host != candidates->items->identity.host;
		if (candidate->is_gpu)
			intmap_put(&namesakes, identity.name,
				   intmap_get(&namesakes, identity.name) + 1);
	}
	vec_sort(candidates, compare_candidates);
	vec_for_each(candidate, candidates) {
		struct gpu *gpu = &candidate->gpu;
		bool is_alone = intmap_get(&namesakes, candidate->identity.name) == 1;
		bool tells_rank = !is_alone && candidate->identity.rank;
		bool tells_host = has_hosts && *gpu->host;

		if (!candidate->is_gpu)
			continue;
		measure_use(profile, candidate);
		vec_free(&candidate->operations);
		if (candidate->lacks_times && is_alone)
			take_busy_facts(profile, gpu);
		gpu->place = device_place(tells_rank ? gpu->rank : "", tells_host ? gpu->host : "");
		vec_push(&gpus->list, *gpu);
		numbers[candidate->id] = gpus->list.count;
	}
	vec_for_each(id, &gpus->by_labels)
		*id = numbers[*id];
}

void gpus_read(struct gpu_list *gpus, const struct profile *profile)
{
	AUTO_VEC candidate_list candidates = { 0 };

	gpus->count_index = profile_find_type(profile, sample_kinds[KIND_GPU].count_type);
	gpus->time_index = profile_find_time(profile, KIND_GPU);
	gpus->idle_index = profile_find_time(profile, KIND_GPU_IDLE);
	if (gpus->time_index < 0)
		return;
	find_candidates(gpus, profile, &candidates);
	list_gpus(gpus, profile, &candidates);
}

static int64_t time_on(const struct gpu_list *gpus, const char *name)
{
	int64_t sum_ns = 0;

	vec_for_each(gpu, &gpus->list)
		sum_ns = value_sum(sum_ns, strcmp(gpu->name, name) != 0 ? 0 : gpu->gpu_ns);
	return sum_ns;
}

static bool is_stale(const struct fact *fact, const struct gpu_list *before,
		     const struct gpu_list *after)
{
	return fact->kind == FACT_GPU_BUSY &&
	       time_on(before, fact->name) != time_on(after, fact->name);
}

void gpus_drop_stale_facts(struct profile *part, const struct profile *whole)
{
	SCOPED(gpus_deinit) struct gpu_list before = { 0 }, after = { 0 };

	if (!profile_find_fact(part, FACT_GPU_BUSY))
		return;
	gpus_read(&before, whole);
	gpus_read(&after, part);
	vec_keep(comment, &part->comments,
		 !is_stale(profile_fact(part, *comment), &before, &after));
}

void gpus_note_stretches(struct profile *profile)
{
	AUTO_VEC span_list stretches = { 0 };

	profile_drop_facts(profile, FACT_GPU_STRETCH);
	if (profile_find_time(profile, KIND_GPU) < 0 || !list_stretches(profile, &stretches) ||
	    stretches.count < 2)
		return;
	vec_for_each(stretch, &stretches)
		profile_add_fact(profile, FACT_GPU_STRETCH, .span = *stretch);
}

void gpus_restore_stretches(struct profile *profile)
{
	vec_for_each(comment, &profile->comments)
		if (profile_fact(profile, *comment)->kind == FACT_GPU_STRETCH)
			vec_push(&profile->spans, profile_fact(profile, *comment)->span);
}
