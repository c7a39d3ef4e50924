#include "sampler/perf/tasks.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/pace.h"
#include "os/caller.h"
#include "os/cgroup.h"
#include "os/procfs.h"

#define SWEEP_INTERVAL_NS NS_PER_S
#define SWEEPS_PER_FULL_ONE 64
#define MEMBERS_INTERVAL_NS (50 * NS_PER_MS)

/* A main thread's entry stands for its process too. */
struct task {
	uint32_t pid, tid;
	char name[COMM_SIZE + 1];
	uint64_t known_since_ns;
	uint32_t gaps; /* in the side band, up to when it was last checked */
	bool has_name, has_user_side, has_exited, is_gone;
	bool is_in_exec; /* its registers may still be those of the old program */
	bool awaits_map; /* of the program that it has begun to run */
	bool is_selected;

	/* These are of the process. */
	struct image_id image;
	uint32_t uid;
	bool has_uid;
	bool is_all_selected, has_selected_thread, awaits_exec;
};

struct perf_tasks {
	const struct sampler_options *options;
	enum task_filter filter;
	bool is_per_thread;
	struct intmap by_tid;
	uint64_t start_ns, now_ns, next_sweep_ns;
	uint32_t gaps, swept_gaps, sweeps;
	uint64_t unfollowed;
	struct pace members_pace;
	VEC(struct event *) stackless; /* this batch's samples in the kernel with an empty copy */
};

static struct task *begin_task(struct perf_tasks *tasks, uint32_t pid, uint32_t tid)
{
	struct task *task = intmap_get_pointer(&tasks->by_tid, tid) ?: xmalloc(sizeof(*task));

	*task = (struct task){
		.pid = pid,
		.tid = tid,
		.known_since_ns = tasks->now_ns,
		.gaps = tasks->gaps,
		.uid = UINT32_MAX,
		.image.start_time = tasks->now_ns,
	};
	intmap_put_pointer(&tasks->by_tid, tid, task);
	return task;
}

/* After a gap, its id may have gone to another task, and its name may be another. */
static struct task *known_task(struct perf_tasks *tasks, uint32_t pid, uint32_t tid)
{
	struct task *task = intmap_get_pointer(&tasks->by_tid, tid);
	struct task_origin origin;

	if (!task || task->pid != pid)
		return NULL;
	if (task->gaps == tasks->gaps)
		return task;
	if (procfs_task_origin(pid, tid, &origin) && origin.start_ns > task->known_since_ns)
		return NULL;
	task->gaps = tasks->gaps;
	task->has_name = task->awaits_exec = false;
	return task;
}

/* Whether it may have begun after we did. */
static bool is_young(const struct perf_tasks *tasks, const struct task_origin *origin)
{
	return origin->start_ns + TASK_START_SLACK_NS >= tasks->start_ns;
}

/*
 * For a process whose fork may have fallen in a gap. Nothing tells whose orphan init has adopted,
 * nor which thread of a process has forked.
 */
static bool descends_from_target(struct perf_tasks *tasks, uint32_t pid)
{
	struct task_origin origin;

	if (!procfs_task_origin(pid, pid, &origin)) {
		tasks->unfollowed++;
		return false;
	}
	while (is_young(tasks, &origin)) {
		const struct task *parent = known_task(tasks, origin.parent_pid, origin.parent_pid);

		if (parent && parent->is_all_selected)
			return true;
		tasks->unfollowed +=
			origin.parent_pid == 1 || (parent && parent->has_selected_thread);
		if (parent || origin.parent_pid == 1)
			break;
		if (!procfs_task_origin(origin.parent_pid, origin.parent_pid, &origin))
			break;
	}
	return false;
}

/* Likewise for a thread. */
static bool may_be_of_selected_thread(struct perf_tasks *tasks, uint32_t pid, uint32_t tid)
{
	const struct task *process = known_task(tasks, pid, pid);
	struct task_origin origin;

	return process && process->has_selected_thread &&
	       (!procfs_task_origin(pid, tid, &origin) || is_young(tasks, &origin));
}

/* For one whose fork we did not see. By the time we look, its id may be a later one's. */
static uint64_t start_of_process(const struct perf_tasks *tasks, uint32_t pid)
{
	struct task_origin origin;

	if (!procfs_task_origin(pid, pid, &origin) || origin.start_ns > tasks->now_ns)
		return tasks->now_ns;
	return origin.start_ns ?: 1; /* 0 would mean unknown */
}

static struct task *get_task(struct perf_tasks *tasks, uint32_t pid, uint32_t tid)
{
	struct task *task = known_task(tasks, pid, tid);

	if (task)
		return task;
	task = begin_task(tasks, pid, tid);
	if (pid == tid)
		task->image.start_time = start_of_process(tasks, pid);
	if (!tasks->gaps)
		return task;
	/* It may have begun at any time until now. */
	task->known_since_ns = clock_now_ns();
	if (tasks->filter == FILTER_DESCENDANTS && pid == tid)
		task->is_all_selected =
			!tasks->options->no_children && descends_from_target(tasks, pid);
	else if (tasks->filter == FILTER_DESCENDANTS)
		tasks->unfollowed += may_be_of_selected_thread(tasks, pid, tid);
	return task;
}

static const char *name_of(struct task *task)
{
	if (!task->has_name)
		procfs_task_name(task->pid, task->tid, task->name);
	task->has_name = true;
	return task->name;
}

/* Names are read at the start: by a thread's first sample, it may have run another program. */
static void read_names(struct perf_tasks *tasks, uint32_t pid)
{
	AUTO_VEC vec_u32 tids = { 0 };

	procfs_list_threads(pid, &tids);
	vec_for_each(tid, &tids)
		name_of(get_task(tasks, pid, *tid));
}

static void select_target(struct perf_tasks *tasks, uint32_t id)
{
	struct task_status status;

	if (!procfs_task_status(id, &status))
		return;
	read_names(tasks, status.pid);
	struct task *task = get_task(tasks, status.pid, id);

	task->is_selected = true;
	task->is_all_selected = tasks->options->selection == SELECT_PROCESSES;
	task->awaits_exec = tasks->options->targets_await_exec;
	task->uid = task->awaits_exec ? caller_uid() : status.owner;
	get_task(tasks, status.pid, status.pid)->has_selected_thread = !task->is_all_selected;
}

static bool has_ended(uint32_t pid)
{
	struct task_status status;

	return !procfs_task_status(pid, &status) || status.is_zombie;
}

/* Moving to another cgroup sends no record. A process that has ended stays as it was last seen. */
static void read_members(struct perf_tasks *tasks)
{
	SCOPED(intmap_deinit) struct intmap members = { 0 };
	AUTO_VEC vec_u32 pids = { 0 };

	cgroup_list_processes(tasks->options->cgroup_fd, &pids);
	vec_for_each(pid, &pids) {
		intmap_put(&members, *pid, 1);
		get_task(tasks, *pid, *pid)->is_all_selected = true;
	}
	intmap_for_each(slot, &tasks->by_tid) {
		struct task *task = intmap_slot_pointer(slot);

		if (task->is_all_selected && !task->has_exited && !intmap_get(&members, task->pid))
			task->is_all_selected = has_ended(task->pid);
	}
}

struct perf_tasks *perf_tasks_new(const struct sampler_options *options, const vec_u32 *targets,
				  enum task_filter filter, bool is_per_thread)
{
	struct perf_tasks *tasks = xmalloc(sizeof(*tasks));
	AUTO_VEC vec_u32 pids = { 0 };
	uint64_t now_ns = clock_now_ns();

	*tasks = (struct perf_tasks){ options, filter, is_per_thread, .start_ns = now_ns,
				      .now_ns = now_ns };
	vec_for_each(id, targets)
		select_target(tasks, *id);
	if (options->selection == SELECT_NAMESPACE)
		procfs_list_ids("/proc", &pids);
	else if (options->selection == SELECT_CGROUP)
		cgroup_list_processes(options->cgroup_fd, &pids);
	vec_for_each(pid, &pids)
		read_names(tasks, *pid);
	if (filter == FILTER_CGROUP)
		read_members(tasks);
	return tasks;
}

void perf_tasks_free(struct perf_tasks *tasks)
{
	if (!tasks)
		return;
	intmap_deinit_and_free(&tasks->by_tid);
	vec_free(&tasks->stackless);
	free(tasks);
}

bool perf_tasks_select(struct perf_tasks *tasks, uint32_t pid, uint32_t tid)
{
	/* The id is 0 for the idle task and outside our namespace, and -1 once it is reaped. */
	if ((int32_t)pid <= 0 || (int32_t)tid <= 0)
		return false;
	const struct task *process = get_task(tasks, pid, pid);

	return !process->awaits_exec && (tasks->filter == FILTER_NONE || process->is_all_selected ||
					 get_task(tasks, pid, tid)->is_selected);
}

/* A process that has already ended is taken to have its parent's user. */
static uint32_t uid_of(const struct perf_tasks *tasks, struct task *process)
{
	struct task_status status;

	if (tasks->is_per_thread)
		return getuid();
	if (!process->has_uid && procfs_task_status(process->pid, &status))
		process->uid = status.owner;
	process->has_uid = true;
	return process->uid;
}

static void note_fork(struct perf_tasks *tasks, const struct event *event)
{
	bool is_selected = perf_tasks_select(tasks, event->parent_pid, event->parent_tid) &&
			   !(tasks->options->no_children && event->pid == event->tid);
	struct task *task = begin_task(tasks, event->pid, event->tid);

	task->is_selected = is_selected && tasks->filter == FILTER_DESCENDANTS;
	task->is_all_selected = is_selected && event->pid == event->tid;
	if (!is_selected)
		return;
	struct task *parent = get_task(tasks, event->parent_pid, event->parent_tid);

	memcpy(task->name, name_of(parent), sizeof(task->name));
	task->has_name = true;
	task->has_user_side = parent->has_user_side;
	task->uid = uid_of(tasks, get_task(tasks, event->parent_pid, event->parent_pid));
}

static void drop_user_stack(struct sample_event *sample)
{
	sample->user_count = 0;
	sample->registers = NULL;
	sample->stack.count = 0;
	sample->end = WALK_NO_USER_STACK;
	sample->known_end = STACK_WHOLE;
}

/* An exec or exit gives up the task's memory some time before its record is written. */
static void amend_stackless(struct perf_tasks *tasks, uint32_t tid)
{
	vec_for_each(sample, &tasks->stackless)
		if ((*sample)->tid == tid)
			drop_user_stack(&(*sample)->sample);
}

static void note_name(struct task *task, const struct event *event)
{
	memcpy(task->name, event->name, sizeof(task->name));
	task->has_name = true;
	if (event->kind != EVENT_EXEC)
		return;
	/* If the main thread has exited, another has now taken its id. */
	task->is_selected &= !task->has_exited;
	task->has_exited = task->awaits_exec = task->has_uid = false;
	task->is_in_exec = task->awaits_map = task->has_user_side = true;
	task->image.exec_count++;
}

/*
 * The exec of a setuid or unreadable file reports an exit, and then goes on to map it. But there
 * the events of a thread end.
 */
static void note_map_or_exit(struct perf_tasks *tasks, const struct event *event)
{
	struct task *task = get_task(tasks, event->pid, event->tid);

	task->has_exited = event->kind == EVENT_EXIT;
	tasks->unfollowed += task->has_exited && task->awaits_map && tasks->is_per_thread &&
			     (tasks->filter == FILTER_NONE || task->is_selected);
	task->awaits_map = false;
}

void perf_tasks_note(struct perf_tasks *tasks, const struct event *event)
{
	tasks->now_ns = event->time_ns;
	if (event->kind == EVENT_EXEC || event->kind == EVENT_EXIT)
		amend_stackless(tasks, event->tid);
	if (event->kind == EVENT_GAP)
		tasks->gaps++;
	else if (event->kind == EVENT_FORK)
		note_fork(tasks, event);
	else if (event->kind == EVENT_NAME || event->kind == EVENT_EXEC)
		note_name(get_task(tasks, event->pid, event->tid), event);
	else if (event->kind == EVENT_EXIT || event->kind == EVENT_MAP)
		note_map_or_exit(tasks, event);
}

void perf_tasks_add_sample(struct perf_tasks *tasks, struct event *event, struct event_queue *queue)
{
	struct task *process = get_task(tasks, event->pid, event->pid);
	struct task *task = get_task(tasks, event->pid, event->tid);
	struct sample_event *sample = &event->sample;
	bool is_stackless = sample->kernel_count && sample->user_count && !sample->stack.count;

	memcpy(sample->process_name, name_of(process), sizeof(sample->process_name));
	memcpy(sample->thread_name, name_of(task), sizeof(sample->thread_name));
	sample->image = process->image;
	sample->uid = uid_of(tasks, process);
	task->has_user_side |= sample->user_count > 0;
	sample->is_kernel_thread = !task->has_user_side && !task->has_exited;
	task->is_in_exec &= sample->kernel_count && !sample->stack.count;
	if (sample->kernel_count && (task->has_exited || task->is_in_exec))
		drop_user_stack(sample);
	struct event *queued = event_queue_add(queue, event);

	if (is_stackless)
		vec_push(&tasks->stackless, queued);
}

/* A task is dropped at the second sweep that finds it gone: until then it may have samples. */
static void sweep(struct perf_tasks *tasks)
{
	/* A thread that calls exec gives up its id without an exit. */
	bool is_full =
		tasks->swept_gaps != tasks->gaps || ++tasks->sweeps % SWEEPS_PER_FULL_ONE == 0;
	AUTO_VEC vec_u32 dropped = { 0 };

	intmap_for_each(slot, &tasks->by_tid) {
		struct task *task = intmap_slot_pointer(slot);
		bool was_gone = task->is_gone;

		if (task->has_exited || was_gone || is_full)
			task->is_gone = kill((pid_t)task->tid, 0) < 0 && errno == ESRCH;
		if (was_gone && task->is_gone)
			vec_push(&dropped, task->tid);
	}
	vec_for_each(tid, &dropped) {
		free(intmap_get_pointer(&tasks->by_tid, *tid));
		intmap_remove(&tasks->by_tid, *tid);
	}
	tasks->swept_gaps = tasks->gaps;
}

void perf_tasks_end_batch(struct perf_tasks *tasks, uint64_t time_ns)
{
	tasks->now_ns = time_ns;
	tasks->stackless.count = 0;
	if (time_ns >= tasks->next_sweep_ns) {
		sweep(tasks);
		tasks->next_sweep_ns = clock_now_ns() + SWEEP_INTERVAL_NS;
	}
	if (tasks->filter == FILTER_CGROUP && pace_begin(&tasks->members_pace, time_ns)) {
		read_members(tasks);
		pace_end(&tasks->members_pace, time_ns, MEMBERS_INTERVAL_NS);
	}
}

uint64_t perf_tasks_unfollowed(const struct perf_tasks *tasks)
{
	return tasks->unfollowed;
}
