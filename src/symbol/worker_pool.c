#include "symbol/worker_pool.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd_message.h"
#include "base/file.h"
#include "object/debug_file.h"
#include "symbol/sandbox.h"

#define MAX_WORKERS 8
#define MAX_SPLIT_FILES 65536
#define DEADLINE_S 120
#define POLL_INTERVAL_MS 1000
#define HURRIED_POLL_INTERVAL_MS 25

struct running {
	size_t task;
	pid_t pid;
	int answers_fd, broker_fd;
	uint64_t deadline_ns;
	char *last_path; /* that it asked for */
	bool is_at_dwarf;
};

struct worker_pool {
	const struct worker_task *tasks;
	worker_done *done;
	void *context;
	uint64_t hurry_ns;
	struct running running[MAX_WORKERS];
	size_t running_count;
};

/* Of all threads' pools. Each pool may have one worker whatever the others have. */
static _Atomic size_t running_in_all;

/* A process is named after the path that it was started by, and "exe" would puzzle in a profile. */
static char *own_executable(void)
{
	static const char always[] = "/proc/self/exe";
	AUTO_FREE char *path = realpath(always, NULL);
	struct stat ours, found;
	bool is_same = path && stat(always, &ours) == 0 && stat(path, &found) == 0 &&
		       file_is_same(&ours, &found);

	return is_same ? TAKE(path) : xstrdup(always);
}

/* It is a fresh image of our executable, so it has none of the targets' stacks in its memory. */
static int spawn(const int fds[WORKER_FD_END], pid_t *pid)
{
	char *arguments[] = { "ctprof", WORKER_COMMAND, NULL }, *environment[] = { NULL };
	AUTO_FREE char *libraries =
		xasprintf("LD_LIBRARY_PATH=%s", getenv("LD_LIBRARY_PATH") ?: "");
	char *with_libraries[] = { libraries, NULL };
	AUTO_FREE char *executable = own_executable();
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	int moved[WORKER_FD_END];
	sigset_t none;

	posix_spawn_file_actions_init(&actions);
	for (int fd = 0; fd < WORKER_FD_END; fd++) {
		/* Out of the way first, or one could land on another that is yet to move. */
		moved[fd] = fds[fd] < 0 ? -1 : fcntl(fds[fd], F_DUPFD_CLOEXEC, WORKER_FD_END);
		if (fds[fd] < 0)
			posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
		else
			posix_spawn_file_actions_adddup2(&actions, moved[fd], fd);
	}
	posix_spawn_file_actions_addclosefrom_np(&actions, WORKER_FD_END);
	/* In a session of its own, it has no terminal, and a second Ctrl-C does not cost names. */
	sigemptyset(&none);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
	int rc = posix_spawn(pid, executable, &actions, &attributes, arguments,
			     getenv("LD_LIBRARY_PATH") ? with_libraries : environment);

	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	for (int fd = 0; fd < WORKER_FD_END; fd++)
		close_fd_at(&moved[fd]);
	return -rc;
}

static int start(struct worker_pool *pool, size_t index)
{
	const struct worker_task *task = &pool->tasks[index];
	AUTO_CLOSE int queries =
		file_from_memory(task->queries, task->count * sizeof(struct query));
	AUTO_CLOSE int answers = file_from_memory("", 0);
	int ends[2];
	pid_t pid;

	if (queries < 0 || answers < 0 ||
	    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return -errno;
	AUTO_CLOSE int ours = ends[0];
	AUTO_CLOSE int theirs = ends[1];
	const int fds[WORKER_FD_END] = {
		[0 ... WORKER_QUERIES - 1] = -1,
		[WORKER_QUERIES] = queries,
		[WORKER_ANSWERS] = answers,
		[WORKER_OBJECT] = task->object->fd,
		[WORKER_DEBUG] = task->object->debug_fd,
		[WORKER_SUPPLEMENT] = task->object->supplement_fd,
		[WORKER_PACKAGE] = task->object->package_fd,
		[WORKER_BROKER] = theirs,
	};
	int rc = spawn(fds, &pid);

	running_in_all += rc == 0;
	if (rc == 0)
		pool->running[pool->running_count++] = (struct running){
			index,
			pid,
			take_fd(&answers),
			take_fd(&ours),
			.deadline_ns = clock_now_ns() + DEADLINE_S * NS_PER_S,
		};
	return rc;
}

enum cause {
	ENDED_ITSELF,
	TIMED_OUT,
	IN_A_HURRY,
};

static char *describe_end(int status, enum cause cause)
{
	if (cause == IN_A_HURRY)
		return xstrdup("there was no time to read all its lines and inlined calls");
	if (cause == TIMED_OUT)
		return xasprintf("reading its symbols took over %d s", DEADLINE_S);
	if (WIFSIGNALED(status))
		return xasprintf(
			"it is damaged, or changed while it was read (the reader got SIG%s)",
			sigabbrev_np(WTERMSIG(status)) ?: "NAL");
	return WEXITSTATUS(status) ? xstrdup("it is damaged, or too large (the reader gave up)")
				   : NULL;
}

static void finish(struct worker_pool *pool, struct running *worker, enum cause cause)
{
	size_t size = 0;
	int status = 0;

	/* An honest worker has closed the socket by exiting, and its status is settled. */
	kill(worker->pid, SIGKILL);
	while (waitpid(worker->pid, &status, 0) < 0 && errno == EINTR)
		continue;
	lseek(worker->answers_fd, 0, SEEK_SET);
	AUTO_FREE char *answers = file_read_fd(worker->answers_fd, MAX_ANSWER_BYTES, &size);
	cause = WIFEXITED(status) ? ENDED_ITSELF : cause;
	AUTO_FREE char *failure = describe_end(status, cause);
	struct worker_result result = { answers, size,
					cause == IN_A_HURRY ? WORKER_HURRIED : WORKER_DONE,
					failure };

	/* As by the kernel, when memory is short. */
	if (cause == ENDED_ITSELF && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL)
		result.end = WORKER_PREVENTED;
	pool->done(pool->context, worker->task, &result);
	close(worker->answers_fd);
	close(worker->broker_fd);
	free(worker->last_path);
	*worker = pool->running[--pool->running_count];
	running_in_all--;
}

/* Returns false if the worker is gone. */
static bool serve(const struct worker_pool *pool, struct running *worker)
{
	AUTO_FREE char *path = sandbox_receive_request(worker->broker_fd);
	struct object *object = pool->tasks[worker->task].object;

	if (!path)
		return false;
	if (!strcmp(path, WORKER_AT_DWARF)) {
		worker->is_at_dwarf = true;
		return true;
	}
	if (!*path) {
		if (worker->last_path && object->split_paths.count < MAX_SPLIT_FILES)
			vec_push(&object->split_paths, TAKE(worker->last_path));
		return true;
	}
	AUTO_CLOSE int fd = debug_file_open_split(object, path);

	fd_message_send(worker->broker_fd, 0, fd);
	free(worker->last_path);
	worker->last_path = TAKE(path);
	return true;
}

static void attend(struct worker_pool *pool)
{
	struct pollfd polled[MAX_WORKERS];

	for (size_t i = 0; i < pool->running_count; i++)
		polled[i] = (struct pollfd){ pool->running[i].broker_fd, POLLIN, 0 };
	poll(polled, pool->running_count,
	     pool->hurry_ns ? HURRIED_POLL_INTERVAL_MS : POLL_INTERVAL_MS);
	for (size_t i = pool->running_count; i-- > 0;) {
		struct running *worker = &pool->running[i];

		if (polled[i].revents && !serve(pool, worker))
			finish(pool, worker, ENDED_ITSELF);
		else if (clock_now_ns() > worker->deadline_ns)
			finish(pool, worker, TIMED_OUT);
		else if (worker->is_at_dwarf && pool->hurry_ns && clock_now_ns() > pool->hurry_ns)
			finish(pool, worker, IN_A_HURRY);
	}
}

static size_t worker_limit(void)
{
	cpu_set_t allowed;
	size_t cpus =
		sched_getaffinity(0, sizeof(allowed), &allowed) ? MAX_WORKERS : CPU_COUNT(&allowed);

	return cpus < MAX_WORKERS ? cpus : MAX_WORKERS;
}

void workers_run(const struct worker_task *tasks, size_t count, uint64_t hurry_ns,
		 worker_done *done, void *context)
{
	struct worker_pool pool = { tasks, done, context, .hurry_ns = hurry_ns };
	size_t limit = worker_limit(), next = 0;

	while (next < count || pool.running_count) {
		if (next == count || (pool.running_count && running_in_all >= limit)) {
			attend(&pool);
			continue;
		}
		int rc = start(&pool, next);

		if (rc < 0) {
			AUTO_FREE char *failure =
				xasprintf("cannot start a reader: %s", strerror(-rc));

			done(context, next,
			     &(struct worker_result){ .end = WORKER_PREVENTED,
						      .failure = failure });
		}
		next++;
	}
}
