#include "record/recording.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/file.h"

void recording_deinit(struct recording *recording)
{
	profile_free(TAKE(recording->profile));
	binaries_deinit(&recording->binaries);
	object_notes_deinit(&recording->notes);
}

/* Only the first CPU's entry is read: on a large host, the whole file is slow to make. */
static char *cpu_model(void)
{
	AUTO_CLOSE int fd = open("/proc/cpuinfo", O_RDONLY | O_CLOEXEC);
	char text[1024] = "";
	const char *field =
		read(fd, text, sizeof(text) - 1) > 0 ? strstr(text, "model name") : NULL;

	if (!field)
		return xstrdup("unknown model");
	field += strlen("model name");
	field += strspn(field, "\t :");
	return xstrndup(field, strcspn(field, "\n"));
}

static void add_device_comment(struct profile *profile)
{
	AUTO_FREE char *model = cpu_model();
	int64_t samples = 0, time_ns = 0;

	vec_for_each(sample, &profile->samples) {
		samples += profile_values(profile, sample)[samples_index(0)];
		time_ns += profile_values(profile, sample)[weight_index(0)];
	}
	profile_add_comment(profile, "%sDevice 1 of 1: cpu (%s): %" PRId64 " samples, %.3f s",
			    samples ? "" : "# ", model, samples, (double)time_ns / 1e9);
}

void recording_add_comments(struct recording *recording)
{
	const struct recording_stats *stats = &recording->stats;
	struct profile *profile = recording->profile;
	struct utsname host = { 0 };

	add_device_comment(profile);
	uname(&host);
	profile_add_comment(profile, "# Host: %s", host.nodename);
	profile_add_comment(profile, "# Kernel: %s %s", host.release, host.machine);
	profile_add_comment(profile, VERSION_COMMENT CTPROF_VERSION);
	if (stats->losses.ring_full)
		profile_add_comment(profile, "Lost samples (" LOSS_RING_FULL "): %" PRIu64,
				    stats->losses.ring_full);
	else
		profile_add_comment(profile, "# Lost samples: 0");
	if (stats->losses.unfollowed_tasks)
		profile_add_comment(profile, "Tasks not followed (too many at once): %" PRIu64,
				    stats->losses.unfollowed_tasks);
	if (!stats_incomplete(stats))
		profile_add_comment(profile, "# Incomplete samples: 0");
	for (enum stack_end end = STACK_WHOLE + 1; end < STACK_END_COUNT; end++)
		if (stats->stacks[end])
			profile_add_comment(profile, "Incomplete samples (%s): %" PRIu64,
					    stack_end_reason(end), stats->stacks[end]);
}
