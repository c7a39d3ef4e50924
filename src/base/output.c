#include "base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/caller.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/folder.h"
#include "base/hash.h"
#include "base/text.h"

#define MAX_LINKS 16

struct output {
	char *path; /* as given */
	int fd;
	int folder_fd; /* -1 when written directly */
	char *name;
	char *temporary; /* set while the unfinished file has a name */
};

bool output_is_stdout(const char *path)
{
	return !strcmp(path, "-") || !strcmp(path, "/dev/stdout") || !strcmp(path, "/dev/fd/1") ||
	       !strcmp(path, "/proc/self/fd/1");
}

static char *temporary_name(void)
{
	static _Atomic unsigned count;
	unsigned long long random;

	/* It fails early in boot. */
	if (getrandom(&random, sizeof(random), GRND_NONBLOCK) < 0)
		random = hash_u64(clock_now_ns() ^ (uint64_t)getpid() << 40) + count++;
	return xasprintf(".ctprof-%016llx.tmp", random);
}

static int fail_with_errno(struct error *err)
{
	return error_set(err, -errno, "%s", strerror(errno));
}

static int open_unfinished(struct output *output, const struct stat *existing, struct error *err)
{
	uid_t user = caller_uid();
	struct stat status;

	if (fstat(output->folder_fd, &status) < 0)
		return fail_with_errno(err);
	if (existing && (status.st_mode & S_ISVTX) && user != 0 && existing->st_uid != user &&
	    status.st_uid != user)
		return error_set(err, -EPERM, "it is another user's file");
	/* A file that its owner has made private stays so. */
	mode_t mode = existing && file_is_ours(existing) ? (existing->st_mode & 0666) | 0600 : 0666;

	output->fd = openat(output->folder_fd, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
	if (output->fd < 0 && (errno == EOPNOTSUPP || errno == EISDIR)) {
		output->temporary = temporary_name();
		output->fd = openat(output->folder_fd, output->temporary,
				    O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
	}
	return output->fd < 0 ? fail_with_errno(err) : 0;
}

/* It opens the very file that was examined, whatever has its name by now. */
static int open_existing(struct output *output, int path_fd, struct error *err)
{
	AUTO_FREE char *link = fd_path(path_fd);
	struct stat status;

	if (fstat(path_fd, &status) < 0)
		return fail_with_errno(err);
	if (S_ISREG(status.st_mode))
		return open_unfinished(output, &status, err);
	if (S_ISDIR(status.st_mode))
		return error_set(err, -EISDIR, "it is a folder");
	if (!S_ISCHR(status.st_mode) && !(S_ISFIFO(status.st_mode) && file_is_ours(&status)))
		return error_set(err, -EINVAL, "it is not a regular file, or a pipe of yours");
	close_fd_at(&output->folder_fd);
	output->fd = open(link, O_WRONLY | O_CLOEXEC | O_NOCTTY);
	return output->fd < 0 ? fail_with_errno(err) : 0;
}

/* Sets the output's folder and name. A relative path starts from the folder that it has. */
static int move_to(struct output *output, const char *path, struct error *err)
{
	AUTO_FREE char *folder = path_folder(path);
	int fd = folder_open(output->folder_fd < 0 ? AT_FDCWD : output->folder_fd, folder, err);

	if (fd < 0)
		return fd == -ENOENT ? error_set(err, fd, "there is no folder %s", folder) : fd;
	close_fd_at(&output->folder_fd);
	output->folder_fd = fd;
	free(output->name);
	output->name = xstrdup(text_ends_with(path, "/") ? "." : path_base(path));
	return 0;
}

/* Follows a final symbolic link, unless a third user could have planted it. */
static int open_path(struct output *output, const char *path, int links, struct error *err)
{
	int rc = move_to(output, path, err);
	struct stat status;

	if (rc < 0)
		return rc;
	AUTO_CLOSE int fd =
		openat(output->folder_fd, output->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);

	if (fd < 0)
		return errno == ENOENT && *path ? open_unfinished(output, NULL, err)
						: fail_with_errno(err);
	if (fstat(fd, &status) < 0 || !S_ISLNK(status.st_mode))
		return open_existing(output, fd, err);
	if (!file_is_ours(&status))
		return error_set(err, -EPERM, "it is another user's symbolic link");
	if (links == MAX_LINKS)
		return error_set(err, -ELOOP, "%s", strerror(ELOOP));
	AUTO_FREE char *target = link_read(fd);
	struct statfs filesystem;

	/* The shell's >(...) gives /dev/fd/N, whose target is no path. */
	if (!text_starts_with(target, "pipe:[") || fstatfs(fd, &filesystem) < 0 ||
	    filesystem.f_type != PROC_SUPER_MAGIC)
		return open_path(output, target, links + 1, err);
	AUTO_CLOSE int pipe_fd = openat(output->folder_fd, output->name, O_PATH | O_CLOEXEC);

	return open_existing(output, pipe_fd, err);
}

int output_open(const char *path, struct output **out, struct error *err)
{
	AUTO(output_free) struct output *output = xmalloc(sizeof(*output));
	int rc;

	*output = (struct output){ .path = xstrdup(path), .fd = -1, .folder_fd = -1 };
	if (output_is_stdout(path)) {
		output->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
		rc = output->fd < 0 ? fail_with_errno(err) : 0;
	} else {
		WITH_CALLER_RIGHTS;

		rc = open_path(output, path, 0, err);
	}
	if (rc < 0)
		return error_set(err, rc, "cannot write %s: %s", output_name(path), err->text);
	*out = TAKE(output);
	return 0;
}

bool output_is_same(const struct output *a, const struct output *b)
{
	struct stat one, other;

	return fstat(a->folder_fd, &one) == 0 && fstat(b->folder_fd, &other) == 0 &&
	       file_is_same(&one, &other) && !strcmp(a->name, b->name);
}

int output_fd(const struct output *output)
{
	return output->fd;
}

void output_restrict(const struct output *output, mode_t most)
{
	struct stat status;

	/* Some file systems have no modes. */
	if (output->folder_fd >= 0 && fstat(output->fd, &status) == 0)
		fchmod(output->fd, status.st_mode & most);
}

int output_commit(struct output *output, struct error *err)
{
	WITH_CALLER_RIGHTS;
	int folder = output->folder_fd;

	if (folder < 0)
		return 0;
	if (fdatasync(output->fd) < 0)
		return error_from_errno(err, "cannot write %s", output->path);
	if (!output->temporary) {
		AUTO_FREE char *link = fd_path(output->fd);

		output->temporary = temporary_name();
		if (linkat(AT_FDCWD, link, folder, output->temporary, AT_SYMLINK_FOLLOW) < 0)
			return error_from_errno(err, "cannot write %s", output->path);
	}
	if (renameat(folder, output->temporary, folder, output->name) < 0)
		return error_from_errno(err, "cannot write %s", output->path);
	free(TAKE(output->temporary));
	return 0;
}

void output_free(struct output *output)
{
	if (!output)
		return;
	if (output->temporary) {
		WITH_CALLER_RIGHTS;

		unlinkat(output->folder_fd, output->temporary, 0);
	}
	close_fd_at(&output->fd);
	close_fd_at(&output->folder_fd);
	free(output->temporary);
	free(output->name);
	free(output->path);
	free(output);
}

int output_commit_bytes(struct output *output, const void *bytes, size_t size, struct error *err)
{
	int rc = file_write_all(output->fd, bytes, size);

	if (rc < 0)
		return error_set(err, rc, "cannot write %s: %s", output_name(output->path),
				 strerror(-rc));
	return output_commit(output, err);
}

int output_make_folder(const char *path, struct error *err)
{
	AUTO_CLOSE int fd = folder_make(path, err);

	return fd < 0 ? fd : 0;
}
