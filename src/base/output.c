#include "base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/caller.h"
#include "base/file.h"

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
	unsigned long long random = getpid();

	if (getrandom(&random, sizeof(random), GRND_NONBLOCK) < 0)
		random = getpid();
	return xasprintf(".ctprof-%016llx.tmp", random);
}

static bool is_ours(const struct stat *status)
{
	return status->st_uid == 0 || status->st_uid == caller_uid();
}

/* Follows a final symbolic link, unless a third user could have planted it. */
static int follow_links(char **path, struct error *err)
{
	char target[PATH_MAX];
	struct stat status;

	for (int links = 0; lstat(*path, &status) == 0 && S_ISLNK(status.st_mode); links++) {
		ssize_t length = readlink(*path, target, sizeof(target) - 1);

		if (!is_ours(&status))
			return error_set(err, -EPERM, "it is another user's symbolic link");
		if (length <= 0 || links == MAX_LINKS)
			return error_set(err, -ELOOP, "%s", strerror(ELOOP));
		target[length] = '\0';
		/* The shell's >(...) gives /dev/fd/N, whose target is no path. */
		if (!strncmp(target, "pipe:[", 6))
			break;
		AUTO_FREE char *folder = path_folder(*path);

		free(*path);
		*path = target[0] == '/' ? xstrdup(target) : xasprintf("%s/%s", folder, target);
	}
	return 0;
}

static int fail_with_errno(struct error *err)
{
	return error_set(err, -errno, "%s", strerror(errno));
}

static int open_unfinished(struct output *output, const char *path, const struct stat *existing,
			   struct error *err)
{
	AUTO_FREE char *folder = path_folder(path);
	struct stat status;

	output->name = xstrdup(path_base(path));
	output->folder_fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (output->folder_fd < 0 && errno == ENOENT)
		return error_set(err, -ENOENT, "there is no folder %s", folder);
	if (output->folder_fd < 0 || fstat(output->folder_fd, &status) < 0)
		return fail_with_errno(err);
	uid_t user = caller_uid();

	if (existing && (status.st_mode & S_ISVTX) && user != 0 && existing->st_uid != user &&
	    status.st_uid != user)
		return error_set(err, -EPERM, "it is another user's file");
	/* A file that its owner has made private stays so. */
	mode_t mode = existing && is_ours(existing) ? (existing->st_mode & 0666) | 0600 : 0666;

	output->fd = openat(output->folder_fd, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
	if (output->fd < 0 && (errno == EOPNOTSUPP || errno == EISDIR)) {
		output->temporary = temporary_name();
		output->fd = openat(output->folder_fd, output->temporary,
				    O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
	}
	return output->fd < 0 ? fail_with_errno(err) : 0;
}

static int open_path(struct output *output, struct error *err)
{
	WITH_CALLER_RIGHTS;
	AUTO_FREE char *path = xstrdup(output->path);
	struct stat status;
	int rc = follow_links(&path, err);

	if (rc < 0)
		return rc;
	if (stat(path, &status) < 0) {
		if (errno != ENOENT || !*path)
			return fail_with_errno(err);
		return open_unfinished(output, path, NULL, err);
	}
	if (S_ISREG(status.st_mode))
		return open_unfinished(output, path, &status, err);
	if (S_ISDIR(status.st_mode))
		return error_set(err, -EISDIR, "it is a folder");
	if (!S_ISCHR(status.st_mode) && !(S_ISFIFO(status.st_mode) && is_ours(&status)))
		return error_set(err, -EINVAL, "it is not a regular file, or a pipe of yours");
	output->fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
	return output->fd < 0 ? fail_with_errno(err) : 0;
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
		rc = open_path(output, err);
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

int output_commit(struct output *output, struct error *err)
{
	WITH_CALLER_RIGHTS;
	int folder = output->folder_fd;

	if (folder < 0)
		return 0;
	if (fdatasync(output->fd) < 0)
		return error_from_errno(err, "cannot write %s", output->path);
	if (!output->temporary) {
		AUTO_FREE char *link = xasprintf("/proc/self/fd/%d", output->fd);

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
	WITH_CALLER_RIGHTS;
	AUTO_FREE char *last = xstrdup(path);
	struct stat status;

	for (size_t length = strlen(last); length > 1 && last[length - 1] == '/';)
		last[--length] = '\0';
	int rc = follow_links(&last, err);

	if (rc < 0)
		return error_set(err, rc, "cannot use the folder %s: %s", path, err->text);
	for (const char *end = path; *end;) {
		end = strchrnul(end + 1, '/');
		AUTO_FREE char *part = xstrndup(path, end - path);

		if (stat(part, &status) < 0 && mkdir(part, 0777) < 0 && errno != EEXIST)
			return error_from_errno(err, "cannot make the folder %s", part);
	}
	if (stat(path, &status) < 0 || !S_ISDIR(status.st_mode))
		return error_set(err, -ENOTDIR, "%s is not a folder", path);
	return 0;
}
