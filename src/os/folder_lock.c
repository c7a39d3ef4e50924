#include "os/folder_lock.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/memory.h"
#include "os/caller.h"
#include "os/folder.h"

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
