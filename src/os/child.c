#include "os/child.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"
#include "os/caller.h"

#define STATUS_NOT_RUN 127
#define STATUS_SIGNALLED 128
#define POLL_INTERVAL_MS 50

/* A change of user clears the death signal, so this comes after it. */
static void become_daemon(int messages_fd)
{
	setsid();
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	dup2(messages_fd, STDOUT_FILENO);
	dup2(messages_fd, STDERR_FILENO);
}

/* Waits for one byte through the gate. If it cannot run the program, it sends back the errno. */
static _Noreturn void run(const struct child_options *options, int gate_fd)
{
	char go;

	if (read(gate_fd, &go, 1) != 1)
		_exit(STATUS_NOT_RUN);
	int failure = options->enter ? -options->enter(options->context) : 0;

	failure = failure ?: options->as_root ? 0 : -caller_become();
	if (!failure) {
		if (options->is_daemon)
			become_daemon(options->messages_fd);
		if (options->stdout_to_stderr)
			dup2(STDERR_FILENO, STDOUT_FILENO);
		signals_restore();
		execvp(options->argv[0], options->argv);
		failure = errno;
	}
	send(gate_fd, &failure, sizeof(failure), MSG_NOSIGNAL);
	_exit(STATUS_NOT_RUN);
}

int child_prepare(const struct child_options *options, struct child *child, struct error *err)
{
	const char *program = options->argv[0];
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_from_errno(err, "cannot start %s", program);
	AUTO_CLOSE int ours = ends[0];
	AUTO_CLOSE int theirs = ends[1];
	pid_t pid = fork();

	if (pid < 0)
		return error_from_errno(err, "cannot start %s", program);
	if (pid == 0) {
		close(ours);
		run(options, theirs);
	}
	*child = (struct child){ pid, program, (int)syscall(SYS_pidfd_open, pid, 0),
				 take_fd(&ours) };
	return 0;
}

int child_release(struct child *child, struct error *err)
{
	AUTO_CLOSE int gate_fd = take_fd(&child->gate_fd);
	int failure = 0;

	if (send(gate_fd, "", 1, MSG_NOSIGNAL) < 0)
		failure = errno;
	else if (recv(gate_fd, &failure, sizeof(failure), MSG_WAITALL) != sizeof(failure))
		return 0;
	waitpid(child->pid, NULL, 0);
	bool lacks_rights = failure == EACCES && caller_uid() != geteuid();
	bool not_on_path = failure == ENOENT && !strchr(child->program, '/');

	return error_set(
		err, -failure, "cannot run %s: %s%s%s", child->program, strerror(failure),
		lacks_rights ? ". It runs as the user behind sudo, unless you add --as-root" : "",
		not_on_path ? ". It is not on PATH (sudo sets its own): give its path" : "");
}

bool child_has_ended(const struct child *child)
{
	siginfo_t end = { 0 };

	return waitid(P_PID, child->pid, &end, WEXITED | WNOHANG | WNOWAIT) < 0 || end.si_pid;
}

void child_pass_on(const struct child *child, struct stop_request request)
{
	if (child->pid && request.number && !request.from_terminal)
		kill(child->pid, request.number);
}

struct child_end child_wait(struct child *child, int signal_fd)
{
	struct pollfd polled[] = { { child->pidfd, POLLIN, 0 }, { signal_fd, POLLIN, 0 } };
	struct child_end end = { 0 };
	int status = 0;

	for (bool has_ended = false; !has_ended;) {
		poll(polled, ARRAY_SIZE(polled), child->pidfd < 0 ? POLL_INTERVAL_MS : -1);
		has_ended = child_has_ended(child);
		struct stop_request request = signals_take(signal_fd);

		child_pass_on(child, request);
		end.was_asked |= request.number != 0;
	}
	waitpid(child->pid, &status, 0);
	child_deinit(child);
	end.status =
		WIFSIGNALED(status) ? STATUS_SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status);
	return end;
}

void child_deinit(struct child *child)
{
	if (!child->pid)
		return;
	if (child->gate_fd >= 0) {
		close(child->gate_fd);
		waitpid(child->pid, NULL, 0);
	}
	close_fd_at(&child->pidfd);
	*child = (struct child){ 0 };
}
