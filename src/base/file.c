#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/vec.h"

char *file_read_fd(int fd, size_t limit, size_t *size)
{
	AUTO_VEC VEC(char) text = { 0 };

	for (;;) {
		vec_reserve(&text, text.count + 4096);
		size_t room = text.capacity - text.count - 1;
		ssize_t got = TEMP_FAILURE_RETRY(read(fd, text.items + text.count, room));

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

char *file_read_textf(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	AUTO_FREE char *path = xvasprintf(format, arguments);

	va_end(arguments);
	return file_read_text(path);
}

long file_read_number(const char *path, long fallback)
{
	AUTO_FREE char *text = file_read_text(path);

	return text ? strtol(text, NULL, 10) : fallback;
}

bool file_read_at(int fd, void *buffer, size_t size, uint64_t offset)
{
	for (size_t done = 0; done < size;) {
		ssize_t got = TEMP_FAILURE_RETRY(
			pread(fd, (char *)buffer + done, size - done, (off_t)(offset + done)));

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

const char *path_base(const char *path)
{
	return basename(path);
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
