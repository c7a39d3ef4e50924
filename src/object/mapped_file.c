#include "object/mapped_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "os/guarded.h"
#include "os/open.h"

/* <linux/fs.h> clashes with glibc's headers. */
#define GET_INODE_GENERATION _IOR('v', 1, long)

#define DELETED_SUFFIX " (deleted)"

char *path_undeleted(const char *path)
{
	size_t cut = text_ends_with(path, DELETED_SUFFIX) ? strlen(DELETED_SUFFIX) : 0;

	return xstrndup(path, strlen(path) - cut);
}

bool file_has_id(int fd, const struct file_id *id)
{
	struct stat status;
	struct statfs filesystem;
	long generation = 0;

	if (fd < 0 || fstat(fd, &status) < 0 || status.st_ino != id->inode)
		return false;
	if (id->generation && ioctl(fd, GET_INODE_GENERATION, &generation) == 0 && generation &&
	    (uint32_t)generation != (uint32_t)id->generation)
		return false;
	if (major(status.st_dev) == id->major && minor(status.st_dev) == id->minor)
		return true;
	/* On these, stat() gives another device than the mapping has. */
	return fstatfs(fd, &filesystem) == 0 && (filesystem.f_type == OVERLAYFS_SUPER_MAGIC ||
						 filesystem.f_type == BTRFS_SUPER_MAGIC);
}

/* Opens an entry of /proc/TID if it is the requested file. `folder` is "" or ends in a slash. */
static int open_in_proc(const struct object_request *request, const char *folder, const char *name)
{
	AUTO_FREE char *path = xasprintf("/proc/%u/%s%s", request->tid, folder, name);
	AUTO_CLOSE int fd = file_open_regular(path);

	return file_has_id(fd, &request->id) ? take_fd(&fd) : -1;
}

/* mprotect() splits and merges mappings, which changes their names here. */
static int open_overlapping_mapping(const struct object_request *request)
{
	AUTO_FREE char *path = xasprintf("/proc/%u/map_files", request->tid);
	AUTO(closedir) DIR *folder = opendir(path);
	int fd = -1;

	for (const struct dirent *entry; fd < 0 && folder && (entry = readdir(folder));) {
		char *dash;
		uint64_t start = strtoull(entry->d_name, &dash, 16);

		if (*dash == '-' && start < request->end &&
		    strtoull(dash + 1, NULL, 16) > request->start)
			fd = open_in_proc(request, "map_files/", entry->d_name);
	}
	return fd;
}

static int open_by_path(int root_fd, const struct object_request *request)
{
	AUTO_CLOSE int fd = root_fd < 0 ? -1 : file_open_in_root(root_fd, request->path);
	struct stat status;

	if (!file_has_id(fd, &request->id) || fstat(fd, &status) < 0)
		return -1;
	/* A write moves both. chmod moves only ctime, and a file server's clock only mtime. */
	if (timespec_ns(status.st_mtim) > request->mapped_epoch_ns &&
	    timespec_ns(status.st_ctim) > request->mapped_epoch_ns)
		return -1;
	return take_fd(&fd);
}

/* Takes over `tried_fd`, which replaces `root_fd` if the file is there. */
static int open_in_root(const struct object_request *request, int tried_fd, int *root_fd)
{
	AUTO_CLOSE int tried = tried_fd;
	int fd = open_by_path(tried, request);

	if (fd >= 0) {
		close_fd_at(root_fd);
		*root_fd = take_fd(&tried);
	}
	return fd;
}

int mapped_file_open(const struct object_request *request, int *root_fd, const int *other_roots,
		     size_t other_count)
{
	/* The path comes first, since it takes no lock of the target's. */
	int fd = open_by_path(*root_fd, request), failure = ETIMEDOUT;

	if (fd < 0 && !guarded_memory_is_locked(request->pid, request->tid)) {
		AUTO_FREE char *range =
			xasprintf("%" PRIx64 "-%" PRIx64, request->start, request->end);

		fd = open_in_proc(request, "map_files/", range);
		failure = errno ?: ENOENT;
		fd = fd < 0 ? open_overlapping_mapping(request) : fd;
	}
	/* Unlike map_files, this takes no capability. */
	if (fd < 0 && failure == EPERM)
		fd = open_in_proc(request, "", "exe");
	/* Once the process has ended, any root will do where the path has the same inode. */
	if (fd < 0)
		fd = open_in_root(request, folder_open_root_of(request->parent_pid), root_fd);
	if (fd < 0)
		fd = open_in_root(request, folder_open_root_of(getpid()), root_fd);
	for (size_t i = 0; fd < 0 && i < other_count; i++)
		fd = open_in_root(request, fcntl(other_roots[i], F_DUPFD_CLOEXEC, 0), root_fd);
	return fd < 0 ? -failure : fd;
}

char *mapped_file_path(const struct object_request *request, int root_fd)
{
	bool ambiguous = text_ends_with(request->path, DELETED_SUFFIX);
	AUTO_CLOSE int really_so_named = ambiguous ? open_by_path(root_fd, request) : -1;

	return really_so_named >= 0 ? xstrdup(request->path) : path_undeleted(request->path);
}
