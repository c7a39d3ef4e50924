#include "os/folder.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/memory.h"
#include "os/caller.h"

#define MAX_LINKS 40
#define AS_FOLDER (O_PATH | O_DIRECTORY | O_CLOEXEC)

struct walk {
	unsigned links;
	struct error *err;
};

bool file_is_ours(const struct stat *status)
{
	return status->st_uid == 0 || status->st_uid == caller_uid();
}

bool file_is_planted(const struct stat *status, const struct stat *folder)
{
	return geteuid() == 0 && !file_is_ours(status) && (folder->st_mode & S_IWOTH) &&
	       (folder->st_mode & S_ISVTX);
}

char *link_read(int fd)
{
	char target[PATH_MAX];
	ssize_t length = readlinkat(fd, "", target, sizeof(target));

	return xstrndup(target, length > 0 ? length : 0);
}

static int open_or_fail(struct walk *walk, int parent_fd, const char *name, int flags)
{
	int fd = openat(parent_fd, name, flags);

	return fd < 0 ? error_set_bare(walk->err, errno) : fd;
}

/* fstat() cannot fail on an open descriptor. For any other, this is all zeros. */
static struct stat status_of(int fd)
{
	struct stat status = { 0 };

	fstat(fd, &status);
	return status;
}

static int walk_path(struct walk *walk, int start_fd, const char *path, bool makes);

static int follow(struct walk *walk, int parent_fd, const char *name, bool must_be_ours)
{
	AUTO_CLOSE int link_fd =
		open_or_fail(walk, parent_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	struct stat link = status_of(link_fd), parent = status_of(parent_fd);
	struct statfs filesystem = { 0 };

	if (link_fd < 0)
		return link_fd;
	if (!S_ISLNK(link.st_mode) || ++walk->links > MAX_LINKS)
		return error_set_bare(walk->err, S_ISLNK(link.st_mode) ? ELOOP : ENOTDIR);
	fstatfs(link_fd, &filesystem);
	/* What /proc/PID/root reads as is not where it leads. */
	if (filesystem.f_type == PROC_SUPER_MAGIC ||
	    (caller_uid() != 0 && (!must_be_ours || file_is_ours(&link))))
		return open_or_fail(walk, parent_fd, name, AS_FOLDER);
	AUTO_FREE char *target = link_read(link_fd);

	if (file_is_ours(&link))
		return walk_path(walk, parent_fd, target, false);
	AUTO_CLOSE int fd = must_be_ours || (parent.st_mode & S_IWOTH)
				    ? -1
				    : walk_path(walk, parent_fd, target, false);

	if (fd >= 0 && status_of(fd).st_uid == link.st_uid)
		return take_fd(&fd);
	return error_set(walk->err, -EPERM, "%s is another user's symbolic link", name);
}

static int step(struct walk *walk, int parent_fd, const char *name, bool makes, bool is_last)
{
	AUTO_CLOSE int fd = openat(parent_fd, name, AS_FOLDER | O_NOFOLLOW);

	if (fd < 0 && errno == ENOENT && makes &&
	    (mkdirat(parent_fd, name, 0777) == 0 || errno == EEXIST))
		fd = openat(parent_fd, name, AS_FOLDER | O_NOFOLLOW);
	if (fd < 0)
		return errno == ENOTDIR || errno == ELOOP
			       ? follow(walk, parent_fd, name, makes && is_last)
			       : error_set_bare(walk->err, errno);
	struct stat status = status_of(fd), parent = status_of(parent_fd);

	if (makes && strcmp(name, "..") != 0 && strcmp(name, ".") != 0 &&
	    file_is_planted(&status, &parent))
		return error_set(walk->err, -EPERM,
				 "%s is another user's, in a place where anyone may write", name);
	return take_fd(&fd);
}

static int walk_path(struct walk *walk, int start_fd, const char *path, bool makes)
{
	AUTO_CLOSE int fd =
		*path ? open_or_fail(walk, start_fd, *path == '/' ? "/" : ".", AS_FOLDER)
		      : error_set_bare(walk->err, ENOENT);

	for (path += strspn(path, "/"); fd >= 0 && *path;) {
		AUTO_FREE char *name = xstrndup(path, strcspn(path, "/"));
		AUTO_CLOSE int parent_fd = fd;

		path += strlen(name);
		path += strspn(path, "/");
		fd = step(walk, parent_fd, name, makes, !*path);
	}
	return take_fd(&fd);
}

int folder_open(int start_fd, const char *path, struct error *err)
{
	return walk_path(&(struct walk){ .err = err }, start_fd, path, false);
}

int folder_make(const char *path, struct error *err)
{
	WITH_CALLER_RIGHTS;
	int fd = walk_path(&(struct walk){ .err = err }, AT_FDCWD, path, true);

	if (fd == -ENOTDIR)
		return error_set(err, fd, "%s is not a folder", path);
	return fd < 0 ? error_set(err, fd, "cannot %s the folder %s: %s",
				  fd == -EPERM ? "use" : "make", path, err->text)
		      : fd;
}

int folder_lock(const char *path, enum folder_lock_need need, struct error *err)
{
	WITH_CALLER_RIGHTS;
	AUTO_CLOSE int made_fd = folder_make(path, err);

	if (made_fd < 0)
		return made_fd;
	/* flock() takes no O_PATH descriptor. */
	AUTO_CLOSE int fd = openat(made_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0 || faccessat(fd, ".", W_OK | X_OK, AT_EACCESS) < 0)
		return error_from_errno(err, "cannot write in %s", path);
	if (flock(fd, LOCK_EX | LOCK_NB) == 0)
		return take_fd(&fd);
	if (errno == EWOULDBLOCK)
		return error_set(
			err, -EBUSY,
			"another agent is using %s. Stop it, or give this one another folder",
			path);
	if (need == FOLDER_LOCK_REQUIRED)
		return error_from_errno(err, "cannot lock %s", path);
	return take_fd(&fd);
}
