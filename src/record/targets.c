#include "record/targets.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/parse.h"
#include "os/caller.h"
#include "os/cgroup.h"
#include "os/guarded.h"
#include "os/log.h"
#include "os/open.h"
#include "os/procfs.h"
#include "sampler/privileges.h"

#define MAX_COMMAND_LINE (8 << 20)

/* Fails with -ESRCH if it has ended. */
static int add_id(uint32_t id, struct targets *targets, struct session_options *session,
		  struct error *err)
{
	bool is_thread = targets->are_threads;
	const char *kind = is_thread ? "thread" : "process";
	struct task_status status;

	if (vec_u32_has(&session->sampler.targets, id))
		return 0;
	if (!procfs_task_status(id, &status))
		return error_set(err, -ESRCH, "there is no %s %u", kind, id);
	if (!is_thread && status.pid != id)
		return error_set(
			err, -EINVAL,
			"%u is a thread of process %u. Use -t %u for the thread, or -p %u for "
			"the process",
			id, status.pid, id, status.pid);
	AUTO_FREE char *path = xasprintf("/proc/%u/task/%u/stat", status.pid, id);
	AUTO_CLOSE int fd = targets->are_pidfds ? (int)syscall(SYS_pidfd_open, id, 0)
						: open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0 && errno != ESRCH && errno != ENOENT)
		return error_from_errno(err, "cannot watch %s %u", kind, id);
	if (fd < 0 || (status.is_zombie && (is_thread || status.threads <= 1)))
		return error_set(err, -ESRCH, "%s %u has already ended", kind, id);
	targets->has_other_users |= status.owner != caller_uid();
	vec_push(&targets->alive, take_fd(&fd));
	vec_push(&session->sampler.targets, id);
	vec_u32_add_once(&session->pids, status.pid);
	return 0;
}

/* The kernel keeps 15 bytes of a name. The rest is in the path of the program, or of its script. */
static bool has_name(uint32_t pid, const char *name)
{
	char comm[COMM_SIZE + 1] = "";

	procfs_task_name(pid, pid, comm);
	if (strncmp(comm, name, COMM_SIZE - 1) != 0)
		return false;
	if (!strcmp(comm, name))
		return true;
	size_t size = 0;
	AUTO_FREE char *path = xasprintf("/proc/%u/cmdline", pid);
	AUTO_FREE char *words = guarded_read(pid, path, MAX_COMMAND_LINE, &size);

	for (size_t at = 0; words && at < size; at += strlen(words + at) + 1)
		if (!strcmp(path_base(words + at), name))
			return true;
	return false;
}

static int add_name(const char *name, struct targets *targets, struct session_options *session,
		    struct error *err)
{
	AUTO_VEC vec_u32 pids = { 0 };
	bool sees_all = perf_access_check(PERF_ACCESS_ALL_TASKS, err) == 0, is_found = false;
	struct task_status status;
	size_t others = 0;

	procfs_list_ids("/proc", &pids);
	vec_for_each(pid, &pids) {
		if (*pid == (uint32_t)getpid() || !has_name(*pid, name))
			continue;
		if (!sees_all && procfs_task_status(*pid, &status) && status.owner != getuid()) {
			others++;
			continue;
		}
		int rc = add_id(*pid, targets, session, err);

		if (rc < 0 && rc != -ESRCH)
			return rc;
		is_found |= rc == 0;
	}
	if (others && !is_found)
		return error_set(err, -EPERM, "\"%s\" is another user's process. Use sudo", name);
	if (others)
		say("Leaving out other users' \"%s\", which takes sudo.", name);
	return is_found ? 0 : error_set(err, -ESRCH, "there is no process named \"%s\"", name);
}

static int find_tasks(const text_list *words, struct targets *targets,
		      struct session_options *session, struct error *err)
{
	AUTO_CLOSE int own_pidfd = (int)syscall(SYS_pidfd_open, getpid(), 0); /* since Linux 5.3 */
	SCOPED(text_list_deinit) text_list missing = { 0 };
	uint64_t id;

	targets->are_threads = session->sampler.selection == SELECT_THREADS;
	targets->are_pidfds = !targets->are_threads && own_pidfd >= 0;
	file_allow_many();
	vec_for_each(word, words) {
		int rc = parse_number(*word, 1, INT32_MAX, &id)
				 ? add_id(id, targets, session, err)
				 : add_name(*word, targets, session, err);

		if (rc == -ESRCH)
			vec_push(&missing, xstrdup(err->text));
		else if (rc < 0)
			return rc;
	}
	if (missing.count && !targets->alive.count)
		return error_set(err, -ESRCH, "%s%s. `%s` lists those that there are",
				 missing.items[0],
				 missing.count > 1 ? ", and no other target is left" : "",
				 targets->are_threads ? "ps -eL" : "ps -e");
	vec_for_each(reason, &missing)
		say("Leaving out one target: %s.", *reason);
	return 0;
}

int targets_find(const text_list *words, const char *cgroup, struct targets *targets,
		 struct session_options *session, struct error *err)
{
	if (words->count)
		return find_tasks(words, targets, session, err);
	if (!cgroup)
		return 0;
	session->sampler.cgroup_fd = cgroup_open(cgroup, err);
	return session->sampler.cgroup_fd < 0 ? session->sampler.cgroup_fd : 0;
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
