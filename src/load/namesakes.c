#include "load/namesakes.h"

#include <ctype.h>
#include <sys/param.h>

#include "analysis/gpu/gpus.h"
#include "base/file.h"
#include "base/hash.h"
#include "profile/metadata.h"
#include "profile/sample_kind.h"

struct survey {
	struct intmap numbers;
	VEC(struct gpu_claim) claims;
	uint64_t owner; /* the lowest pid that launched anything */
};

void namesakes_deinit(struct namesakes *namesakes)
{
	vec_free(&namesakes->claims);
	text_list_deinit(&namesakes->ranks);
}

static void note_use(struct survey *survey, const char *host, const char *device, int64_t start_ns)
{
	uint64_t name = hash_u64(hash_text(host)) ^ hash_text(device);
	size_t index = intmap_number(&survey->numbers, name) - 1;

	if (index == survey->claims.count)
		vec_push(&survey->claims,
			 (struct gpu_claim){ name, .start_ns = start_ns, .end_ns = start_ns });
	struct gpu_claim *claim = vec_slot(&survey->claims, index);

	claim->start_ns = MIN(claim->start_ns, start_ns);
	claim->end_ns = MAX(claim->end_ns, start_ns);
}

static void survey_samples(struct survey *survey, const struct profile *profile)
{
	int index = profile_find_time(profile, KIND_GPU);
	AUTO_FREE struct task *tasks = index < 0 ? NULL : profile_tasks(profile);

	for (size_t i = 0; tasks && i < profile->samples.count; i++) {
		const struct sample *sample = &profile->samples.items[i];
		const struct task *task = &tasks[sample->labels];

		if (task->rank || !sample_value(profile, sample, index))
			continue;
		note_use(survey, profile_text(profile, task->host),
			 profile_text(profile, task->device), (int64_t)sample->time_ns);
		if (task->pid != NO_ID)
			survey->owner = MIN(survey->owner, (uint64_t)task->pid);
	}
}

/* On the way to another trace, operations stay slices. */
static void survey_slices(struct survey *survey, const struct slices *slices)
{
	vec_for_each(slice, &slices->list) {
		const struct track *process = slices_process(slices, slice);

		if (slice->role == SLICE_OPERATION && !process->rank)
			note_use(survey, slices_text(slices, process->host),
				 slices_text(slices, process->device), slice->start_ns);
		else if (slice->role == SLICE_LAUNCH)
			survey->owner = MIN(survey->owner, (uint64_t)process->own_id);
	}
}

/* Containers have the same pids, but one process is not traced twice at a time. */
static bool is_used_meanwhile(const struct namesakes *namesakes, size_t job,
			      const struct survey *survey)
{
	vec_for_each(theirs, &namesakes->claims)
		vec_for_each(ours, &survey->claims)
			if (theirs->job == job && theirs->name == ours->name && ours->start_ns &&
			    ours->start_ns <= theirs->end_ns && theirs->start_ns <= ours->end_ns)
				return true;
	return false;
}

static size_t find_job(const struct namesakes *namesakes, const struct survey *survey,
		       bool may_overlap)
{
	size_t next = 0;

	vec_for_each(claim, &namesakes->claims) {
		if (claim->job < next)
			continue;
		next++;
		if (claim->owner == survey->owner &&
		    (may_overlap || !is_used_meanwhile(namesakes, claim->job, survey)))
			return claim->job;
	}
	return next;
}

/* A name such as 0.json must not pass for a real rank. */
static char *rank_for(const struct namesakes *namesakes, const char *path)
{
	const char *name = path_base(path);

	vec_for_each(rank, &namesakes->ranks)
		if (!strcmp(path_base(*rank), path_base(path)))
			name = path;
	return xasprintf("%s%s", isdigit((unsigned char)*name) ? "./" : "", name);
}

const char *namesakes_add(struct namesakes *namesakes, const struct profile *profile,
			  const char *path, bool is_part)
{
	const struct fact *machine = profile_find_fact(profile, FACT_HOST);
	struct survey survey = { .owner = UINT64_MAX };

	survey_samples(&survey, profile);
	if (!survey.claims.count)
		survey_slices(&survey, &profile->slices);
	intmap_deinit(&survey.numbers);
	if (!survey.claims.count)
		return NULL;
	survey.owner = machine ? hash_text(machine->name) : survey.owner;
	size_t job = find_job(namesakes, &survey, is_part || machine);

	if (job == namesakes->ranks.count) {
		char *rank = rank_for(namesakes, path);

		vec_push(&namesakes->ranks, rank);
	}
	vec_for_each(ours, &survey.claims) {
		vec_for_each(theirs, &namesakes->claims)
			namesakes->have_met |= theirs->name == ours->name && theirs->job != job;
		ours->owner = survey.owner;
		ours->job = job;
		vec_push(&namesakes->claims, *ours);
	}
	vec_free(&survey.claims);
	return namesakes->ranks.items[job];
}

void profile_fill_in_rank(struct profile *profile, const char *rank)
{
	struct slices *slices = &profile->slices;

	profile_fill_in_label(profile, RANK_LABEL, rank);
	vec_for_each(track, &slices->tracks) {
		if (track->process || track->rank)
			continue;
		track->rank = slices_string(slices, rank);
		slices_note_origin(slices, track);
	}
}
