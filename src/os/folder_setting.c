#include "os/folder_setting.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/parse.h"
#include "os/caller.h"
#include "os/folder.h"
#include "os/open.h"

#define ATTRIBUTE_NAME "user.ctprof.%s"
#define FILE_NAME ".ctprof-%s"
#define MAX_DIGITS 20

uint64_t folder_setting_read(int folder_fd, const char *name)
{
	WITH_CALLER_RIGHTS;
	AUTO_FREE char *attribute = xasprintf(ATTRIBUTE_NAME, name),
		       *file = xasprintf(FILE_NAME, name);
	AUTO_CLOSE int fd = file_open_in_root(folder_fd, file);
	char text[MAX_DIGITS + 1] = "";
	struct stat status;
	uint64_t value;

	/* Another user's file could have us delete everything. */
	if (fgetxattr(folder_fd, attribute, text, MAX_DIGITS) < 0 &&
	    (fstat(fd, &status) < 0 || !file_is_ours(&status) || read(fd, text, MAX_DIGITS) < 0))
		return 0;
	return parse_number(text, 1, INT64_MAX, &value) ? value : 0;
}

int folder_setting_write(int folder_fd, const char *name, uint64_t value)
{
	WITH_CALLER_RIGHTS;
	AUTO_FREE char *attribute = xasprintf(ATTRIBUTE_NAME, name),
		       *file = xasprintf(FILE_NAME, name);
	AUTO_FREE char *text = xasprintf("%" PRIu64, value);

	if (folder_setting_read(folder_fd, name) == value)
		return 0;
	/* If what follows fails, no value is safer than the old one. */
	fremovexattr(folder_fd, attribute);
	unlinkat(folder_fd, file, 0);
	if (fsetxattr(folder_fd, attribute, text, strlen(text), 0) == 0)
		return 0;
	AUTO_CLOSE int fd = openat(folder_fd, file, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0640);

	return fd < 0 ? -errno : file_write_all(fd, text, strlen(text));
}
