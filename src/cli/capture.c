/* `ctprof capture`: profiles many hosts at the same moment, through their agents. */
#include "cli/remote_agents.h"
#include "fleet/gather.h"
#include "fleet/run_folder.h"
#include "os/output.h"
#include "os/signals.h"
#include "profile/metadata.h"
#include "term/amount.h"
#include "web/pprof/tool.h"

#define MAX_ANSWER_SIZE ((size_t)256 << 20)
#define MAX_ATTEMPTS 1000
#define DEFAULT_HZ 999

/* Of each attempt. The summary names every host that stays missing. */
#define MAX_RETRIES_TOLD 10

static const char help[] =
	"Profiles hosts that run `ctprof agent --listen`, all at the same moment.\n"
	"\n"
	"Usage: ctprof capture --hosts ADDR,... --logdir DIR [OPTION...] [FILTER...]\n"
	"\n"
	"It writes a profile and a trace for each host, a profile for each accelerator, and\n"
	"merged.pb.gz to DIR/plugins/profile/RUN/. If a host is missing or was cut short, it keeps\n"
	"the rest and exits 1.\n"
	"\n"
	"Options:\n" HOSTS_HELP "      --logdir DIR       where to write; it is made if need be\n"
	"  -d, --duration TIME    how long to sample, such as 2, 2s or 500ms (1s)\n"
	"  -F, --frequency HZ     samples a second on each CPU (999)\n"
	"      --attempts N       how often to ask a host that is unavailable or has no samples (3)\n" ACCESS_HELP
	"  -h, --help\n"
	"\n" SAMPLE_FILTERS_HELP "\n"
	"Examples:\n"
	"  ctprof capture --hosts 127.0.0.1:7070 --logdir logs --token-file token\n"
	"  ctprof capture --hosts @workers.txt --logdir logs -d 5s --comm trainer --token-file token\n";

enum {
	OPTION_LOGDIR = OPTION_AFTER_AGENTS,
	OPTION_ATTEMPTS,
};

static const struct option long_options[] = {
	AGENTS_OPTIONS,
	{ "logdir", required_argument, NULL, OPTION_LOGDIR },
	{ "attempts", required_argument, NULL, OPTION_ATTEMPTS },
	SAMPLE_FILTER_OPTIONS,
	{ "help", no_argument, NULL, 'h' },
	{ 0 },
};

struct capture {
	struct agents agents;
	const char *logdir;
	uint32_t attempts;
	struct load_options filters; /* only checked here: the agents apply them */
	char *parameters;
	struct run_folder run;
	_Atomic size_t short_hosts;
	vec_u32 retries_told; /* by the attempts left */
};

static void capture_deinit(struct capture *capture)
{
	run_folder_deinit(&capture->run);
	agents_deinit(&capture->agents);
	load_options_deinit(&capture->filters);
	free(capture->parameters);
	vec_free(&capture->retries_told);
}

static int take_filter(struct capture *capture, int option, struct error *err)
{
	const struct option *known = long_options;
	int rc = load_take_option(&capture->filters, option, err);

	while (known->val != option)
		known++;
	/* --idle has nothing to keep: agents never sample the idle task. */
	if (rc < 0 || !known->has_arg)
		return rc;
	AUTO_FREE char *earlier = capture->parameters, *value = http_url_escape(optarg);

	capture->parameters = xasprintf("%s&%s=%s", earlier, known->name, value);
	return 0;
}

static int take_option(struct capture *capture, int option, struct error *err)
{
	if (option == OPTION_LOGDIR) {
		capture->logdir = optarg;
		return 0;
	}
	if (option == OPTION_ATTEMPTS)
		return take_count("--attempts", MAX_ATTEMPTS, &capture->attempts, err);
	if (option >= OPTION_FROM && option < OPTION_AFTER_LOAD)
		return take_filter(capture, option, err);
	return agents_take_option(&capture->agents, option, err);
}

static int check_options(const struct capture *capture, struct error *err)
{
	const struct time_range *range = &capture->filters.filter.range;
	uint64_t duration_ns = capture->agents.request.duration_ns;

	if (!capture->logdir || !*capture->logdir)
		return error_set(err, -EINVAL, "say where to write, with --logdir DIR");
	if (range->has_start && (uint64_t)range->start_ns >= duration_ns)
		return error_set(err, -EINVAL, "--start is not within the --duration of %g s",
				 (double)duration_ns / 1e9);
	return 0;
}

static void note_shortfalls(struct capture *capture, const struct host *host,
			    const struct profile *profile)
{
	const struct time_range *range = &capture->filters.filter.range;
	int64_t end_ns = (int64_t)capture->agents.request.duration_ns;
	int64_t asked_ns = (range->has_end && range->end_ns < end_ns ? range->end_ns : end_ns) -
			   range->start_ns;
	int64_t lost = profile_lost_samples(profile);

	if (profile->duration_ns > 0 && profile->duration_ns < asked_ns - asked_ns / 100) {
		capture->short_hosts++;
		say("%s: its profile covers only %s of %s. Its agent ended, or was short of memory.",
		    host->name, amount_of(profile->duration_ns, "nanoseconds").text,
		    amount_of(asked_ns, "nanoseconds").text);
	}
	if (lost > 0)
		say("%s: its agent lost %s sample%s. Try a lower -F.", host->name,
		    amount_of(lost, "").text, text_plural(lost));
}

static int take_profile(void *context, const struct host *host, struct profile *profile,
			struct error *err)
{
	struct capture *capture = context;

	note_shortfalls(capture, host, profile);
	return run_folder_add(&capture->run, host, profile, err);
}

static void tell_retry(void *context, const struct gather_retry *retry)
{
	struct capture *capture = context;
	uint32_t told = (*vec_slot(&capture->retries_told, retry->attempts_left))++;

	if (told < MAX_RETRIES_TOLD)
		say("%s: %s. Trying again in %g s; %u attempt%s and %zu host%s remain.",
		    retry->host->name, retry->reason, (double)retry->pause_ns / 1e9,
		    retry->attempts_left, text_plural(retry->attempts_left), retry->hosts_left,
		    text_plural((int64_t)retry->hosts_left));
	else if (told == MAX_RETRIES_TOLD)
		say("More hosts are being tried again.");
}

/* Where windows hardly overlap, the merged profile is not of one moment. */
static void say_if_apart(const struct run_folder *run, uint64_t duration_ns)
{
	int64_t gap_ns = run->latest.time_ns - run->earliest.time_ns;

	if ((uint64_t)gap_ns > duration_ns / 2)
		say("The profile of %s starts %s after that of %s: it was asked again, it was slow, "
		    "or their clocks differ.",
		    run->latest.host->name, amount_of(gap_ns, "nanoseconds").text,
		    run->earliest.host->name);
}

static void say_written(const struct run_folder *run)
{
	AUTO_FREE char *merged = xasprintf("%s/" RUN_MERGED_NAME ".pb.gz", run->path);
	AUTO_FREE char *word = text_for_shell(merged);

	if (run->untimed_hosts)
		say("No trace for %zu host%s, whose samples have no times.", run->untimed_hosts,
		    text_plural((int64_t)run->untimed_hosts));
	if (run->has_dropped_times)
		say("With over %s samples, only the hosts' own files keep their times.",
		    amount_of(RUN_MAX_TIMED_SAMPLES, "").text);
	say("Wrote %s sample%s from %zu of %zu host%s to %s. Open them with:",
	    amount_of(run->samples, "").text, text_plural(run->samples), run->host_count,
	    run->hosts->list.count, text_plural((int64_t)run->hosts->list.count), run->path);
	say("  ctprof view %s", word);
	pprof_print_command(merged, NULL);
}

static void say_missing(const struct host *host, const struct gather_result *result)
{
	const char *reason = result->error.text;

	if (result->end == GATHER_STOPPED)
		say("ctprof: %s is missing: interrupted%s%s", host->name, *reason ? " after " : "",
		    reason);
	else if (result->end == GATHER_FAILED)
		say("ctprof: %s is missing: %s", host->name, reason);
	else
		say("ctprof: %s is missing after %u attempt%s: %s", host->name, result->attempts,
		    text_plural(result->attempts), reason);
}

/* Returns whether any host is missing. */
static bool say_all_missing(const struct capture *capture, const struct gather_result *results)
{
	const struct hosts *hosts = &capture->agents.hosts;
	size_t ends[GATHER_FAILED + 1] = { 0 };

	for (size_t i = 0; i < hosts->list.count; i++) {
		ends[results[i].end]++;
		if (results[i].end != GATHER_TAKEN)
			say_missing(&hosts->list.items[i], &results[i]);
	}
	if (ends[GATHER_EMPTY])
		say("A host has no samples while nothing %sruns there. Try more --attempts, or a "
		    "longer --duration.",
		    filter_is_empty(&capture->filters.filter) ? "" : "that passes the filters ");
	if (ends[GATHER_UNAVAILABLE])
		say("Check that `ctprof agent --listen` runs on each host, or try more --attempts.");
	if (!ends[GATHER_TAKEN])
		say("No profile was captured.");
	return ends[GATHER_TAKEN] < hosts->list.count;
}

static int capture_hosts(struct capture *capture)
{
	const struct hosts *hosts = &capture->agents.hosts;
	AUTO_FREE struct gather_result *results = xcalloc(hosts->list.count, sizeof(*results));
	struct error err;
	AUTO_CLOSE int stop_fd = signals_catch(&err);

	if (stop_fd < 0)
		return fail(&err);
	/* Whoever may not ask the agents may not read their answers. */
	if (capture->agents.token_file)
		output_inherit(capture->agents.token_file);
	if (run_folder_open(&capture->run, capture->logdir, hosts, &err) < 0) {
		error_format(&err, "%s. Name another folder with --logdir", err.text);
		return fail(&err);
	}
	struct gather_options options = {
		.hosts = hosts,
		.request = capture->agents.request,
		.attempts = capture->attempts,
		.folder = capture->run.path,
		.stop_fd = stop_fd,
		.take = take_profile,
		.tell_retry = tell_retry,
		.context = capture,
	};

	options.request.parameters = capture->parameters;
	say("Sampling %zu host%s for %g s at %u Hz.", hosts->list.count,
	    text_plural((int64_t)hosts->list.count), (double)options.request.duration_ns / 1e9,
	    options.request.hz);
	if (gather(&options, results, &err) < 0)
		return fail(&err);
	int rc = run_folder_finish(&capture->run, &err);
	bool lacks_hosts = say_all_missing(capture, results);

	if (rc < 0) {
		error_format(&err, "%s. The hosts' own files are in %s", err.text,
			     capture->run.path);
		return fail(&err);
	}
	say_if_apart(&capture->run, options.request.duration_ns);
	if (capture->run.host_count)
		say_written(&capture->run);
	if (capture->short_hosts)
		say("ctprof: the capture was cut short on %zu host%s", (size_t)capture->short_hosts,
		    text_plural((int64_t)capture->short_hosts));
	return lacks_hosts || capture->short_hosts ? EXIT_FAILED : EXIT_OK;
}

static int run_capture(int argc, char **argv)
{
	SCOPED(capture_deinit)
	struct capture capture = { .agents = agents_new(DEFAULT_HZ, MAX_ANSWER_SIZE),
				   .attempts = 3,
				   .parameters = xstrdup("&timeline=1") };
	struct error err;
	int option;

	while ((option = next_option(argc, argv, ":h" AGENTS_LETTERS, long_options, &err)) >= 0) {
		if (option == 'h')
			return print_help(&capture_command);
		if (take_option(&capture, option, &err) < 0)
			return fail_usage(&capture_command, &err);
	}
	if (agents_refuse_operands(argc, argv, &err) < 0 || check_options(&capture, &err) < 0)
		return fail_usage(&capture_command, &err);
	return agents_open(&capture.agents, &capture_command) ?: capture_hosts(&capture);
}

const struct command capture_command = {
	.name = "capture",
	.summary = "profile many hosts at the same moment, through their agents",
	.help = help,
	.run = run_capture,
};
