#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/path_walk.h"
#include "base/vec.h"

char *file_read_fd(int fd, size_t limit, size_t *size)
{
	AUTO_VEC VEC(char) text = { 0 };

	for (;;) {
		vec_reserve(&text, text.count + 4096);
		ssize_t got = read(fd, text.items + text.count, text.capacity - text.count - 1);

		if (got < 0 && errno == EINTR)
			continue;
		if (got < 0)
			return NULL;
		if (!got)
			break;
		text.count += got;
		if (text.count > limit) {
			errno = EFBIG;
			return NULL;
		}
	}
	text.items[text.count] = '\0';
	if (size)
		*size = text.count;
	return TAKE(text.items);
}

char *file_read_from_start(int fd, size_t limit, size_t *size)
{
	return lseek(fd, 0, SEEK_SET) < 0 ? NULL : file_read_fd(fd, limit, size);
}

char *file_read_text(const char *path)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? NULL : file_read_fd(fd, FILE_MAX_TEXT, NULL);
}

long file_read_number(const char *path, long fallback)
{
	AUTO_FREE char *text = file_read_text(path);

	return text ? strtol(text, NULL, 10) : fallback;
}

bool file_read_at(int fd, void *buffer, size_t size, uint64_t offset)
{
	for (size_t done = 0; done < size;) {
		ssize_t got = pread(fd, (char *)buffer + done, size - done, (off_t)(offset + done));

		if (got < 0 && errno == EINTR)
			continue;
		if (got <= 0)
			return false;
		done += got;
	}
	return true;
}

int file_write_all(int fd, const void *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t put = write(fd, (const char *)bytes + done, size - done);

		if (put < 0 && errno != EINTR)
			return -errno;
		done += put > 0 ? put : 0;
	}
	return 0;
}

int file_from_memory(const void *bytes, size_t size)
{
	AUTO_CLOSE int fd = memfd_create("ctprof", MFD_CLOEXEC);

	if (fd < 0 || file_write_all(fd, bytes, size) < 0 || lseek(fd, 0, SEEK_SET) < 0)
		return -1;
	return take_fd(&fd);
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

const char *path_base(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

char *path_folder(const char *path)
{
	const char *slash = strrchr(path, '/');

	if (!slash)
		return xstrdup(".");
	return xstrndup(path, slash == path ? 1 : slash - path);
}

bool file_is_at_path(int fd, const char *path)
{
	struct stat held, found;

	return fstat(fd, &held) == 0 && stat(path, &found) == 0 && file_is_same(&held, &found);
}

char *fd_path(int fd)
{
	return xasprintf("/proc/self/fd/%d", fd);
}

bool fd_is_readable(int fd)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, 0) > 0;
}
