/* `ctprof monitor`: a live table of what this host, or each of many, is busy with. */
#include "cli/monitor_local.h"
#include "cli/remote_agents.h"
#include "os/signals.h"
#include "term/monitor_screen.h"

#define DEFAULT_HZ 99
#define MAX_ANSWER_SIZE ((size_t)32 << 20)

static const char help[] =
	"Shows what this host, or each of many, is busy with, round after round.\n"
	"\n"
	"Usage: sudo ctprof monitor [OPTION...]\n"
	"       ctprof monitor --hosts ADDR,... [OPTION...]\n"
	"\n"
	"It redraws on a terminal, and appends elsewhere. Ctrl-C ends it.\n"
	"\n"
	"Options:\n"
	"      --level 1|2        1: the CPU and each device; 2: also processes and functions (1)\n"
	"  -d, --duration TIME    the length of a round, such as 2, 2s or 500ms (1s)\n"
	"  -F, --frequency HZ     samples a second on each CPU (99)\n"
	"      --count N          end after this many rounds\n"
	"      --timestamp        begin each round with the time of its end\n"
	"  -h, --help\n"
	"\n"
	"On this host:\n"
	"      --cgroup PATH      only this cgroup, and those below it\n"
	"      --drivers FILE     more accelerator drivers\n"
	"\n"
	"For hosts that run an agent:\n" HOSTS_HELP ACCESS_HELP "\n"
	"Examples:\n"
	"  sudo ctprof monitor --level 2\n"
	"  ctprof monitor --hosts @workers.txt --token-file token --timestamp >> monitor.log\n";

enum {
	OPTION_LEVEL = OPTION_AFTER_AGENTS,
	OPTION_COUNT,
	OPTION_TIMESTAMP,
	OPTION_CGROUP,
	OPTION_DRIVERS,
};

static const struct option long_options[] = {
	AGENTS_OPTIONS,
	{ "level", required_argument, NULL, OPTION_LEVEL },
	{ "count", required_argument, NULL, OPTION_COUNT },
	{ "timestamp", no_argument, NULL, OPTION_TIMESTAMP },
	{ "cgroup", required_argument, NULL, OPTION_CGROUP },
	{ "drivers", required_argument, NULL, OPTION_DRIVERS },
	{ "help", no_argument, NULL, 'h' },
	{ 0 },
};

struct monitor {
	struct agents agents;
	uint32_t level, count; /* a count of 0 has no end */
	bool shows_time;
	const char *cgroup, *drivers_file;

	int stop_fd;
	struct screen screen;
	int failure; /* that ended the rounds, as a negative errno */
	struct error error;
};

static void monitor_deinit(struct monitor *monitor)
{
	screen_close(&monitor->screen);
	close_fd_at(&monitor->stop_fd);
	agents_deinit(&monitor->agents);
}

static int take_option(struct monitor *monitor, int option, struct error *err)
{
	switch (option) {
	case OPTION_LEVEL:
		return take_count("--level", 2, &monitor->level, err);
	case OPTION_COUNT:
		return take_count("--count", UINT32_MAX, &monitor->count, err);
	case OPTION_TIMESTAMP:
		monitor->shows_time = true;
		return 0;
	case OPTION_CGROUP:
		monitor->cgroup = optarg;
		return 0;
	case OPTION_DRIVERS:
		monitor->drivers_file = optarg;
		return 0;
	default:
		return agents_take_option(&monitor->agents, option, err);
	}
}

static int check_options(const struct monitor *monitor, struct error *err)
{
	const struct agents *agents = &monitor->agents;

	if (agents->lists.count && (monitor->cgroup || monitor->drivers_file))
		return error_set(
			err, -EINVAL,
			"--cgroup and --drivers are for this host. With --hosts, give them "
			"to the agents");
	if (!agents->lists.count &&
	    (agents->token_file || agents->request.ca_file || agents->is_insecure))
		return error_set(err, -EINVAL,
				 "--token-file, --ca-file and --insecure need --hosts");
	return 0;
}

/* Returns whether another round is wanted. */
static bool show_round(struct monitor *monitor, const struct host_status *hosts, size_t count,
		       uint64_t duration_ns, time_t end)
{
	struct monitor_round round = { hosts, count, duration_ns, monitor->shows_time ? end : 0 };
	bool is_last = monitor->screen.rounds + 1 == monitor->count;
	int rc = screen_show(&monitor->screen, &round, is_last);

	/* A reader that has seen enough, such as `head`, is no failure. */
	if (rc < 0 && rc != -EPIPE && rc != -ECANCELED)
		monitor->failure =
			error_set(&monitor->error, rc, "cannot write to stdout: %s", strerror(-rc));
	return !rc && !is_last;
}

/* Unlike hosts that are down, these will not come up: the token or the address is wrong. */
static bool have_all_refused(const struct host_status *hosts, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (hosts[i].has_been_up || hosts[i].state != HOST_REFUSED)
			return false;
	return true;
}

/* Returns the exit status. */
static int name_silent_hosts(const struct host_status *hosts, size_t count)
{
	int status = EXIT_OK;

	for (size_t i = 0; i < count; i++) {
		if (hosts[i].has_been_up)
			continue;
		say("ctprof: %s gave no profile: %s", hosts[i].name, hosts[i].error.text);
		status = EXIT_FAILED;
	}
	return status;
}

static int monitor_hosts(struct monitor *monitor)
{
	const struct agents *agents = &monitor->agents;
	size_t count = agents->hosts.list.count;
	AUTO(watch_free) struct watch *watch = NULL;
	const struct host_status *hosts;
	struct error err;

	monitor->agents.request.parameters = monitor->level == 2 ? NULL : "&names=0";
	if (watch_new(&agents->hosts, &agents->request, monitor->level == 2, &watch, &err) < 0)
		return fail(&err);
	screen_open(&monitor->screen, monitor->stop_fd);
	do
		hosts = watch_round(watch, monitor->stop_fd);
	while (hosts && !have_all_refused(hosts, count) &&
	       show_round(monitor, hosts, count, agents->request.duration_ns, time(NULL)));
	bool is_counted_out = monitor->count && monitor->screen.rounds == monitor->count;

	screen_close(&monitor->screen);
	if (monitor->failure)
		return fail(&monitor->error);
	if (hosts && (is_counted_out || have_all_refused(hosts, count)))
		return name_silent_hosts(hosts, count);
	return EXIT_OK;
}

static void open_screen(void *context)
{
	struct monitor *monitor = context;

	screen_open(&monitor->screen, monitor->stop_fd);
}

static bool show_own_round(void *context, const struct host_status *host,
			   const struct profile *window)
{
	return show_round(context, host, 1, window->duration_ns,
			  (window->time_ns + window->duration_ns) / (int64_t)NS_PER_S);
}

static int monitor_this_host(struct monitor *monitor)
{
	struct local_watch watch = {
		.cgroup = monitor->cgroup,
		.drivers_file = monitor->drivers_file,
		.hz = monitor->agents.request.hz,
		.duration_ns = monitor->agents.request.duration_ns,
		.wants_hot_spots = monitor->level == 2,
		.stop_fd = monitor->stop_fd,
		.begin = open_screen,
		.take_round = show_own_round,
		.context = monitor,
	};
	struct error err;

	if (monitor_local_run(&watch, &err) < 0)
		return fail(&err);
	screen_close(&monitor->screen);
	return monitor->failure ? fail(&monitor->error) : EXIT_OK;
}

static int run_monitor(int argc, char **argv)
{
	SCOPED(monitor_deinit)
	struct monitor monitor = { .agents = agents_new(DEFAULT_HZ, MAX_ANSWER_SIZE),
				   .level = 1,
				   .stop_fd = -1 };
	struct error err;
	int option;

	while ((option = next_option(argc, argv, ":h" AGENTS_LETTERS, long_options, &err)) >= 0) {
		if (option == 'h')
			return print_help(&monitor_command);
		if (take_option(&monitor, option, &err) < 0)
			return fail_usage(&monitor_command, &err);
	}
	if (agents_refuse_operands(argc, argv, &err) < 0 || check_options(&monitor, &err) < 0)
		return fail_usage(&monitor_command, &err);
	bool is_remote = monitor.agents.lists.count;
	int status = is_remote ? agents_open(&monitor.agents, &monitor_command) : EXIT_OK;

	if (status != EXIT_OK)
		return status;
	monitor.stop_fd = signals_catch(&err);
	if (monitor.stop_fd < 0)
		return fail(&err);
	return is_remote ? monitor_hosts(&monitor) : monitor_this_host(&monitor);
}

const struct command monitor_command = {
	.name = "monitor",
	.summary = "show live what this host, or each of many, is busy with",
	.help = help,
	.run = run_monitor,
};
