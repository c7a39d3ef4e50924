#include "symbol/worker/process.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "os/fd_message.h"
#include "symbol/worker/protocol.h"

static _Atomic uint64_t cpu_ns_in_all;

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
	const char *path = getenv("LD_LIBRARY_PATH");
	AUTO_FREE char *libraries = path ? xasprintf("LD_LIBRARY_PATH=%s", path) : NULL;
	char *arguments[] = { "ctprof", WORKER_COMMAND, NULL };
	char *environment[] = { libraries, NULL };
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
	int rc = posix_spawn(pid, executable, &actions, &attributes, arguments, environment);

	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	for (int fd = 0; fd < WORKER_FD_END; fd++)
		close_fd_at(&moved[fd]);
	return -rc;
}

int worker_process_start(const struct object *object, struct worker_process *worker)
{
	int ends[2];
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return -errno;
	AUTO_CLOSE int ours = ends[0];
	AUTO_CLOSE int theirs = ends[1];
	const int fds[WORKER_FD_END] = {
		[0 ... WORKER_OBJECT - 1] = -1,	       [WORKER_OBJECT] = object->fd,
		[WORKER_DEBUG] = object->debug_fd,     [WORKER_SUPPLEMENT] = object->supplement_fd,
		[WORKER_PACKAGE] = object->package_fd, [WORKER_BROKER] = theirs,
	};
	int rc = spawn(fds, &pid);

	if (rc == 0)
		*worker = (struct worker_process){ pid, .broker_fd = take_fd(&ours) };
	return rc;
}

char *worker_process_receive(const struct worker_process *worker)
{
	char path[PATH_MAX];
	ssize_t length = recv(worker->broker_fd, path, sizeof(path), MSG_DONTWAIT);
	size_t skip = strlen(WORKER_FOLDER);

	if (length <= 0)
		return NULL;
	if ((size_t)length <= skip || memcmp(path, WORKER_FOLDER, skip) != 0)
		skip = 0;
	return xstrndup(path + skip, length - skip);
}

char *worker_process_ask(const struct object *object, int kind, struct bytes request,
			 int timeout_ms, size_t *size)
{
	AUTO_CLOSE int request_fd = file_from_memory(request.data, request.size);
	AUTO_CLOSE int answers_fd = file_from_memory("", 0);
	struct worker_process worker = { 0 };

	if (request_fd < 0 || answers_fd < 0 || worker_process_start(object, &worker) != 0)
		return NULL;
	fd_message_send(worker.broker_fd, kind, request_fd);
	fd_message_send(worker.broker_fd, 0, answers_fd);
	poll(&(struct pollfd){ worker.broker_fd, POLLIN, 0 }, 1, timeout_ms);
	worker_process_end(&worker);
	return file_read_from_start(answers_fd, MAX_ANSWER_BYTES, size);
}

int worker_process_end(struct worker_process *worker)
{
	int status = 0;

	worker_process_count_cpu(worker);
	kill(worker->pid, SIGKILL);
	while (waitpid(worker->pid, &status, 0) < 0 && errno == EINTR)
		continue;
	close_fd_at(&worker->broker_fd);
	return status;
}

void worker_process_count_cpu(struct worker_process *worker)
{
	struct timespec used;
	clockid_t clock;

	if (clock_getcpuclockid(worker->pid, &clock) != 0 || clock_gettime(clock, &used) < 0)
		return;
	cpu_ns_in_all += timespec_ns(used) - worker->cpu_ns;
	worker->cpu_ns = timespec_ns(used);
}

uint64_t worker_processes_cpu_ns(void)
{
	return cpu_ns_in_all;
}

size_t worker_process_memory(const struct worker_process *worker)
{
	static const char field[] = "\nRssAnon:";
	AUTO_FREE char *status = file_read_textf("/proc/%d/status", worker->pid);
	const char *size = status ? strstr(status, field) : NULL;

	return size ? strtoull(size + strlen(field), NULL, 10) << 10 : SIZE_MAX;
}
