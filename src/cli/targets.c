#include "cli/targets.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "source/procfs.h"

static int open_target(uint32_t id, struct targets *targets, uint32_t *pid, struct error *err)
{
	bool is_thread = targets->are_threads;
	const char *kind = is_thread ? "thread" : "process";
	struct task_status status;

	if (!procfs_task_status(id, &status))
		return error_set(err, -ESRCH, "there is no %s %u. `%s` lists those that there are",
				 kind, id, is_thread ? "ps -eL" : "ps -e");
	if (!is_thread && status.pid != id)
		return error_set(
			err, -ESRCH,
			"%u is a thread of process %u. Use -t %u for the thread, or -p %u for "
			"the process",
			id, status.pid, id, status.pid);
	if (status.is_zombie && (is_thread || status.threads <= 1))
		return error_set(err, -ESRCH, "%s %u has already ended", kind, id);
	AUTO_FREE char *path = xasprintf("/proc/%u/task/%u/stat", status.pid, id);
	int fd = targets->are_pidfds ? (int)syscall(SYS_pidfd_open, id, 0)
				     : open(path, O_RDONLY | O_CLOEXEC);

	*pid = status.pid;
	return fd < 0 ? error_from_errno(err, "cannot watch %s %u", kind, id) : fd;
}

int targets_open(const vec_u32 *ids, bool are_threads, struct targets *targets, vec_u32 *pids,
		 struct error *err)
{
	AUTO_CLOSE int own_pidfd = (int)syscall(SYS_pidfd_open, getpid(), 0); /* since Linux 5.3 */

	targets->are_threads = are_threads;
	targets->are_pidfds = !are_threads && own_pidfd >= 0;
	vec_for_each(id, ids) {
		uint32_t pid = 0;
		int fd = open_target(*id, targets, &pid, err);

		if (fd < 0)
			return fd;
		vec_push(&targets->alive, fd);
		vec_u32_add_once(pids, pid);
	}
	return 0;
}

void targets_deinit(struct targets *targets)
{
	vec_for_each(fd, &targets->alive)
		close(*fd);
	vec_free(&targets->alive);
}

static bool has_ended(const struct targets *targets, int fd)
{
	char text[1024] = "";

	if (targets->are_pidfds)
		return fd_is_readable(fd);
	if (pread(fd, text, sizeof(text) - 1, 0) <= 0)
		return true;
	char state = *procfs_stat_field(text, STAT_STATE);
	unsigned long threads = strtoul(procfs_stat_field(text, STAT_THREADS), NULL, 10);

	return (state == 'Z' || state == 'X') && (targets->are_threads || threads <= 1);
}

bool targets_have_ended(struct targets *targets)
{
	/* One that is alive settles it. */
	while (targets->alive.count) {
		int fd = targets->alive.items[targets->alive.count - 1];

		if (!has_ended(targets, fd))
			return false;
		close(fd);
		targets->alive.count--;
	}
	return true;
}
