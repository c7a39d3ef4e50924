#include "record/dump.h"

#include <unistd.h>

#include "base/file.h"
#include "os/procfs.h"
#include "shim/channel.h"

#define DUMP_HZ 999
#define FIRST_ROUND_NS (5 * NS_PER_MS)
#define LAST_ROUND_NS (80 * NS_PER_MS)
#define KERNEL_THREAD_FLAG 0x200000 /* PF_KTHREAD */

struct thread {
	uint32_t pid, tid;
};

typedef VEC(struct thread) thread_list;

void dump_configure(struct session_options *options)
{
	struct sampler_options *sampler = &options->sampler;
	long most_hz = counter_rate_limit();

	options->timeline = options->no_driver_threads = sampler->samples_off_cpu = true;
	sampler->kind = SAMPLER_BPF;
	sampler->hz = most_hz < DUMP_HZ ? most_hz : DUMP_HZ;
}

static void list_threads(const struct session *session, thread_list *threads)
{
	const struct sampler_options *sampler = &session->options->sampler;
	AUTO_VEC vec_u32 pids = { 0 };

	session_list_targets(session, &pids);
	vec_for_each(pid, &pids) {
		AUTO_VEC vec_u32 tids = { 0 };

		if (*pid != (uint32_t)getpid())
			procfs_list_threads(*pid, &tids);
		vec_for_each(tid, &tids)
			if (sampler->selection != SELECT_THREADS ||
			    vec_u32_has(&sampler->targets, *tid))
				vec_push(threads, (struct thread){ *pid, *tid });
	}
}

/* It is not if it has ended, or is one of those whose waits the recorder leaves out. */
static bool is_expected(struct thread thread)
{
	AUTO_FREE char *path = xasprintf("/proc/%u/task/%u/stat", thread.pid, thread.tid);
	AUTO_FREE char *stat = file_read_text(path);

	return stat && !strchr("ZX", *procfs_stat_field(stat, STAT_STATE)) &&
	       !(strtoul(procfs_stat_field(stat, STAT_FLAGS), NULL, 10) & KERNEL_THREAD_FLAG) &&
	       !strstr(stat, " (" CHANNEL_NAME ") ");
}

static void note_caught(void *caught, const struct resolved_sample *sample, uint32_t stack)
{
	(void)stack;
	intmap_put(caught, sample->event->tid, 1);
}

static void keep_missing(thread_list *threads, const struct intmap *caught)
{
	size_t kept = 0;

	vec_for_each(thread, threads)
		if (!intmap_get(caught, thread->tid) && is_expected(*thread))
			threads->items[kept++] = *thread;
	threads->count = kept;
}

static void add_missing(struct profile *profile, struct thread thread)
{
	char comm[COMM_SIZE + 1] = "", name[COMM_SIZE + 1] = "";
	struct task task = { thread.pid, thread.tid, .cpu = NO_ID };

	procfs_task_name(thread.pid, thread.pid, comm);
	procfs_task_name(thread.pid, thread.tid, name);
	task.comm = profile_string(profile, comm);
	task.thread = profile_string(profile, name);
	profile_add_sample(profile,
			   (struct sample){ .labels = profile_intern_task(profile, &task) });
}

/* A round ends with all threads that are off their CPUs. The others need a tick before that. */
void dump_record(struct session *session, struct recording *recording)
{
	SCOPED(intmap_deinit) struct intmap caught = { 0 };
	AUTO_VEC thread_list missing = { 0 };
	uint64_t round_ns = FIRST_ROUND_NS;

	list_threads(session, &missing);
	session->builder->listener = (struct builder_listener){ note_caught, &caught };
	do {
		session_start(session);
		usleep(round_ns / 1000);
		session_stop(session);
		keep_missing(&missing, &caught);
		round_ns *= 2;
	} while (missing.count && round_ns <= LAST_ROUND_NS);
	session_finish(session, recording);
	vec_for_each(thread, &missing)
		add_missing(recording->profile, *thread);
}
