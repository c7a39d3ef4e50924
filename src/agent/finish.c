#include "agent/finish.h"

#include "base/clock.h"
#include "profile/gpu_names.h"
#include "profile/metadata.h"
#include "profile/task.h"
#include "symbol/mangled.h"

bool agent_label_is_reserved(const char *key)
{
	static const char *const ours[] = { "pid",    "tid",	   "comm", "thread",
					    "device", "cgroup",	   "pod",  "container",
					    "rank",   "timestamp", "cpu",  "device_evidence" };

	for (size_t i = 0; i < ARRAY_SIZE(ours); i++)
		if (!strcmp(key, ours[i]))
			return true;
	return false;
}

/* Nobody reads an agent's terminal, so the profile says why frames were not symbolized. */
static void note_problems(const struct closed_window *window)
{
	vec_for_each(job, &window->jobs)
		if (job->problem)
			profile_add_comment(window->profile, "# Names of %s: %s", job->object->path,
					    job->problem);
	if (window->kernel_symbols_hidden)
		profile_add_comment(window->profile,
				    "# Names of the kernel: /proc/kallsyms hides its addresses");
}

struct profile *finish_window(struct agent_state *state, struct closed_window *window,
			      bool symbolizes, uint64_t timeout_ns, idle_workers *idle)
{
	struct profile *profile = window->profile;

	if (symbolizes)
		symbolize(profile, window->jobs.items, window->jobs.count,
			  &(struct symbolize_options){ state->names, clock_now_ns() + timeout_ns,
						       idle });
	symbolize_mangled(profile, GPU_MAPPING);
	note_problems(window);
	profile_set_label(profile, HOST_LABEL, state->host);
	vec_for_each(label, &state->options->labels)
		if (strcmp(label->key, HOST_LABEL) != 0)
			profile_set_label(profile, label->key, label->value);
	window->profile = NULL;
	closed_window_free(window);
	return profile;
}
