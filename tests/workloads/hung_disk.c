/* To be preloaded. While the file "hang" exists, a sync of a file in "windows" does not return. */
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int fdatasync(int fildes)
{
	char link[64], path[PATH_MAX] = "";

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fildes);
	if (readlink(link, path, sizeof(path) - 1) > 0 && strstr(path, "/windows/"))
		while (access("hang", F_OK) == 0)
			usleep(10000);
	return (int)syscall(SYS_fdatasync, fildes);
}
