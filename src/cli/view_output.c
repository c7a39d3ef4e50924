#include "cli/view_output.h"

#include <errno.h>
#include <fcntl.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "os/caller.h"
#include "os/output.h"

#define PAGE_START "<!doctype"
#define USAGE "--html takes the page to write, such as out.html"

static bool is_page(const char *path)
{
	AUTO_FREE char *target = realpath(path, NULL);
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	char start[sizeof(PAGE_START)] = "";

	if (target && text_ends_with(target, ".html"))
		return true;
	return fd >= 0 && read(fd, start, sizeof(start) - 1) > 0 && !strcasecmp(start, PAGE_START);
}

int view_check_output(const char *out, struct error *err)
{
	WITH_CALLER_RIGHTS;
	struct stat file;

	if (!*out || text_ends_with(out, ".gz"))
		return error_set(err, -EINVAL, USAGE ", not \"%s\"", out);
	if (output_is_stdout(out) || stat(out, &file) < 0 || !S_ISREG(file.st_mode))
		return 0;
	if (output_check_spared(out, err) < 0)
		return error_set(err, -EINVAL, USAGE ", and %s is an input", out);
	if (file.st_size && !is_page(out))
		return error_set(err, -EINVAL, USAGE ", and %s holds something else", out);
	return 0;
}
