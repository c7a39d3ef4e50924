/* `ctprof doctor`: what works on this host, and how to fix the rest. */
#include <fcntl.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json.h"
#include "cli/option/options.h"
#include "device/inventory.h"
#include "os/cgroup.h"
#include "os/guarded.h"
#include "os/open.h"
#include "os/priority.h"
#include "os/procfs.h"
#include "sampler/bpf/checks.h"
#include "sampler/perf_ring.h"
#include "sampler/privileges.h"
#include "sampler/sampler.h"
#include "symbol/kallsyms.h"
#include "term/terminal.h"
#include "web/pprof/tool.h"

#define FINDING_WIDTH 7
#define NAME_WIDTH 20
#define TEXT_COLUMN (2 + FINDING_WIDTH + NAME_WIDTH)
#define USUAL_LINE_WIDTH 100

#define ROOMY_ALLOWANCE (2u << 20)
#define ROOMY_DESCRIPTORS 16384

#define ok(told, ...) error_set(told, FINDING_OK, __VA_ARGS__)
#define lack(told, ...) error_set(told, FINDING_LACK, __VA_ARGS__)
#define untried(told, ...) error_set(told, FINDING_UNTRIED, __VA_ARGS__)

enum finding {
	FINDING_OK,
	FINDING_LACK,
	FINDING_UNTRIED, /* since an earlier probe found that something is missing */
};

struct probe {
	const char *group, *name; /* --json prints the names, so they must not change */
	/* `told` gets what works, or else what that costs, its cause and the remedy. */
	enum finding (*run)(struct error *told);
};

/* What the probes found, for later ones and for the verdict. */
static bool bpf_sampler_loads, perf_sampler_opens, proc_is_ours;

/* For a check that has put its failure in `told` already. */
static enum finding outcome(int rc, struct error *told, const char *success)
{
	return rc < 0 ? FINDING_LACK : ok(told, "%s", success);
}

/* Opens it on ourselves. It is never enabled, and so samples nothing. */
static int try_sampler(enum sampler_kind kind, bool with_waits, struct error *err)
{
	struct sampler_options options = {
		.kind = kind,
		.targets = { &(uint32_t){ getpid() }, .count = 1 },
		.no_children = true,
		.counters = { &counters[0] },
		.counter_count = 1,
		.samples_off_cpu = with_waits,
		.hz = DEFAULT_HZ,
		.max_depth = DEFAULT_DEPTH,
	};
	AUTO_CLOSE int epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	AUTO(sampler_free) struct sampler *sampler = NULL;

	file_allow_many();
	return sampler_open(&options, epoll_fd, &sampler, err);
}

static int check_bpf_privileges(struct error *err)
{
	return bpf_check_capabilities(err) ?: bpf_check_permission(err);
}

static enum finding bpf_privileges(struct error *told)
{
	return outcome(check_bpf_privileges(told), told, "we may load BPF programs");
}

static enum finding btf(struct error *told)
{
	return outcome(bpf_check_btf(told), told, "the kernel describes its types");
}

static enum finding lockdown(struct error *told)
{
	AUTO_FREE char *mode = kernel_lockdown();

	if (mode && !strcmp(mode, "confidentiality"))
		return lack(told, "at `confidentiality` it keeps BPF from reading the kernel's "
				  "memory. " LOCKDOWN_REMEDY);
	return ok(told, "%s", mode ?: "none that the kernel tells of");
}

static enum finding bpf_features(struct error *told)
{
	if (check_bpf_privileges(told) < 0)
		return untried(told, "trying them takes the privileges above");
	return outcome(bpf_check_features(told), told, "ring buffers, bpf_loop and kernel reads");
}

static enum finding kernel_bugs(struct error *told)
{
	if (bpf_check_btf(told) < 0)
		return untried(told, "telling them takes BTF");
	return outcome(bpf_check_deadlock(told), told, "none that is known to lock up the host");
}

static enum finding bpf_sampler(struct error *told)
{
	if (check_bpf_privileges(told) < 0 || bpf_check_btf(told) < 0 ||
	    bpf_check_features(told) < 0 || bpf_check_deadlock(told) < 0)
		return untried(told, "it needs all of the above");
	bpf_sampler_loads = try_sampler(SAMPLER_BPF, false, told) == 0;
	return bpf_sampler_loads ? ok(told, "it loads and attaches") : FINDING_LACK;
}

static enum finding off_cpu(struct error *told)
{
	if (!bpf_sampler_loads)
		return untried(told, "it needs the BPF sampler, as interpreted frames do");
	return outcome(try_sampler(SAMPLER_BPF, true, told), told, "its hooks attach");
}

static enum finding own_processes(struct error *told)
{
	if (perf_access_check(PERF_ACCESS_USER_MODE, told) < 0)
		return FINDING_LACK;
	return ok(told, "allowed; kernel.perf_event_paranoid is %ld", perf_paranoia());
}

static enum finding kernel_time(struct error *told)
{
	if (perf_access_check(PERF_ACCESS_KERNEL_MODE, told) < 0)
		return lack(told, "time in the kernel is not sampled: %s", told->text);
	return ok(told, "allowed");
}

static enum finding all_tasks(struct error *told)
{
	if (perf_access_check(PERF_ACCESS_ALL_TASKS, told) < 0)
		return lack(told, "no -a, --cgroup or agent, and short tasks are undercounted: %s",
			    told->text);
	return ok(told, "allowed");
}

static enum finding perf_sampler(struct error *told)
{
	if (perf_access_check(PERF_ACCESS_USER_MODE, told) < 0)
		return untried(told, "it needs the first of the above");
	perf_sampler_opens = try_sampler(SAMPLER_PERF, false, told) == 0;
	return perf_sampler_opens ? ok(told, "its events and buffers open") : FINDING_LACK;
}

static enum finding hardware_counters(struct error *told)
{
	struct error found = { "" };

	if (perf_access_check(PERF_ACCESS_USER_MODE, told) < 0)
		return untried(told, "trying them takes perf events");
	for (const struct counter *counter = counters; counter->name; counter++) {
		struct perf_event_attr attr = counter_attr(counter, 1);

		attr.exclude_kernel = 1;
		AUTO_CLOSE int fd = counter->type == PERF_TYPE_HARDWARE
					    ? perf_event_open(&attr, OWN_THREAD, -1)
					    : -1;

		if (fd >= 0)
			error_format(&found, "%s%s%s", found.text, *found.text ? ", " : "",
				     counter->name);
	}
	if (*found.text)
		return ok(told, "%s", found.text);
	return lack(told, "only `-e cycles` and the like need them. In a virtual machine, have the "
			  "host pass on its PMU");
}

static enum finding sample_rate(struct error *told)
{
	long limit = counter_rate_limit();

	if (limit >= DEFAULT_HZ)
		return ok(told, "up to %ld Hz", limit);
	return lack(
		told,
		"the limit of %ld Hz is below record's usual %d. Give a lower -F, or `sudo sysctl "
		"kernel.perf_event_max_sample_rate=10000`",
		limit, DEFAULT_HZ);
}

static enum finding kernel_depth(struct error *told)
{
	long depth = counter_max_stack();

	if (depth >= PERF_MAX_STACK_DEPTH)
		return ok(told, "up to %ld frames", depth);
	return lack(
		told,
		"kernel stacks are cut at %ld frames. `sudo sysctl kernel.perf_event_max_stack=%d`",
		depth, PERF_MAX_STACK_DEPTH);
}

static enum finding locked_memory(struct error *told)
{
	uint64_t allowance = perf_ring_allowance(sysconf(_SC_NPROCESSORS_ONLN));

	if (allowance == UINT64_MAX)
		return ok(told, "no limit");
	if (allowance >= ROOMY_ALLOWANCE)
		return ok(told, "%" PRIu64 " kB of buffers for each CPU", allowance >> 10);
	return lack(told,
		    "with %" PRIu64
		    " kB of buffers for each CPU, the perf sampler copies less of a "
		    "stack, and loses samples sooner. Raise `ulimit -l`, or `sudo sysctl "
		    "kernel.perf_event_mlock_kb=8192`",
		    allowance >> 10);
}

static enum finding descriptors(struct error *told)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_NOFILE, &limit);
	if (limit.rlim_max >= ROOMY_DESCRIPTORS)
		return ok(told, "up to %ju", (uintmax_t)limit.rlim_max);
	return lack(
		told,
		"%ju may not do for many objects, or without sudo for many threads. Raise `ulimit "
		"-Hn` to %d or more",
		(uintmax_t)limit.rlim_max, ROOMY_DESCRIPTORS);
}

static enum finding priority(struct error *told)
{
	int usual = priority_raise(), raised = getpriority(PRIO_PROCESS, 0);

	priority_restore(usual);
	if (raised < 0)
		return ok(told, "the buffers are read at nice %d or better", raised);
	return lack(told,
		    "among hundreds of busy threads, samples may be lost. Run it with sudo or "
		    "CAP_SYS_NICE, and without `nice`");
}

static enum finding proc(struct error *told)
{
	proc_is_ours = procfs_check(told) == 0;
	return proc_is_ours ? ok(told, "it shows our pid namespace") : FINDING_LACK;
}

static enum finding kernel_names(struct error *told)
{
	SCOPED(kallsyms_deinit) struct kallsyms table;

	kallsyms_parse(file_read_text("/proc/kallsyms"), &table);
	if (table.symbols.count)
		return ok(told, "%zu in /proc/kallsyms", table.symbols.count);
	if (access("/proc/kallsyms", F_OK) < 0)
		return lack(told, "there is no /proc/kallsyms. Use a kernel with CONFIG_KALLSYMS");
	if (file_read_number("/proc/sys/kernel/kptr_restrict", 0) >= 2)
		return lack(told, "/proc/kallsyms hides its addresses from all. `sudo sysctl "
				  "kernel.kptr_restrict=1`");
	return lack(told, "/proc/kallsyms hides its addresses. Run it with sudo or CAP_SYSLOG");
}

static enum finding others_files(struct error *told)
{
	if (has_capability(CAP_SYS_PTRACE) &&
	    (has_capability(CAP_DAC_READ_SEARCH) || has_capability(CAP_DAC_OVERRIDE)))
		return ok(told, "we may open them");
	return lack(told,
		    "their containers and private binaries get no stacks or names. Run it with "
		    "sudo, or CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH");
}

/* Yama's scope says whose memory may be read: see ptrace(2). */
static enum finding runtimes_memory(struct error *told)
{
	static const char loss[] =
		"runtimes lack their threads' names, their frames in `dump` and in open waits, and what is read after a sample";
	uint64_t scope = file_read_number("/proc/sys/kernel/yama/ptrace_scope", 0);
	AUTO_FREE char *own = guarded_read_memory(getpid(), getpid(), (uintptr_t)loss, 1);

	if (!own)
		return lack(told, "%s. Allow process_vm_readv() in the seccomp filter", loss);
	if (scope >= 3)
		return lack(told, "%s. Boot without kernel.yama.ptrace_scope=3", loss);
	if (has_capability(CAP_SYS_PTRACE))
		return ok(told, "we have ptrace access, to read it without stopping them");
	return lack(told, "%s %s. Run it with sudo or CAP_SYS_PTRACE",
		    scope == 0	 ? "other users'"
		    : scope == 1 ? "unless ctprof starts them,"
				 : "all",
		    loss);
}

static enum finding deleted_files(struct error *told)
{
	AUTO(closedir) DIR *folder = opendir("/proc/self/map_files");

	for (const struct dirent *entry; folder && (entry = readdir(folder));) {
		AUTO_CLOSE int fd = entry->d_type == DT_LNK ? openat(dirfd(folder), entry->d_name,
								     O_PATH | O_CLOEXEC)
							    : -1;

		if (fd >= 0)
			return ok(told, "they open through /proc/PID/map_files");
	}
	return lack(told,
		    "a library that is replaced while it runs gets no stacks or names. Run it "
		    "with sudo or CAP_CHECKPOINT_RESTORE");
}

static enum finding cgroups(struct error *told)
{
	AUTO_FREE char *mount = cgroup_mount(false);

	if (mount)
		return ok(told, "v2 is at %s", mount);
	return lack(told,
		    "--cgroup needs v2. Mount it, or boot with systemd.unified_cgroup_hierarchy=1");
}

static enum finding devices(struct error *told)
{
	SCOPED(inventory_deinit) struct inventory inventory = { 0 };
	AUTO_VEC vec_u32 order = { 0 };

	if (inventory_init(&inventory, "", NULL, told) < 0)
		return FINDING_LACK;
	inventory_scan(&inventory);
	inventory_list(&inventory, &order);
	if (inventory.driverless.count) {
		const struct driverless *first = inventory.driverless.items;
		AUTO_FREE char *model = pci_model(&first->identity);

		return lack(told,
			    "%s (%s) has no driver, so no time is its own. Install and load one; "
			    "`ctprof devices` lists the rest",
			    first->bus, model);
	}
	*told->text = '\0';
	vec_for_each(index, &order)
		error_format(told, "%s%s%s", told->text, *told->text ? ", " : "",
			     inventory.devices.items[*index].name);
	return order.count ? FINDING_OK : ok(told, "no accelerators");
}

static enum finding pprof(struct error *told)
{
	return outcome(pprof_check_installed(told), told, "found");
}

static enum finding graphviz(struct error *told)
{
	if (pprof_has_graphviz())
		return ok(told, "found");
	return lack(told, "only pprof's Graph view needs it. sudo apt install graphviz");
}

/* They must run in this order. Each tries the feature, and none goes by a version number. */
static const struct probe probes[] = {
	{ "BPF", "privileges", bpf_privileges },
	{ "BPF", "BTF", btf },
	{ "BPF", "lockdown", lockdown },
	{ "BPF", "features", bpf_features },
	{ "BPF", "kernel bugs", kernel_bugs },
	{ "BPF", "BPF sampler", bpf_sampler },
	{ "BPF", "--off-cpu", off_cpu },
	{ "perf events", "own processes", own_processes },
	{ "perf events", "kernel time", kernel_time },
	{ "perf events", "all tasks", all_tasks },
	{ "perf events", "perf sampler", perf_sampler },
	{ "perf events", "hardware counters", hardware_counters },
	{ "Limits", "sample rate", sample_rate },
	{ "Limits", "kernel stacks", kernel_depth },
	{ "Limits", "locked memory", locked_memory },
	{ "Limits", "descriptors", descriptors },
	{ "Limits", "priority", priority },
	{ "Names and labels", "/proc", proc },
	{ "Names and labels", "kernel symbols", kernel_names },
	{ "Names and labels", "other users' files", others_files },
	{ "Names and labels", "deleted files", deleted_files },
	{ "Names and labels", "runtimes' memory", runtimes_memory },
	{ "Names and labels", "cgroups", cgroups },
	{ "Names and labels", "devices", devices },
	{ "Viewing", "pprof", pprof },
	{ "Viewing", "Graphviz", graphviz },
	{ 0 },
};

static const char *const finding_names[] = {
	[FINDING_OK] = "ok",
	[FINDING_LACK] = "lacks",
	[FINDING_UNTRIED] = "untried",
};

struct result {
	const struct probe *probe;
	enum finding finding;
	struct error told;
};

typedef VEC(struct result) result_list;

/* The one that `auto` takes, or NULL. */
static const char *working_sampler(void)
{
	if (!proc_is_ours || !(bpf_sampler_loads || perf_sampler_opens))
		return NULL;
	return sampler_kind_name(bpf_sampler_loads ? SAMPLER_BPF : SAMPLER_PERF);
}

static void print_json(const result_list *results)
{
	SCOPED(json_deinit) struct json json;

	json_init(&json, stdout, true);
	json_begin_object(&json, NULL);
	json_text(&json, "sampler", working_sampler());
	json_begin_array(&json, "checks");
	vec_for_each(result, results) {
		json_begin_object(&json, NULL);
		json_text(&json, "name", result->probe->name);
		json_text(&json, "result", finding_names[result->finding]);
		json_text(&json, "detail", result->told.text);
		json_end_object(&json);
	}
	json_end_array(&json);
	json_end_object(&json);
}

/* Where to wrap the text: never within backquotes, so that a command can be copied. */
static size_t line_length(const char *text, size_t room)
{
	size_t length = 0, at = 0;

	for (bool is_quoted = false; text[at] && (at <= room || !length); at++) {
		is_quoted ^= text[at] == '`';
		if (text[at] == ' ' && !is_quoted)
			length = at;
	}
	return !length || (!text[at] && at <= room) ? at : length;
}

static void print_result(const struct result *result)
{
	size_t width = terminal.width < USUAL_LINE_WIDTH ? terminal.width : USUAL_LINE_WIDTH;
	const char *style = result->finding == FINDING_LACK	 ? STYLE_RED
			    : result->finding == FINDING_UNTRIED ? STYLE_DIM
								 : NULL;

	terminal_print(style, "  %-*s %-*s", FINDING_WIDTH, finding_names[result->finding],
		       NAME_WIDTH - 1, result->probe->name);
	for (const char *rest = result->told.text; *rest; rest += strspn(rest, " ")) {
		size_t length = line_length(rest, width > TEXT_COLUMN ? width - TEXT_COLUMN : 0);

		terminal_print(NULL, "%*s%.*s\n", rest == result->told.text ? 0 : TEXT_COLUMN, "",
			       (int)length, rest);
		rest += length;
	}
}

static void print_text(const result_list *results)
{
	const char *group = "", *sampler = working_sampler();
	struct utsname host = { 0 };

	terminal_open();
	uname(&host);
	terminal_print(NULL, "ctprof " CTPROF_VERSION " on Linux %s %s, as user %u\n", host.release,
		       host.machine, geteuid());
	vec_for_each(result, results) {
		if (strcmp(group, result->probe->group) != 0) {
			group = result->probe->group;
			putchar('\n');
			terminal_print(STYLE_BOLD, "%s\n", group);
		}
		print_result(result);
	}
	if (sampler)
		printf("\nctprof can record here, with `--sampler %s`, which it takes by itself.\n",
		       sampler);
	else
		puts("\nctprof cannot record here. Its other commands work.");
}

static int examine(struct options *options, struct error *err)
{
	AUTO_VEC result_list results = { 0 };

	for (const struct probe *probe = probes; probe->name; probe++) {
		struct result result = { .probe = probe };

		result.finding = probe->run(&result.told);
		vec_push(&results, result);
	}
	(options->as_json ? print_json : print_text)(&results);
	return flush_stdout(err) ?: (working_sampler() ? EXIT_OK : EXIT_FAILED);
}

const struct command doctor_command = {
	.name = "doctor",
	.bit = DOCTOR,
	.summary = "tell what works on this host, and how to fix the rest",
	.description =
		"Tries what ctprof needs on this host, and gives the remedy for each lack. The answers are\n"
		"for the user who asks, so run it the way you will record. It changes nothing.\n",
	.usage = "ctprof doctor [--json]\n",
	.notes = "It exits with 1 if no sampler works.\n",
	.examples = "sudo ctprof doctor\n"
		    "ctprof doctor --json | jq -r .sampler\n",
	.run = examine,
};
