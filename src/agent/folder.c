#include "agent/folder.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/file.h"
#include "format/window_files.h"
#include "os/caller.h"
#include "os/folder.h"

#define HOSTS_ATTRIBUTE "user.ctprof.hosts"
#define MAX_HOSTS_SIZE 2048
#define MAX_REPEATS 1000
#define ZFS_MAGIC 0x2fc12fc1

void agent_folder_deinit(struct agent_folder *folder)
{
	close_fd_at(&folder->fd);
	text_list_deinit(&folder->hosts);
}

bool agent_folder_owns_host(const struct agent_folder *folder, const char *host)
{
	vec_for_each(owned, &folder->hosts)
		if (!strcmp(*owned, host))
			return true;
	return false;
}

/* On any other, the lock may not reach other hosts, and the earlier names could be theirs. */
static bool is_local(int fd)
{
	struct statfs status;

	if (fstatfs(fd, &status) < 0)
		return false;
	switch (status.f_type) {
	case EXT4_SUPER_MAGIC:
	case XFS_SUPER_MAGIC:
	case BTRFS_SUPER_MAGIC:
	case F2FS_SUPER_MAGIC:
	case ZFS_MAGIC:
	case TMPFS_MAGIC:
	case OVERLAYFS_SUPER_MAGIC:
		return true;
	default:
		return false;
	}
}

/*
 * A container gets a new name at each start, and would leave its earlier files for ever. The list
 * starts with the folder's inode, since `cp -a` brings the list of another folder with its files.
 */
static void recall_hosts(struct agent_folder *folder)
{
	char before[MAX_HOSTS_SIZE + 1] = "", after[MAX_HOSTS_SIZE];
	struct stat status;

	text_list_deinit(&folder->hosts);
	vec_push(&folder->hosts, xstrdup(folder->host));
	if (!is_local(folder->fd) || fstat(folder->fd, &status) < 0)
		return;
	size_t length = snprintf(after, sizeof(after), "%ju ", (uintmax_t)status.st_ino);

	fgetxattr(folder->fd, HOSTS_ATTRIBUTE, before, MAX_HOSTS_SIZE);
	for (char *rest = text_starts_with(before, after) ? before + length : NULL, *host;
	     (host = strsep(&rest, " "));)
		if (*host && !agent_folder_owns_host(folder, host))
			vec_push(&folder->hosts, xstrdup(host));
	vec_for_each(host, &folder->hosts)
		if (length + strlen(*host) + 1 < sizeof(after))
			length += snprintf(after + length, sizeof(after) - length, "%s ", *host);
	fsetxattr(folder->fd, HOSTS_ATTRIBUTE, after, length, 0);
}

/* Hosts that share a file system each have their own. */
char *agent_folder_setting_name(const struct agent_folder *folder, const char *setting)
{
	return is_local(folder->fd) ? xstrdup(setting) : xasprintf("%s.%s", setting, folder->host);
}

static char *hidden_name(const struct agent_folder *folder)
{
	return xasprintf(".%s.unfinished", folder->host);
}

int agent_folder_claim(struct agent_folder *folder, struct error *err)
{
	WITH_CALLER_RIGHTS;

	if (file_is_at_path(folder->fd, folder->path))
		return 0;
	/* Names hold the host, so hosts can share a file system that has no locks. */
	int fd = folder_lock(folder->path, FOLDER_LOCK_IF_POSSIBLE, err);

	if (fd < 0)
		return fd;
	AUTO_FREE char *leftover = hidden_name(folder);

	close_fd_at(&folder->fd);
	folder->fd = fd;
	unlinkat(folder->fd, leftover, 0);
	recall_hosts(folder);
	return 0;
}

bool agent_folder_has_window(const struct agent_folder *folder, int64_t start_ns)
{
	AUTO_FREE char *name = window_file_name(folder->host, start_ns, 0);

	return faccessat(folder->fd, name, F_OK, 0) == 0;
}

void pending_file_deinit(struct pending_file *file)
{
	WITH_CALLER_RIGHTS;
	AUTO_FREE char *hidden = hidden_name(file->folder);

	close_fd_at(&file->fd);
	if (file->has_name)
		unlinkat(file->folder->fd, hidden, 0);
}

int pending_file_write(struct pending_file *file, const void *bytes, size_t size)
{
	WITH_CALLER_RIGHTS;
	AUTO_FREE char *hidden = hidden_name(file->folder);
	int folder_fd = file->folder->fd;

	file->fd = openat(folder_fd, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0640);
	if (file->fd < 0 && (errno == EOPNOTSUPP || errno == EISDIR)) {
		file->fd = openat(folder_fd, hidden, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0640);
		file->has_name = file->fd >= 0;
	}
	int rc = file->fd < 0 ? -errno : file_write_all(file->fd, bytes, size);

	return rc == 0 && fdatasync(file->fd) < 0 ? -errno : rc;
}

static int give_name(struct pending_file *file, const char *name)
{
	AUTO_FREE char *link = fd_path(file->fd);
	AUTO_FREE char *hidden = hidden_name(file->folder);
	int folder_fd = file->folder->fd;

	if (!file->has_name)
		return linkat(AT_FDCWD, link, folder_fd, name, AT_SYMLINK_FOLLOW) < 0 ? -errno : 0;
	/* Such file systems lack links or RENAME_NOREPLACE too, and the lock keeps others away. */
	if (faccessat(folder_fd, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
		return -EEXIST;
	if (renameat(folder_fd, hidden, folder_fd, name) < 0)
		return -errno;
	file->has_name = false;
	return 0;
}

int pending_file_publish(struct pending_file *file, int64_t start_ns, char **name)
{
	WITH_CALLER_RIGHTS;
	int rc = -EEXIST;

	for (unsigned repeat = 0; rc == -EEXIST && repeat < MAX_REPEATS; repeat++) {
		AUTO_FREE char *tried = window_file_name(file->folder->host, start_ns, repeat);

		rc = give_name(file, tried);
		if (rc == 0)
			*name = TAKE(tried);
	}
	return rc;
}
