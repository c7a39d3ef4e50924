#include "os/open.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/vec.h"

#define MAX_LINKS 40
#define MAX_DEPTH 256

/* The kernel is never asked for "..", nor to follow a link: we keep the way back ourselves. */
struct walk {
	int root_fd;
	VEC(int) entered;
	char *path, *rest;
	unsigned links;
};

static void leave_to(struct walk *walk, size_t depth)
{
	while (walk->entered.count > depth)
		close(walk->entered.items[--walk->entered.count]);
}

static int current(const struct walk *walk)
{
	return walk->entered.count ? walk->entered.items[walk->entered.count - 1] : walk->root_fd;
}

static int follow(struct walk *walk, int link_fd)
{
	char target[PATH_MAX] = "";

	if (++walk->links > MAX_LINKS)
		return -ELOOP;
	if (readlinkat(link_fd, "", target, sizeof(target) - 1) < 0)
		return -errno;
	char *before = walk->path;

	walk->path = walk->rest ? xasprintf("%s/%s", target, walk->rest) : xstrdup(target);
	walk->rest = walk->path;
	free(before);
	if (*target == '/')
		leave_to(walk, 0);
	return 0;
}

static int step(struct walk *walk, const char *name, int flags)
{
	struct stat status;

	if (!strcmp(name, "..") && walk->entered.count)
		leave_to(walk, walk->entered.count - 1);
	if (!*name || !strcmp(name, ".") || !strcmp(name, ".."))
		return 0;
	AUTO_CLOSE int fd = openat(current(walk), name, O_PATH | O_NOFOLLOW | O_CLOEXEC);

	if (fd < 0 || fstat(fd, &status) < 0)
		return -errno;
	if (S_ISLNK(status.st_mode))
		return follow(walk, fd);
	if (!S_ISDIR(status.st_mode) && (walk->rest || (flags & O_DIRECTORY)))
		return -ENOTDIR;
	if (walk->entered.count == MAX_DEPTH)
		return -ENAMETOOLONG;
	vec_push(&walk->entered, take_fd(&fd));
	return 0;
}

int path_walk_in_root(int root_fd, const char *path, int flags)
{
	struct walk walk = { root_fd, .path = xstrdup(path) };
	int rc = *path ? 0 : -ENOENT;

	for (walk.rest = walk.path; rc == 0 && walk.rest;)
		rc = step(&walk, strsep(&walk.rest, "/"), flags);
	int fd = rc < 0 ? -1 : fcntl(current(&walk), F_DUPFD_CLOEXEC, 0);
	int failure = rc < 0 ? -rc : errno;

	leave_to(&walk, 0);
	vec_free(&walk.entered);
	free(walk.path);
	errno = failure;
	return fd;
}

/* Such a file is regular in name only: reading /proc/kmsg takes the kernel's log away. */
static bool is_kernel_interface(int fd)
{
	static const unsigned long kinds[] = { PROC_SUPER_MAGIC,   SYSFS_MAGIC,
					       DEBUGFS_MAGIC,	   TRACEFS_MAGIC,
					       SECURITYFS_MAGIC,   SELINUX_MAGIC,
					       CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC,
					       EFIVARFS_MAGIC };
	struct statfs filesystem = { 0 };

	fstatfs(fd, &filesystem);
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if ((unsigned long)filesystem.f_type == kinds[i])
			return true;
	return false;
}

/* Consumes an O_PATH descriptor. */
static int reopen_regular(int path_fd)
{
	AUTO_CLOSE int owned = path_fd;
	struct stat status;

	if (owned < 0 || fstat(owned, &status) < 0)
		return -1;
	if (!S_ISREG(status.st_mode) || is_kernel_interface(owned)) {
		errno = EINVAL;
		return -1;
	}
	AUTO_FREE char *link = fd_path(owned);

	/* O_NONBLOCK: the owner of a file can hold a lease on it, which would stall us. */
	return open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

int file_open_regular(const char *path)
{
	return reopen_regular(open(path, O_PATH | O_CLOEXEC));
}

static int open_path_in_root(int root_fd, const char *path, int flags)
{
	struct open_how how = {
		.flags = O_PATH | O_CLOEXEC | flags,
		.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
	};
	int fd, tries = 0;

	/* EAGAIN says that a rename or mount anywhere on the host raced with the walk. */
	do
		fd = (int)syscall(SYS_openat2, root_fd, path, &how, sizeof(how));
	while (fd < 0 && errno == EAGAIN && ++tries < 8);
	/* Old container runtimes answer a system call that they do not know with EPERM. */
	return fd < 0 && (errno == ENOSYS || errno == EPERM)
		       ? path_walk_in_root(root_fd, path, flags)
		       : fd;
}

int file_open_in_root(int root_fd, const char *path)
{
	return reopen_regular(open_path_in_root(root_fd, path, 0));
}

int folder_open_in_root(int root_fd, const char *path)
{
	return open_path_in_root(root_fd, path, O_DIRECTORY);
}

void file_allow_many(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
}

int folder_open_root_of(uint32_t tid)
{
	AUTO_FREE char *path = xasprintf("/proc/%u/root", tid);

	return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

char *file_read_regular(const char *path, size_t limit)
{
	AUTO_CLOSE int fd = file_open_regular(path);

	return fd < 0 ? NULL : file_read_fd(fd, limit, NULL);
}
