#include "record/recording.h"

#include <inttypes.h>
#include <sys/utsname.h>

#include "analysis/comments.h"

void recording_deinit(struct recording *recording)
{
	profile_free(TAKE(recording->profile));
	binaries_deinit(&recording->binaries);
	object_notes_deinit(&recording->notes);
	text_list_deinit(&recording->runtime_problems);
}

void stats_add(struct recording_stats *sum, const struct recording_stats *more)
{
	sum->samples += more->samples;
	sum->first_kind_samples += more->first_kind_samples;
	sum->unwound_in_user_space += more->unwound_in_user_space;
	for (enum stack_end end = 0; end < STACK_END_COUNT; end++)
		sum->stacks[end] += more->stacks[end];
	for (enum loss loss = 0; loss < LOSS_COUNT; loss++)
		sum->losses.samples[loss] += more->losses.samples[loss];
}

uint64_t recording_unsampled_ns(const struct recording *recording)
{
	uint64_t used_ns = recording->stats.losses.used_cpu_ns,
		 period_ns = recording->profile->period;
	uint64_t sampled_ns = profile_total(recording->profile, weight_index(0));
	uint64_t unsampled_ns = used_ns > sampled_ns ? used_ns - sampled_ns : 0;

	return unsampled_ns > used_ns / 20 && unsampled_ns > 4 * period_ns ? unsampled_ns : 0;
}

const char *loss_reason(enum loss loss)
{
	static const char *const reasons[LOSS_COUNT] = {
		[LOSS_RING_FULL] = "buffer full",
		[LOSS_WAIT_MISSED] = "wait not followed",
		[LOSS_THROTTLED] = "throttled",
		[LOSS_BPF_BUSY] = "BPF busy",
	};

	return reasons[loss];
}

void recording_add_comments(struct recording *recording)
{
	struct profile *profile = recording->profile;
	struct utsname host = { 0 };

	uname(&host);
	profile_add_comment(profile, "# Host: %s", host.nodename);
	profile_add_comment(profile, "# Kernel: %s %s", host.release, host.machine);
	profile_add_comment(profile, VERSION_COMMENT CTPROF_VERSION);
	if (recording->sampler.kind == SAMPLER_PERF)
		profile_add_comment(
			profile, "# Sampler: perf%s%s%s",
			recording->sampler.omits_kernel ? ", in user mode only" : "",
			recording->sampler.is_per_thread ? ", short tasks undercounted" : "",
			recording->sampler.estimates_events ? ", events unreliable for short tasks"
							    : "");
	uint64_t used_ns = recording->stats.losses.used_cpu_ns;
	uint64_t unsampled_ns = recording_unsampled_ns(recording);

	if (unsampled_ns)
		comments_add_unsampled(
			profile, (struct unsampled){ (int64_t)unsampled_ns, (int64_t)used_ns });
	if (recording->sampler.may_lack_losses)
		profile_add_comment(profile,
				    "Further samples may be lost, and could not be counted");
	recording_add_counts(recording);
	vec_for_each(problem, &recording->runtime_problems)
		profile_add_comment(profile, "# %s", *problem);
}

void recording_add_counts(struct recording *recording)
{
	const struct recording_stats *stats = &recording->stats;
	struct profile *profile = recording->profile;
	for (enum loss loss = 0; loss < LOSS_COUNT; loss++)
		if (stats->losses.samples[loss])
			profile_add_comment(profile, "Lost samples (%s): %" PRIu64,
					    loss_reason(loss), stats->losses.samples[loss]);
	if (!stats_lost(stats))
		profile_add_comment(profile, "# Lost samples: 0");
	if (stats->losses.unfollowed_tasks)
		profile_add_comment(profile, "Tasks not followed%s: %" PRIu64,
				    recording->sampler.kind == SAMPLER_PERF ? ""
									    : " (too many at once)",
				    stats->losses.unfollowed_tasks);
	if (!stats_incomplete(stats))
		profile_add_comment(profile, "# Incomplete samples: 0");
	for (enum stack_end end = STACK_WHOLE + 1; end < STACK_END_COUNT; end++)
		if (stats->stacks[end])
			profile_add_comment(profile, "Incomplete samples (%s): %" PRIu64,
					    stack_end_reason(end), stats->stacks[end]);
}
