#include "analysis/wait/site.h"

#include "analysis/name_patterns.h"
#include "analysis/template_name.h"
#include "base/file.h"
#include "base/text.h"
#include "profile/libtype.h"
#include "profile/wait_names.h"

#define THE_GIL "the GIL"

#define SCHEDULER_NAMES "*schedule* finish_task_switch* context_switch *bpf_* *trace_sched_*"
#define KERNEL_ENTRY_NAMES "ret_from_fork* kthread entry_* do_syscall* x64_sys_call el0* asm_*"
#define START_NAMES "_start __libc_start_* libc_start_main* start_thread clone clone3 __clone*"
#define PYTHON_OBJECTS "python* libpython*"
#define GO_IDLE_NAMES                                                                              \
	"runtime.find[Rr]unnable runtime.stopm runtime.stoplockedm runtime.sysmon runtime.templateThread"
#define LOCK_NAMES                                                                                 \
	"*[Mm]utex* *rwlock* *RwLock* *Lock.acquire *flock* *lock_guard* *_lock::* std::lock"

/* Functions that tell more of a wait than the call around them does. The first that matches. */
static const struct cause {
	const char *name, *patterns;
	bool is_in_kernel, overrides;
} causes[] = {
	{ THE_GIL, "take_gil PyEval_RestoreThread PyEval_AcquireThread _PyThreadState_Attach",
	  .overrides = true },
	{ "SimpleQueue.get", .patterns = "_queue_SimpleQueue_get*" },
	{ "Lock.acquire",
	  .patterns =
		  "PyThread_acquire_lock* *_PyThread_acquire_lock rlock_acquire _PyMutex_Lock*" },
	{ "import", .patterns = "_find_and_load" },
	{ "sem_wait", .patterns = "*sem_wait_slow*" },
	{ "time.sleep", .patterns = "time_sleep pysleep" },
	{ "page fault", "*page_fault do_mem_abort handle_mm_fault", .is_in_kernel = true },
	{ "a stop signal", "do_signal_stop", .is_in_kernel = true, .overrides = true },
	{ "a debugger", "ptrace_stop", .is_in_kernel = true, .overrides = true },
	{ "the freezer", "do_freezer_trap __refrigerator", .is_in_kernel = true,
	  .overrides = true },
	/* These end waits. */
	{ "timer", "hrtimer_wakeup process_timeout", .is_in_kernel = true },
	{ "disk", "blk_update_request bio_endio", .is_in_kernel = true },
	{ "network", "net_rx_action", .is_in_kernel = true },
};

/* What is known of a stack, which follows from its caller's and its leaf. */
struct wait_path {
	int rank;			       /* of `own`: the higher, the more it tells */
	uint32_t own;			       /* an index of the profile's lines, plus 1 */
	uint32_t call, in_kernel, system_call; /* texts of the finder */
	uint32_t kernel_root;
	bool is_in_kernel, is_in_python;
	struct wait_site site; /* whole once it has been asked for */
};

void wait_finder_deinit(struct wait_finder *finder)
{
	own_code_deinit(&finder->code);
	vec_free(&finder->by_stack);
	vec_free(&finder->paths);
	vec_free(&finder->causes);
}

static uint32_t keep(struct wait_finder *finder, const char *text)
{
	return pool_intern_text(&finder->code.texts, text);
}

static const char *text_of(const struct wait_finder *finder, uint32_t text)
{
	return pool_text(&finder->code.texts, text);
}

static const struct cause *cause_of(struct wait_finder *finder, uint32_t name)
{
	uint32_t *number = vec_slot(&finder->causes, name);

	if (!*number) {
		size_t i = 0;

		while (i < ARRAY_SIZE(causes) &&
		       !name_matches(profile_text(finder->code.profile, name), causes[i].patterns))
			i++;
		*number = i + 1;
	}
	return *number <= ARRAY_SIZE(causes) ? &causes[*number - 1] : NULL;
}

/* The name that people call a function of the C library by: read, and not __libc_read. */
static const char *public_name(const char *name)
{
	static const char *const prefixes[] = { "libc_", "new_", "IO_" };

	name += strspn(name, "_");
	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		name += text_starts_with(name, prefixes[i]) ? strlen(prefixes[i]) : 0;
	return name;
}

/* Without a template's arguments, and with the module of a plain Python function: subprocess.run.
 */
static uint32_t keep_call(struct wait_finder *finder, uint32_t line, const char *name)
{
	const struct profile *profile = finder->code.profile;
	uint32_t path = profile_function(profile, profile->lines.items[line].function)->file;
	const char *file = path_base(profile_text(profile, path));
	bool has_module = text_ends_with(file, ".py") && *file != '_' && !strchr(name, '.');
	AUTO_FREE char *call =
		xasprintf("%.*s%s", has_module ? (int)strlen(file) - 2 : 0, file, name);
	AUTO_FREE char *bare = name_without_arguments(call, "");

	return keep(finder, *name == '<' || !strstr(name, "::") ? call : bare);
}

static void take_kernel_frame(struct wait_finder *finder, const char *name,
			      const struct cause *cause, struct wait_path *path)
{
	path->is_in_kernel = true;
	if (!path->kernel_root && !name_matches(name, KERNEL_ENTRY_NAMES))
		path->kernel_root = keep(finder, name);
	if (cause && cause->is_in_kernel && (cause->overrides || !path->system_call))
		path->system_call = keep(finder, cause->name);
	else if (system_call_name(name) != name && !path->system_call)
		path->system_call = keep(finder, system_call_name(name));
	else if (!name_matches(name, SCHEDULER_NAMES))
		path->in_kernel = keep(finder, name);
}

/* Between two origins there is room for the frames that tell more than others of theirs. */
#define RANK(origin) (3 * (int)(origin))

/*
 * A script's frame, or an address in a library without symbols, tells more than the C library's.
 * So does the interpreter's, where Python's own frames could not be read.
 */
static int rank_of(enum origin origin, enum frame_kind kind, const char *name, const char *object)
{
	bool is_address = strstr(name, "+0x");

	if (origin == ORIGIN_SYSTEM && kind == FRAME_INTERPRETED)
		return RANK(ORIGIN_SYSTEM) + 2;
	if (origin != ORIGIN_PLUMBING || name_matches(name, START_NAMES))
		return RANK(origin);
	if (name_matches(path_base(object), PYTHON_OBJECTS))
		return is_address ? RANK(origin) : RANK(ORIGIN_SYSTEM) + 1;
	if (is_address && !name_matches(path_base(object), "libc[.-]* libpthread* ld-*"))
		return RANK(ORIGIN_SYSTEM) + 2;
	return RANK(origin);
}

static void take_user_frame(struct wait_finder *finder, const struct location *location,
			    uint32_t line, const char *name, const struct cause *cause,
			    struct wait_path *path)
{
	enum origin origin = own_code_origin(&finder->code, location, line);

	/* Every thread has these, so they tell of no wait. */
	if (origin == ORIGIN_SYSTEM && name_matches(name, START_NAMES))
		origin = ORIGIN_PLUMBING;
	const char *object = location_mapping_name(finder->code.profile, location);
	int rank = rank_of(origin, location->kind, name, object);
	bool is_python =
		!strcmp(object, "[python]") || name_matches(path_base(object), PYTHON_OBJECTS);
	/* Of the system's frames, the outermost has the best name. */
	bool is_own = rank > path->rank || (rank == path->rank && origin > ORIGIN_SYSTEM);

	/* CPython makes its locks of semaphores, and only the GIL of a condition variable. */
	if (path->is_in_python && origin == ORIGIN_SYSTEM &&
	    text_starts_with(public_name(name), "pthread_cond_"))
		cause = &causes[0];
	if (text_starts_with(path_base(object), "_queue.cpython"))
		cause = &causes[1];
	path->is_in_python = is_python;
	path->site.is_idle |= name_matches(name, GO_IDLE_NAMES);
	if (cause && !cause->is_in_kernel) {
		if (cause->overrides || !path->call)
			path->call = keep(finder, cause->name);
	} else if (is_own) {
		path->rank = rank;
		path->own = line + 1;
		path->call = 0;
	} else if (!path->call && origin != ORIGIN_PLUMBING && !strstr(name, "+0x")) {
		path->call =
			keep_call(finder, line, origin == ORIGIN_SYSTEM ? public_name(name) : name);
	}
}

static void take_location(struct wait_finder *finder, struct stack_node node,
			  struct wait_path *path)
{
	const struct profile *profile = finder->code.profile;
	const struct location *location = profile_location(profile, node.location);

	for (uint32_t i = location->line_count; i-- > 0;) {
		uint32_t id = location_name(profile, location, location->line_count - 1 - i);
		const char *name = profile_text(profile, id);

		if (!strcmp(name, NOT_WOKEN)) {
			*path = (struct wait_path){ .site = { .is_wakeup = true,
							      .waiter_stack = node.caller } };
		} else if (text_starts_with(name, WOKEN_PREFIX) && text_ends_with(name, "]")) {
			name += strlen(WOKEN_PREFIX);
			*path = (struct wait_path){ .site.is_wakeup = true };
			path->site.waiter_stack = node.caller;
			path->site.waker = pool_intern(&finder->code.texts, name, strlen(name) - 1);
		} else if (location->kind == FRAME_KERNEL ||
			   /* Folded stacks do not say which frames are the kernel's. */
			   (!location->mapping &&
			    (path->is_in_kernel ||
			     name_matches(name,
					  "entry_SYSCALL* el0*_sync* asm_exc_* __*_sys_*")))) {
			take_kernel_frame(finder, name, cause_of(finder, id), path);
		} else if (*name) {
			take_user_frame(finder, location, location->first_line + i, name,
					cause_of(finder, id), path);
		}
	}
}

static struct wait_path *path_of(struct wait_finder *finder, uint32_t stack)
{
	const struct profile *profile = finder->code.profile;
	AUTO_VEC vec_u32 unknown = { 0 };
	uint32_t known = stack;

	/* The first path is that of the empty stack. */
	vec_extend_to(&finder->paths, 1);
	*vec_slot(&finder->by_stack, 0) = 1;
	for (; !*vec_slot(&finder->by_stack, known); known = profile_stack(profile, known).caller)
		vec_push(&unknown, known);
	struct wait_path path = *vec_slot(&finder->paths, finder->by_stack.items[known] - 1);

	path.site.function = 0;
	while (unknown.count) {
		uint32_t id = unknown.items[--unknown.count];

		take_location(finder, profile_stack(profile, id), &path);
		vec_push(&finder->paths, path);
		finder->by_stack.items[id] = finder->paths.count;
	}
	return vec_slot(&finder->paths, finder->by_stack.items[stack] - 1);
}

static uint32_t describe(struct wait_finder *finder, const struct wait_site *site)
{
	const char *call = text_of(finder, site->call);
	const char *system_call = text_of(finder, site->system_call);

	/* The C library's function mostly has the system call's name, or a part of it. */
	if (strstr(system_call, call))
		return site->system_call;
	if (!*system_call || text_starts_with(call, system_call))
		return site->call;
	AUTO_FREE char *both = xasprintf("%s (%s)", call, system_call);

	return keep(finder, both);
}

struct wait_site wait_site_find(struct wait_finder *finder, uint32_t stack)
{
	const struct profile *profile = finder->code.profile;
	struct wait_path *path = path_of(finder, stack);
	struct wait_site *site = &path->site;

	if (site->function)
		return *site;
	site->is_in_kernel = !path->own && path->kernel_root;
	site->function = path->kernel_root ?: keep(finder, "[unknown]");
	site->file = site->line = 0;
	if (path->own) {
		const struct line *line = &profile->lines.items[path->own - 1];
		const struct function *function = profile_function(profile, line->function);

		site->function = keep(finder, profile_text(profile, function->name));
		site->file = keep(finder, profile_text(profile, function->file));
		site->line = line->line > 0 && line->line <= UINT32_MAX ? line->line : 0;
	}
	site->call = path->call;
	site->system_call = path->system_call ?: site->is_wakeup ? 0 : path->in_kernel;
	if (site->is_idle && !site->is_wakeup) {
		site->function = keep(finder, "[idle Go runtime]");
		site->file = site->line = site->call = 0;
	}
	site->in = describe(finder, site);
	site->is_lock = path->rank > RANK(ORIGIN_RUNTIME) &&
			name_matches(text_of(finder, site->call), LOCK_NAMES);
	return *site;
}
