#include "base/path_walk.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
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
