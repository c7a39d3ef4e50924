/* The options and filters of the commands that read profiles of any format. */
#pragma once

#include "cli/command.h"
#include "load/load.h"

#define LOAD_OPTIONS_HELP                                                                          \
	"      --from FORMAT      pprof, textproto, folded, nflxprofile, trace, cpuprofile,\n"     \
	"                         perf-script or perf-data (told from the first bytes)\n"          \
	"      --binary-cache DIR for perf.data: the recorded machine's objects and kallsyms\n"    \
	"      --debuginfod[=URL] for perf.data: fetch missing debug files ($DEBUGINFOD_URLS)\n"   \
	"      --show-interpreter-frames\n"                                                        \
	"                         for simpleperf's perf.data: keep ART's own frames\n"

/* These go by what is in a profile, so an agent can apply them too. */
#define SAMPLE_FILTERS_HELP                                                                           \
	"Filters, which must all hold. Lists are comma-separated or repeated:\n"                      \
	"      --pid PID,...      processes\n"                                                        \
	"      --tid TID,...      threads\n"                                                          \
	"      --comm NAME,...    processes by name\n"                                                \
	"      --thread NAME,...  threads by name\n"                                                  \
	"      --dso FILE,...     the object of the innermost frame, by path or file name\n"          \
	"      --device NAME,...  such as cpu or nvidia-0\n"                                          \
	"      --label KEY=VALUE  such as cgroup=/system.slice, container=ID, pod=UID or host=NAME\n" \
	"      --start TIME       from the profile's start, such as 10, 1.5s or 500ms\n"              \
	"      --end TIME         likewise; a sample at this very time is left out\n"                 \
	"      --max-depth N      keep the innermost N frames of each stack\n"                        \
	"      --idle             keep idle samples: pid 0, and V8's (idle) and (program)\n"

#define FILTERS_HELP                                                                               \
	SAMPLE_FILTERS_HELP                                                                        \
	"      --since WHEN       for an agent's folder: 03:12, 2026-12-25T03:12Z or 10m (ago)\n"  \
	"      --until WHEN       likewise; a window that overlaps counts whole\n"

/* The values of the long options; a command's own follow. */
enum {
	OPTION_FROM = OPTION_FIRST_FREE,
	OPTION_INTERPRETER_FRAMES,
	OPTION_IDLE,
	OPTION_KEEP_DEPTH,
	OPTION_SINCE,
	OPTION_UNTIL,
	OPTION_FILTER_PID,
	OPTION_FILTER_TID,
	OPTION_FILTER_COMM,
	OPTION_FILTER_THREAD,
	OPTION_FILTER_DSO,
	OPTION_FILTER_DEVICE,
	OPTION_FILTER_LABEL,
	OPTION_FILTER_START,
	OPTION_FILTER_END,
	OPTION_AFTER_LOAD,
};

// clang-format off
#define SAMPLE_FILTER_OPTIONS                                                                      \
	{ "idle", no_argument, NULL, OPTION_IDLE },                                                \
	{ "max-depth", required_argument, NULL, OPTION_KEEP_DEPTH },                               \
	{ "pid", required_argument, NULL, OPTION_FILTER_PID },                                     \
	{ "tid", required_argument, NULL, OPTION_FILTER_TID },                                     \
	{ "comm", required_argument, NULL, OPTION_FILTER_COMM },                                   \
	{ "thread", required_argument, NULL, OPTION_FILTER_THREAD },                               \
	{ "dso", required_argument, NULL, OPTION_FILTER_DSO },                                     \
	{ "device", required_argument, NULL, OPTION_FILTER_DEVICE },                               \
	{ "label", required_argument, NULL, OPTION_FILTER_LABEL },                                 \
	{ "start", required_argument, NULL, OPTION_FILTER_START },                                 \
	{ "end", required_argument, NULL, OPTION_FILTER_END }

#define LOAD_OPTIONS                                                                               \
	{ "from", required_argument, NULL, OPTION_FROM },                                          \
	SYMBOL_OPTIONS,                                                                            \
	{ "show-interpreter-frames", no_argument, NULL, OPTION_INTERPRETER_FRAMES },               \
	{ "since", required_argument, NULL, OPTION_SINCE },                                        \
	{ "until", required_argument, NULL, OPTION_UNTIL },                                        \
	SAMPLE_FILTER_OPTIONS
// clang-format on

/* For any of LOAD_OPTIONS; the value is in optarg. Fails for wrong usage. */
int load_take_option(struct load_options *options, int option, struct error *err);
