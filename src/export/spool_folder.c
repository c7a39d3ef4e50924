#include "export/spool_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "os/caller.h"
#include "os/folder.h"
#include "os/output.h"

#define PREFIX "ctprof-"
#define MAX_NUMBER (UINT64_MAX / 2)

static char *name_of(uint64_t number)
{
	return xasprintf(PREFIX "%012" PRIu64 ".spool", number);
}

char *spool_folder_path_of(const struct spool_folder *folder, uint64_t number)
{
	AUTO_FREE char *name = name_of(number);

	return xasprintf("%s/%s", folder->path, name);
}

static int open_own(const struct spool_folder *folder, const char *name)
{
	WITH_CALLER_RIGHTS;
	struct stat status;

	if (fstatat(folder->fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
		return -errno;
	if (!S_ISREG(status.st_mode) || !file_is_ours(&status))
		return -EPERM;
	int flags = O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
	int fd = openat(folder->fd, name, O_RDWR | flags);

	/* A disk that has gone read-only still has something to send. */
	if (fd < 0)
		fd = openat(folder->fd, name, O_RDONLY | flags);
	return fd < 0 ? -errno : fd;
}

int spool_folder_open_file(const struct spool_folder *folder, uint64_t number)
{
	AUTO_FREE char *name = name_of(number);

	return open_own(folder, name);
}

/* Every output of ctprof has such a name for a moment, so the contents decide. */
static void clear_leftover(const struct spool_folder *folder, const char *name)
{
	if (!text_starts_with(name, ".ctprof-") || !text_ends_with(name, ".tmp"))
		return;
	AUTO_CLOSE int fd = open_own(folder, name);

	if (fd >= 0 && spool_file_matches(fd))
		unlinkat(folder->fd, name, 0);
}

static bool parse_name(const char *name, uint64_t *number)
{
	if (!text_starts_with(name, PREFIX))
		return false;
	*number = strtoull(name + strlen(PREFIX), NULL, 10);
	AUTO_FREE char *proper = name_of(*number);

	return *number < MAX_NUMBER && !strcmp(name, proper);
}

static int compare_numbers(const void *a, const void *b)
{
	return ORDER(*(const uint64_t *)a, *(const uint64_t *)b);
}

void spool_folder_list(const struct spool_folder *folder, vec_u64 *numbers)
{
	WITH_CALLER_RIGHTS;
	AUTO(closedir) DIR *listing = opendir(folder->path);
	uint64_t number;

	for (const struct dirent *entry; listing && (entry = readdir(listing));) {
		if (parse_name(entry->d_name, &number))
			vec_push(numbers, number);
		else
			clear_leftover(folder, entry->d_name);
	}
	vec_sort(numbers, compare_numbers);
}

/* Someone may have deleted or moved the folder, to free the disk. */
static int follow_path(const struct spool_folder *folder, struct error *err)
{
	if (file_is_at_path(folder->fd, folder->path))
		return 0;
	AUTO_CLOSE int fd = folder_lock(folder->path, FOLDER_LOCK_REQUIRED, err);

	if (fd < 0)
		return fd;
	/* The descriptor keeps its number, since another thread may be using it. */
	if (dup3(fd, folder->fd, O_CLOEXEC) < 0)
		return error_from_errno(err, "cannot open the spool %s", folder->path);
	return 0;
}

int spool_folder_write(const struct spool_folder *folder, uint64_t number, uint64_t time_ns,
		       spool_parts *parts, struct error *err)
{
	AUTO_FREE char *path = spool_folder_path_of(folder, number);
	AUTO(output_free) struct output *output = NULL;
	int rc = follow_path(folder, err);

	if (rc == 0)
		rc = output_open(path, &output, err);
	if (rc < 0)
		return rc;
	/* It tells what every user has run. */
	output_restrict(output, 0600);
	rc = spool_file_write(output_fd(output), time_ns, parts);
	if (rc < 0)
		return error_set(err, rc, "cannot write %s: %s", path, strerror(-rc));
	return output_commit(output, err);
}

void spool_folder_remove(const struct spool_folder *folder, uint64_t number)
{
	WITH_CALLER_RIGHTS;
	AUTO_FREE char *name = name_of(number);

	unlinkat(folder->fd, name, 0);
}
