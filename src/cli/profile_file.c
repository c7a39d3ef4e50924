#include "cli/profile_file.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "format/pprof.h"

int profile_file_read(const char *path, struct profile **out, struct error *err)
{
	bool is_stdin = !strcmp(path, "-");
	AUTO_CLOSE int fd = is_stdin ? -1 : open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0 && !is_stdin)
		return error_from_errno(err, "cannot read %s", path);
	int rc = pprof_read(is_stdin ? STDIN_FILENO : fd, out, err);

	return rc < 0 ? error_set(err, rc, "cannot read %s: %s", is_stdin ? "stdin" : path,
				  err->text)
		      : 0;
}

int profile_file_open(const char *path, struct output **out, struct error *err)
{
	if (output_is_stdout(path) && isatty(STDOUT_FILENO))
		return error_set(err, -EINVAL,
				 "-o -: a profile is not for a terminal. Redirect stdout");
	int rc = output_open(path, out, err);

	return rc < 0 ? error_set(err, rc, "%s. Name another file with -o", err->text) : 0;
}

int profile_file_write(const struct profile *profile, struct output *output, const char *path,
		       struct error *err)
{
	int rc = pprof_write(profile, output_fd(output), err);

	if (rc < 0)
		return error_set(err, rc, "cannot write %s: %s", path, err->text);
	return output_commit(output, err);
}
