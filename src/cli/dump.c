/* `ctprof dump`: the stack of every thread, now. */
#include "record/dump.h"

#include <errno.h>
#include <unistd.h>

#include "cli/option/options.h"
#include "os/procfs.h"
#include "record/own_hooks.h"
#include "record/targets.h"
#include "symbol/symbolize.h"
#include "term/dump.h"
#include "term/summary.h"

static int check_options(struct options *options, struct error *err)
{
	if (!options->target)
		return error_set(err, -EINVAL, "say what to dump: -p PID, -t TID or --cgroup PATH");
	if (options->session.sampler.no_children && options->cgroup)
		return error_set(err, -EINVAL,
				 "--no-children is for -p or -t, and not for --cgroup");
	dump_configure(&options->session);
	return 0;
}

static int record(struct options *options, struct recording *recording, struct error *err)
{
	SCOPED(targets_deinit) struct targets targets = { 0 };
	AUTO(session_free) struct session *session = NULL;
	int rc = procfs_check(err);

	rc = rc ?: targets_find(&options->tasks, options->cgroup, &targets, &options->session, err);
	rc = rc ?: symbols_open(&options->symbols, true, err);
	rc = rc ?: session_open(&options->session, &session, err);
	if (rc)
		return rc;
	vec_for_each(notice, &session->sampler->notices)
		say("%s", *notice);
	dump_record(session, recording);
	return 0;
}

static int run(struct options *options, struct error *err)
{
	SCOPED(recording_deinit) struct recording recording = { 0 };
	SCOPED(thread_dump_deinit) struct thread_dump dump = { 0 };
	int rc = record(options, &recording, err);

	if (rc < 0)
		return rc;
	symbols_complete(&options->symbols, &recording.binaries, recording.profile);
	symbolize_objects(recording.profile, &recording.binaries, &recording.notes);
	thread_dump_build(recording.profile, getpid(), OWN_HOOKS_ROOT, &dump);
	if (!dump.threads.count)
		return error_set(err, -ESRCH, "the target has no threads");
	if (options->as_json)
		thread_dump_write_json(&dump, stdout);
	else
		print_thread_dump(&dump, options->session.shows_interpreter_frames);
	rc = flush_stdout(err);
	summary_print_problems(&recording);
	return rc;
}

const struct command dump_command = {
	.name = "dump",
	.bit = DUMP,
	.summary = "show where each thread of a job is now",
	.description =
		"Prints the stack of every thread, running or blocked, with equal stacks folded.\n"
		"It stops no thread.\n",
	.usage = "sudo ctprof dump TARGET [OPTION...]\n",
	.examples = "sudo ctprof dump -p torchrun\n"
		    "sudo ctprof dump --cgroup system.slice/billing.service --json\n",
	.check = check_options,
	.run = run,
};
