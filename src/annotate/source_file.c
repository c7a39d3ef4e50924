#include "annotate/source_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/param.h>
#include <unistd.h>

#include "analysis/name_patterns.h"
#include "base/clock.h"
#include "base/input.h"
#include "os/caller.h"
#include "os/open.h"

/* Minified code has lines of megabytes. */
#define MAX_LINE_LENGTH 1000

/* No data and no settings, such as .json, .yaml, .env or .conf: those hold secrets. */
#define SOURCE_EXTENSIONS                                                                          \
	"[cChHsSdfFmyl] cc cpp cxx c++ hh hpp hxx h++ tcc tpp ipp inl inc def asm cu cuh hip cl "  \
	"ispc mm yy ll rl go rs zig nim swift ad[abs] pas [fF][0-9][0-9] for ml hs jl lua py pyw " \
	"pyx pxd pxi rb php pl pm js [cm]js jsx ts [cm]ts tsx java kt kts scala groovy clj cs fs " \
	"dart erl ex exs cr mojo R"

/* A namesake of one of these among a project's files is not the same file. */
#define INSTALLED_PATHS "/usr/include/* /usr/lib* */lib/python[23]* */include/c++/*"

int source_folders_check(const struct source_folders *folders, struct error *err)
{
	WITH_CALLER_RIGHTS;

	for (size_t i = 0; i < folders->count; i++) {
		AUTO_CLOSE int fd = open(folders->paths[i], O_PATH | O_DIRECTORY | O_CLOEXEC);

		if (fd < 0)
			return error_from_errno(err, "cannot use --source-path %s",
						folders->paths[i]);
	}
	return 0;
}

void source_file_deinit(struct source_file *file)
{
	free(TAKE(file->path));
	vec_free(&file->text);
	vec_free(&file->starts);
}

const char *source_file_line(const struct source_file *file, uint32_t line)
{
	return line && line <= file->starts.count ? file->text.items + file->starts.items[line - 1]
						  : NULL;
}

int64_t source_file_time(const struct stat *status)
{
	return (int64_t)timespec_ns(status->st_mtim);
}

/* C++'s own headers have no extension, and neither have many scripts. */
static bool is_source(int fd)
{
	AUTO_FREE char *link = fd_path(fd);
	char path[PATH_MAX] = "", head[128] = "";

	if (readlink(link, path, sizeof(path) - 1) < 0)
		return false;
	const char *dot = strrchr(path_base(path), '.');

	if (dot ? name_matches(dot + 1, SOURCE_EXTENSIONS) : strstr(path, "/include/c++/") != NULL)
		return true;
	if (pread(fd, head, sizeof(head) - 1, 0) < 0)
		return false;
	head[strcspn(head, "\n")] = '\0';
	return name_matches(head, "#!*python* #!*node* #!*ruby* #!*php* #!*uv?run*");
}

static int open_in_folders(const char *name, const struct source_folders *folders, char **found)
{
	for (const char *end = name; end; end = strchr(end, '/')) {
		end += strspn(end, "/");
		for (size_t i = 0; i < folders->count; i++) {
			AUTO_FREE char *path = xasprintf("%s/%s", folders->paths[i], end);
			AUTO_CLOSE int folder_fd =
				open(folders->paths[i], O_PATH | O_DIRECTORY | O_CLOEXEC);
			/* In a container's root, an absolute link is not one of ours. */
			int fd = file_open_in_root(folder_fd, end);

			fd = fd < 0 && !strstr(end, "../") ? file_open_regular(path) : fd;
			if (fd >= 0) {
				*found = TAKE(path);
				return fd;
			}
		}
	}
	return -1;
}

static int open_source(const char *name, const struct source_folders *folders, char **found)
{
	AUTO_CLOSE int fd = file_open_regular(name);
	int failure = errno;
	int moved_fd = (fd >= 0 && name_matches(name, INSTALLED_PATHS)) || strlen(name) >= PATH_MAX
			       ? -1
			       : open_in_folders(name, folders, found);

	if (moved_fd >= 0)
		return moved_fd;
	*found = xstrdup(name);
	return fd >= 0 ? take_fd(&fd) : -failure;
}

static void add_line(struct source_file *file, const struct input_line *line)
{
	size_t length = MIN(line->length, MAX_LINE_LENGTH), start = file->text.count;

	while (length < line->length && length && (line->text[length] & 0xc0) == 0x80)
		length--;
	vec_push(&file->starts, start);
	memcpy(vec_slot(&file->text, start + length) - length, line->text, length);
}

static int read_lines(int fd, struct source_file *file, struct error *err)
{
	AUTO_FREE char *link = fd_path(fd);
	AUTO(input_free) struct input *input = NULL;
	struct input_line line = { 0 };
	struct stat status;

	if (fstat(fd, &status) < 0 || input_open(link, &input, err) < 0)
		return error_set(err, -EIO, "The file cannot be read.");
	size_t size = status.st_size;

	file->modified_ns = source_file_time(&status);
	/* It may grow meanwhile, or be gzipped. */
	for (size_t read = 0; size <= MAX_SOURCE_SIZE && input_next_line(input, &line);) {
		add_line(file, &line);
		read += line.length + 1;
		size = MAX(size, read);
	}
	if (size > MAX_SOURCE_SIZE)
		return error_set(err, -EFBIG, "The file is over the limit of %zu MB.",
				 MAX_SOURCE_SIZE >> 20);
	return input_status(input, err) < 0 ? error_set(err, -EBADMSG, "The file is not text.") : 0;
}

static int read_source(const char *name, const struct source_folders *folders,
		       struct source_file *file, struct error *err)
{
	WITH_CALLER_RIGHTS;
	AUTO_FREE char *raw = text_from_utf8(name);
	AUTO_CLOSE int fd = open_source(raw, folders, &file->path);

	if (fd == -ENOENT || fd == -ENOTDIR)
		return error_set(err, fd, "The file is missing%s",
				 folders->count ? ", and no --source-path has it."
						: ". If it has moved, add --source-path DIR.");
	if (fd == -EINVAL)
		return error_set(err, fd, "It is not a regular file, so it is not read.");
	if (fd < 0)
		return error_set(err, fd, "The file cannot be read%s: %s.",
				 caller_uid() != geteuid() ? " by the user behind sudo" : "",
				 strerror(-fd));
	if (!is_source(fd))
		return error_set(err, -EPERM,
				 "The file is not named like source code, so it is not read.");
	file->has_moved = strcmp(file->path, raw) != 0;
	return read_lines(fd, file, err);
}

int source_file_read(const char *name, const struct source_folders *folders,
		     struct source_file *file, struct error *err)
{
	int rc = read_source(name, folders, file, err);

	if (rc < 0)
		source_file_deinit(file);
	return rc;
}
