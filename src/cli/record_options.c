#include "cli/record_options.h"

#include <errno.h>

#include "base/parse.h"
#include "cli/command.h"
#include "device/drivers.h"
#include "os/output.h"

#define SPACE " \t\r\n"

#define MAX_HZ 100000
#define MAX_ATTEMPTS 1000000
#define MIN_STACK_COPY 1024
#define MIN_BUFFER_SIZE 4096
#define MAX_BUFFER_SIZE (1u << 30)

const char record_help[] =
	"Samples kernel and user stacks, and writes them, with names and lines, as a pprof file.\n"
	"\n"
	"Usage: sudo ctprof record TARGET [OPTION...]\n"
	"\n"
	"Without sudo it samples your own processes, with the limits that `ctprof doctor` tells.\n"
	"\n"
	"Target:\n"
	"  -p, --pid PID,...      running processes, by id or name, and their descendants\n"
	"  -t, --tid TID,...      running threads, and what they start\n"
	"  -a, --all              every task in this pid namespace and those below it\n"
	"      --cgroup PATH      a cgroup (v2) and those below it\n"
	"  -- COMMAND...          a command and its descendants; ctprof exits with its status\n"
	"\n"
	"Options:\n"
	"  -o, --output FILE      where to write; - is stdout (ctprof.pb.gz, and an earlier\n"
	"                         one is kept as ctprof.pb.gz.old)\n"
	"  -d, --duration TIME    stop after 10, 10s, 500ms, 1.5m or 2h\n"
	"                         (at Ctrl-C, or when the target ends)\n"
	"      --delay TIME       wait before sampling\n"
	"      --attempts N       with -d: record up to N times, until there are samples\n"
	"  -F, --frequency HZ     samples a second on each CPU (999)\n"
	"  -e, --event EVENT,...  sample these as well as CPU time: page-faults, major-faults,\n"
	"                         context-switches, cycles, instructions, cache-misses, ...\n"
	"      --off-cpu          sample blocked time as well: what the threads wait for\n"
	"      --no-children      leave out the processes that the target has started, or starts\n"
	"      --cpu LIST         sample only on these CPUs, such as 0,4-7\n"
	"      --max-depth N      keep this many frames of a stack, up to 8192 (1024)\n"
	"      --timeline         keep each sample's time and CPU\n"
	"      --sampler NAME     auto, bpf or perf; auto takes perf where BPF cannot run (auto)\n"
	"      --buffer-size SIZE of the sample buffer of each 16 CPUs, or with perf of each CPU,\n"
	"                         such as 16M (by the rate)\n"
	"      --stack-size SIZE  how much of each stack perf copies, up to 60K (by the buffer)\n"
	"      --per-device DIR   also write one profile for each device there\n"
	"      --no-driver-threads\n"
	"                         leave out the kernel threads that serve the target's devices\n"
	"      --drivers FILE     further accelerator drivers (" DRIVERS_FILE ")\n"
	"      --no-python        leave out Python frames\n"
	"      --show-interpreter-frames\n"
	"                         keep the interpreter's own frames around them\n"
	"      --stats FILE       write the counts of samples and losses as JSON\n"
	"      --web              open the profile in pprof's web UI afterwards\n"
	"      --as-root          run COMMAND as root, and not as the user behind sudo\n"
	"      --no-symbolize     leave the naming to `ctprof symbolize`\n"
	"      --binary-cache DIR archive the sampled objects there, and use its debug files\n" SYMBOL_OPTIONS_HELP
	"  -h, --help\n"
	"\n"
	"Examples:\n"
	"  sudo ctprof record -p redis-server -d 30s --web\n"
	"  sudo ctprof record -o build.pb.gz -- make -j8\n"
	"  sudo ctprof record -a -F 99 -d 1m\n"
	"  sudo ctprof record -p 1234 -d 10s --off-cpu --per-device devices\n"
	"  sudo ctprof record --cgroup system.slice/nginx.service -e page-faults -d 10s\n";

enum long_option {
	OPTION_CGROUP = OPTION_FIRST_FREE,
	OPTION_NO_SYMBOLIZE,
	OPTION_DELAY,
	OPTION_CPU,
	OPTION_MAX_DEPTH,
	OPTION_TIMELINE,
	OPTION_SAMPLER,
	OPTION_BUFFER_SIZE,
	OPTION_STACK_SIZE,
	OPTION_STATS,
	OPTION_WEB,
	OPTION_AS_ROOT,
	OPTION_OFF_CPU,
	OPTION_ATTEMPTS,
	OPTION_PER_DEVICE,
	OPTION_NO_DRIVER_THREADS,
	OPTION_DRIVERS,
	OPTION_NO_CHILDREN,
	OPTION_NO_PYTHON,
	OPTION_SHOW_INTERPRETER_FRAMES,
};

static const struct option long_options[] = {
	{ "pid", required_argument, NULL, 'p' },
	{ "tid", required_argument, NULL, 't' },
	{ "all", no_argument, NULL, 'a' },
	{ "cgroup", required_argument, NULL, OPTION_CGROUP },
	{ "output", required_argument, NULL, 'o' },
	{ "duration", required_argument, NULL, 'd' },
	{ "delay", required_argument, NULL, OPTION_DELAY },
	{ "frequency", required_argument, NULL, 'F' },
	{ "event", required_argument, NULL, 'e' },
	{ "cpu", required_argument, NULL, OPTION_CPU },
	{ "max-depth", required_argument, NULL, OPTION_MAX_DEPTH },
	{ "timeline", no_argument, NULL, OPTION_TIMELINE },
	{ "buffer-size", required_argument, NULL, OPTION_BUFFER_SIZE },
	{ "sampler", required_argument, NULL, OPTION_SAMPLER },
	{ "stack-size", required_argument, NULL, OPTION_STACK_SIZE },
	{ "stats", required_argument, NULL, OPTION_STATS },
	{ "web", no_argument, NULL, OPTION_WEB },
	{ "as-root", no_argument, NULL, OPTION_AS_ROOT },
	{ "no-symbolize", no_argument, NULL, OPTION_NO_SYMBOLIZE },
	{ "off-cpu", no_argument, NULL, OPTION_OFF_CPU },
	{ "attempts", required_argument, NULL, OPTION_ATTEMPTS },
	{ "per-device", required_argument, NULL, OPTION_PER_DEVICE },
	{ "no-driver-threads", no_argument, NULL, OPTION_NO_DRIVER_THREADS },
	{ "drivers", required_argument, NULL, OPTION_DRIVERS },
	{ "no-children", no_argument, NULL, OPTION_NO_CHILDREN },
	{ "no-python", no_argument, NULL, OPTION_NO_PYTHON },
	{ "show-interpreter-frames", no_argument, NULL, OPTION_SHOW_INTERPRETER_FRAMES },
	SYMBOL_OPTIONS,
	{ "help", no_argument, NULL, 'h' },
	{ 0 },
};

struct parser {
	struct record_options *options;
	const char *target; /* how it was given */
	struct error *err;
};

static int set_target(struct parser *parser, const char *target, enum selection selection)
{
	if (parser->target && (strcmp(parser->target, target) != 0 || selection == SELECT_CGROUP))
		return error_set(parser->err, -EINVAL, "%s and %s are two targets. Give one",
				 parser->target, target);
	parser->target = target;
	parser->options->session.sampler.selection = selection;
	return 0;
}

/* Commas part them. White space parts ids too, so that "$(pidof x)" works; a name may have some. */
static int add_tasks(struct parser *parser, const char *option, enum selection selection)
{
	text_list *tasks = &parser->options->tasks;
	bool takes_names = selection == SELECT_PROCESSES, is_valid = true;
	AUTO_FREE char *list = xstrdup(optarg);
	uint64_t id;

	for (char *rest = list, *item; (item = strsep(&rest, ","));) {
		item += strspn(item, SPACE);
		is_valid &= *item != '\0';
		if (item[strspn(item, "0123456789" SPACE)]) {
			is_valid &= takes_names && *item != '-';
			vec_push(tasks, xstrdup(item));
			continue;
		}
		for (char *word; (word = strtok_r(item, SPACE, &item));) {
			is_valid &= parse_number(word, 1, INT32_MAX, &id);
			vec_push(tasks, xstrdup(word));
		}
	}
	if (!is_valid)
		return refuse_value(option,
				    takes_names ? "ids or names such as 1234, 1234,1240 or nginx"
						: "ids such as 1234 or 1234,1240",
				    parser->err);
	return set_target(parser, option, selection);
}

static int unknown_counter(struct parser *parser, const char *name)
{
	struct error *err = parser->err;

	error_format(err, "there is no event \"%s\". There are %s", name, counters[0].name);
	for (const struct counter *counter = counters + 1; counter->name; counter++)
		error_format(err, "%s, %s", err->text, counter->name);
	return -EINVAL;
}

static int add_counters(struct parser *parser)
{
	struct sampler_options *sampler = &parser->options->session.sampler;
	AUTO_FREE char *list = xstrdup(optarg);

	for (char *rest = list, *name; (name = strsep(&rest, ","));) {
		const struct counter *counter = counter_find(name);
		size_t index = 0;

		if (!counter)
			return unknown_counter(parser, name);
		while (index < sampler->counter_count && sampler->counters[index] != counter)
			index++;
		if (index == MAX_STREAMS)
			return error_set(parser->err, -E2BIG, "-e takes at most %d events",
					 MAX_STREAMS - 1);
		sampler->counters[index] = counter;
		sampler->counter_count += index == sampler->counter_count;
	}
	return 0;
}

static int set_time(struct parser *parser, const char *option, uint64_t min_ns, uint64_t *field)
{
	if (parse_duration(optarg, field) && *field >= min_ns)
		return 0;
	return refuse_value(option, "a time such as 10, 10s, 500ms, 1.5m or 2h", parser->err);
}

static int set_buffer_size(struct parser *parser)
{
	uint64_t wanted, size = MIN_BUFFER_SIZE;

	if (!parse_size(optarg, &wanted) || wanted < MIN_BUFFER_SIZE || wanted > MAX_BUFFER_SIZE)
		return refuse_value("--buffer-size", "a size from 4K to 1G, such as 16M",
				    parser->err);
	while (size < wanted)
		size *= 2;
	parser->options->session.sampler.ring_size = size;
	return 0;
}

static int set_stack_size(struct parser *parser)
{
	uint64_t size;

	if (!parse_size(optarg, &size) || size < MIN_STACK_COPY || size > MAX_STACK_COPY)
		return refuse_value("--stack-size", "a size from 1K to 60K", parser->err);
	parser->options->session.sampler.stack_size = size;
	return 0;
}

static int set_path(struct parser *parser, const char *option, const char **field)
{
	*field = optarg;
	return *optarg ? 0 : refuse_value(option, "a path", parser->err);
}

static int take_option(struct parser *parser, int option)
{
	struct record_options *options = parser->options;
	struct sampler_options *sampler = &options->session.sampler;

	switch (option) {
	case 'p':
		return add_tasks(parser, "-p", SELECT_PROCESSES);
	case 't':
		return add_tasks(parser, "-t", SELECT_THREADS);
	case 'a':
		return set_target(parser, "-a", SELECT_NAMESPACE);
	case OPTION_CGROUP:
		return set_path(parser, "--cgroup", &options->cgroup)
			       ?: set_target(parser, "--cgroup", SELECT_CGROUP);
	case 'o':
		options->has_output = true;
		return set_path(parser, "-o", &options->output);
	case OPTION_STATS:
		return set_path(parser, "--stats", &options->stats);
	case 'd':
		return set_time(parser, "-d", 1, &options->duration_ns);
	case OPTION_DELAY:
		return set_time(parser, "--delay", 0, &options->delay_ns);
	case 'F':
		return take_count("-F", MAX_HZ, &sampler->hz, parser->err);
	case OPTION_MAX_DEPTH:
		return take_count("--max-depth", MAX_USER_FRAMES, &sampler->max_depth, parser->err);
	case 'e':
		return add_counters(parser);
	case OPTION_CPU:
		return parse_cpu_list(optarg, &sampler->cpus)
			       ? 0
			       : refuse_value("--cpu", "a list such as 0,4-7", parser->err);
	case OPTION_BUFFER_SIZE:
		return set_buffer_size(parser);
	case OPTION_STACK_SIZE:
		return set_stack_size(parser);
	case OPTION_SAMPLER:
		return sampler_kind_parse(optarg, &sampler->kind)
			       ? 0
			       : refuse_value("--sampler", SAMPLER_NAMES, parser->err);
	case OPTION_TIMELINE:
		options->session.timeline = true;
		return 0;
	case OPTION_NO_SYMBOLIZE:
		options->session.defers_names = true;
		return 0;
	case OPTION_BINARY_CACHE:
	case OPTION_DEBUGINFOD:
		return symbols_take_option(&options->symbols, option, parser->err);
	case OPTION_NO_CHILDREN:
		sampler->no_children = true;
		return 0;
	case OPTION_NO_PYTHON:
		sampler->runtimes_left_out |= RUNTIME_BIT(python);
		return 0;
	case OPTION_SHOW_INTERPRETER_FRAMES:
		options->session.shows_interpreter_frames = true;
		return 0;
	case OPTION_OFF_CPU:
		sampler->samples_off_cpu = true;
		return 0;
	case OPTION_ATTEMPTS:
		return take_count("--attempts", MAX_ATTEMPTS, &options->attempts, parser->err);
	case OPTION_PER_DEVICE:
		return set_path(parser, "--per-device", &options->per_device);
	case OPTION_NO_DRIVER_THREADS:
		options->session.no_driver_threads = true;
		return 0;
	case OPTION_DRIVERS:
		return set_path(parser, "--drivers", &options->session.drivers_file);
	case OPTION_WEB:
		options->web = true;
		return 0;
	case OPTION_AS_ROOT:
		options->as_root = true;
		return 0;
	case 'h':
		options->help = true;
		return 0;
	default:
		return -EINVAL;
	}
}

static int take_command(struct parser *parser, char **words)
{
	uint64_t id;

	/* As from an unquoted $(pidof x). */
	if (parse_number(words[0], 1, INT32_MAX, &id))
		return error_set(parser->err, -EINVAL,
				 "%s is taken for a command. Give pids as -p 1234, or -p 1234,1240",
				 words[0]);
	AUTO_FREE char *target = xasprintf("the command \"%s\"", words[0]);
	int rc = set_target(parser, target, SELECT_PROCESSES);

	parser->target = "a command";
	parser->options->command = words;
	return rc;
}

static int check_together(const struct parser *parser)
{
	const struct record_options *options = parser->options;
	bool to_stdout = output_is_stdout(options->output);

	if (!parser->target)
		return error_set(
			parser->err, -EINVAL,
			"say what to profile: -p PID, -t TID, -a, --cgroup PATH or -- COMMAND");
	if (options->session.sampler.no_children &&
	    !sampler_follows_tasks(&options->session.sampler))
		return error_set(parser->err, -EINVAL,
				 "--no-children is for -p, -t or a command, and not for %s",
				 parser->target);
	if (options->session.sampler.samples_off_cpu &&
	    options->session.sampler.counter_count == MAX_STREAMS)
		return error_set(parser->err, -E2BIG, "with --off-cpu, -e takes at most %d events",
				 MAX_STREAMS - 2);
	if (options->attempts > 1 && !options->duration_ns)
		return error_set(parser->err, -EINVAL,
				 "--attempts repeats a timed recording. Give its length with -d");
	if (options->session.sampler.samples_off_cpu &&
	    options->session.sampler.kind == SAMPLER_PERF)
		return error_set(parser->err, -EINVAL,
				 "--off-cpu needs BPF. Leave out either it or --sampler perf");
	if (options->session.sampler.stack_size && options->session.sampler.kind == SAMPLER_BPF)
		return error_set(
			parser->err, -EINVAL,
			"--stack-size is for the perf sampler. BPF walks stacks of any size");
	if (options->web && to_stdout)
		return error_set(parser->err, -EINVAL, "--web needs a file to open, and not -o -");
	if (options->stats && (!strcmp(options->stats, options->output) ||
			       (to_stdout && output_is_stdout(options->stats))))
		return error_set(parser->err, -EINVAL, "-o and --stats both go to %s",
				 options->stats);
	return 0;
}

int record_options_parse(int argc, char **argv, struct record_options *options, struct error *err)
{
	struct parser parser = { .options = options, .err = err };
	int option, rc = 0;

	*options = (struct record_options){ .output = "ctprof.pb.gz" };
	options->session.sampler = (struct sampler_options){
		.cgroup_fd = -1,
		.counters = { &counters[0] },
		.counter_count = 1,
		.hz = DEFAULT_HZ,
		.max_depth = DEFAULT_DEPTH,
	};
	while (rc == 0 &&
	       (option = next_option(argc, argv, "+:p:t:ao:d:F:e:h", long_options, err)) >= 0)
		rc = take_option(&parser, option);
	if (rc < 0 || options->help)
		return rc;
	if (optind < argc)
		rc = take_command(&parser, argv + optind);

	return rc ?: check_together(&parser);
}

void record_options_deinit(struct record_options *options)
{
	text_list_deinit(&options->tasks);
	vec_free(&options->session.sampler.targets);
	vec_free(&options->session.sampler.cpus);
	vec_free(&options->session.pids);
	symbols_deinit(&options->symbols);
	close_fd_at(&options->session.sampler.cgroup_fd);
}
