#include "os/output.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/text.h"
#include "os/audience.h"
#include "os/caller.h"
#include "os/folder.h"

#define MAX_LINKS 16

struct output {
	char *path; /* as given */
	int fd;
	int folder_fd; /* -1 when written directly */
	char *name;
	char *temporary; /* set while the unfinished file has a name */
	mode_t mode;	 /* the most that it may get; 0 to leave the mode alone */
	struct audience audience;
	bool keeps_earlier;
};

/* A folder above an input, which not everyone can pass through. */
struct gate {
	char *path; /* with a final slash */
	struct audience audience;
};

static struct {
	struct audience audience;
	VEC(struct gate) gates;
	VEC(struct stat) spared;
} inputs = { .audience.bits = S_IRWXG | S_IRWXO };

void output_keep_private(void)
{
	inputs.audience = (struct audience){ 0 };
}

static const char *input_file(const char *path)
{
	return strcmp(path, "-") != 0 ? path : "/proc/self/fd/0";
}

static void add_gate(const char *path)
{
	vec_for_each(gate, &inputs.gates)
		if (!strcmp(gate->path, path))
			return;
	struct audience audience = audience_of(path);

	if (audience.bits != AUDIENCE_ALL.bits)
		vec_push(&inputs.gates, (struct gate){ xstrdup(path), audience });
}

void output_inherit(const char *path)
{
	if (access(input_file(path), F_OK) < 0)
		return;
	AUTO_FREE char *real = realpath(input_file(path), NULL);

	inputs.audience = audience_common(inputs.audience, audience_of(input_file(path)));
	if (!real)
		output_keep_private();
	for (char *slash; real && (slash = strrchr(real, '/')); *slash = '\0') {
		slash[1] = '\0';
		add_gate(real);
	}
}

/* A gate that the output is behind too keeps the same users from both. */
static struct audience audience_at(int fd)
{
	AUTO_FREE char *link = fd_path(fd);
	struct audience audience = inputs.audience;
	char place[PATH_MAX + 1] = "";

	if (readlink(link, place, PATH_MAX) < 0)
		*place = '\0';
	vec_for_each(gate, &inputs.gates)
		if (!text_starts_with(place, gate->path))
			audience = audience_common(audience, gate->audience);
	return audience;
}

void output_spare(const char *path)
{
	struct stat status;

	if (stat(input_file(path), &status) == 0 && S_ISREG(status.st_mode))
		vec_push(&inputs.spared, status);
}

static int check_spared(const struct stat *status, struct error *err)
{
	vec_for_each(spared, &inputs.spared)
		if (file_is_same(spared, status))
			return error_set(err, -EINVAL, "it is one of the inputs");
	return 0;
}

int output_check_spared(const char *path, struct error *err)
{
	WITH_CALLER_RIGHTS;
	struct stat status;

	if ((output_is_stdout(path) ? fstat(STDOUT_FILENO, &status) : stat(path, &status)) < 0 ||
	    check_spared(&status, err) == 0)
		return 0;
	return error_set(err, -EINVAL, "cannot write %s: %s", output_name(path), err->text);
}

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

static void open_named(struct output *output, mode_t mode)
{
	if (output->temporary)
		unlinkat(output->folder_fd, output->temporary, 0);
	close_fd_at(&output->fd);
	free(output->temporary);
	output->temporary = temporary_name();
	output->fd = openat(output->folder_fd, output->temporary,
			    O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
}

static int open_unfinished(struct output *output, struct error *err)
{
	struct stat status;

	output->fd = openat(output->folder_fd, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
	if (output->fd < 0 && (errno == EOPNOTSUPP || errno == EISDIR))
		open_named(output, 0666);
	if (output->fd < 0 || fstat(output->fd, &status) < 0)
		return error_set_bare(err, errno);
	output->mode = status.st_mode & ALLPERMS;
	/* That file showed what the umask and ACLs allow. Replace it, as anyone may have opened it.
	 */
	if (output->temporary)
		open_named(output, 0600);
	return output->fd < 0 ? error_set_bare(err, errno) : 0;
}

static int check_replaceable(const struct output *output, const struct stat *existing,
			     struct error *err)
{
	uid_t user = caller_uid();
	struct stat folder;

	if (fstat(output->folder_fd, &folder) < 0)
		return error_set_bare(err, errno);
	if (S_ISDIR(existing->st_mode))
		return error_set(err, -EISDIR, "it is a folder");
	if ((folder.st_mode & S_ISVTX) && user != 0 && existing->st_uid != user &&
	    folder.st_uid != user)
		return error_set(err, -EPERM, "it is another user's file");
	return check_spared(existing, err);
}

/* It opens the very file that was examined, whatever has its name by now. */
static int open_existing(struct output *output, int path_fd, struct error *err)
{
	AUTO_FREE char *link = fd_path(path_fd);
	struct stat status;

	if (fstat(path_fd, &status) < 0)
		return error_set_bare(err, errno);
	/* A file that its owner has made private stays so. */
	if (file_is_ours(&status))
		output->audience = audience_of(link);
	if (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode))
		return check_replaceable(output, &status, err) ?: open_unfinished(output, err);
	if (!S_ISCHR(status.st_mode) && !(S_ISFIFO(status.st_mode) && file_is_ours(&status)))
		return error_set(err, -EINVAL, "it is not a regular file, or a pipe of yours");
	close_fd_at(&output->folder_fd);
	output->fd = open(link, O_WRONLY | O_CLOEXEC | O_NOCTTY);
	return output->fd < 0 ? error_set_bare(err, errno) : 0;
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
		return errno == ENOENT && *path ? open_unfinished(output, err)
						: error_set_bare(err, errno);
	if (fstat(fd, &status) < 0 || !S_ISLNK(status.st_mode))
		return open_existing(output, fd, err);
	if (!file_is_ours(&status))
		return error_set(err, -EPERM, "it is another user's symbolic link");
	if (links == MAX_LINKS)
		return error_set_bare(err, ELOOP);
	AUTO_FREE char *target = link_read(fd);
	struct statfs filesystem;

	/* The shell's >(...) gives /dev/fd/N, whose target is no path. */
	if (!text_starts_with(target, "pipe:[") || fstatfs(fd, &filesystem) < 0 ||
	    filesystem.f_type != PROC_SUPER_MAGIC)
		return open_path(output, target, links + 1, err);
	AUTO_CLOSE int pipe_fd = openat(output->folder_fd, output->name, O_PATH | O_CLOEXEC);

	return open_existing(output, pipe_fd, err);
}

/* Any but an empty file is more than our output: a log, say. */
static mode_t mode_of_new_stdout(void)
{
	struct stat status;

	if (fstat(STDOUT_FILENO, &status) < 0 || !S_ISREG(status.st_mode) || status.st_size ||
	    !file_is_ours(&status))
		return 0;
	return status.st_mode & ALLPERMS;
}

/* It cannot fail where files have modes of their own. Elsewhere the mount decides. */
static void narrow(int fd, struct audience most, mode_t mode)
{
	if (mode)
		audience_apply(audience_common(most, audience_at(fd)), fd, mode);
}

void output_narrow_stdout(void)
{
	narrow(STDOUT_FILENO, AUDIENCE_ALL, mode_of_new_stdout());
}

int output_open(const char *path, struct output **out, struct error *err)
{
	AUTO(output_free) struct output *output = xmalloc(sizeof(*output));
	int rc;

	*output = (struct output){
		.path = xstrdup(path), .fd = -1, .folder_fd = -1, .audience = AUDIENCE_ALL
	};
	if (output_is_stdout(path)) {
		if (output_check_spared(path, err) < 0)
			return -EINVAL;
		output->mode = mode_of_new_stdout();
		output_narrow_stdout();
		output->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
		rc = output->fd < 0 ? error_set_bare(err, errno) : 0;
	} else {
		WITH_CALLER_RIGHTS;

		rc = open_path(output, path, 0, err);
	}
	if (rc < 0)
		return error_set(err, rc, "cannot write %s: %s", output_name(path), err->text);
	*out = TAKE(output);
	return 0;
}

static char *earlier_name(const struct output *output)
{
	return xasprintf("%s.old", output->name);
}

int output_keep_earlier(struct output *output, struct error *err)
{
	WITH_CALLER_RIGHTS;
	struct stat status;

	if (output->folder_fd < 0)
		return 0;
	AUTO_FREE char *name = earlier_name(output);

	output->keeps_earlier = true;
	if (faccessat(output->folder_fd, output->name, F_OK, AT_EACCESS) < 0 ||
	    fstatat(output->folder_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
		return 0;
	int rc = check_replaceable(output, &status, err);

	return rc < 0 ? error_set(err, rc, "cannot keep the earlier %s as %s: %s", output->path,
				  name, err->text)
		      : 0;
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

void output_restrict(struct output *output, mode_t most)
{
	output->mode &= most;
}

static int put_in_place(struct output *output, struct error *err)
{
	AUTO_FREE char *earlier = earlier_name(output);
	int folder = output->folder_fd;
	struct stat status;
	bool exists = fstatat(folder, output->name, &status, AT_SYMLINK_NOFOLLOW) == 0;
	bool moves = exists && output->keeps_earlier;

	if (exists && check_spared(&status, err) < 0)
		return error_set(err, -EINVAL, "cannot write %s: %s", output->path, err->text);
	if (moves && renameat(folder, output->name, folder, earlier) < 0)
		return error_from_errno(err, "cannot keep the earlier %s as %s", output->path,
					earlier);
	if (renameat(folder, output->temporary, folder, output->name) < 0)
		return error_from_errno(err, "cannot write %s", output->path);
	free(TAKE(output->temporary));
	return 0;
}

int output_commit(struct output *output, struct error *err)
{
	WITH_CALLER_RIGHTS;
	int folder = output->folder_fd;

	narrow(output->fd, output->audience, output->mode);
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
	return put_in_place(output, err);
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
	struct stat status;
	bool is_new = stat(path, &status) < 0;
	AUTO_CLOSE int fd = folder_make(path, err);

	/* The names in it can tell what was run. */
	if (fd >= 0 && is_new && fstat(fd, &status) == 0)
		narrow(fd, AUDIENCE_ALL, status.st_mode & ALLPERMS);
	return fd < 0 ? fd : 0;
}
