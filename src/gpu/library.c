#include "gpu/library.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/text.h"
#include "os/log.h"
#include "os/open.h"
#include "shim/channel.h"

__asm__(".pushsection .rodata\n"
	"shim_start: .incbin \"" SHIM_FILE "\"\n"
	"shim_end:\n"
	".popsection");
extern const char shim_start[] __attribute__((visibility("hidden")));
extern const char shim_end[] __attribute__((visibility("hidden")));

static size_t shim_size(void)
{
	return (uintptr_t)shim_end - (uintptr_t)shim_start;
}

static bool holds_the_shim(const char *path)
{
	AUTO_CLOSE int fd = file_open_regular(path);
	size_t size = 0;
	AUTO_FREE char *bytes = fd < 0 ? NULL : file_read_fd(fd, shim_size(), &size);

	return bytes && size == shim_size() && !memcmp(bytes, shim_start, size);
}

/* Jobs run what lies there, and may have changed their user by then. */
static int make_folder(const char *path, struct error *err)
{
	AUTO_FREE char *parent = path_folder(path);
	struct statvfs mount;
	struct stat status;

	mkdir(parent, 0700);
	bool is_new = mkdir(path, 0755) == 0;
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	if (fd < 0 || fstat(fd, &status) < 0 || fstatvfs(fd, &mount) < 0)
		return error_from_errno(err, "cannot make %s", path);
	if (status.st_uid != geteuid() || (status.st_mode & 022))
		return error_set(err, -EPERM, "other users can write in %s", path);
	if (mount.f_flag & ST_NOEXEC)
		return error_set(err, -EPERM, "%s is mounted noexec", path);
	if (is_new)
		fchmod(fd, 0755);
	return 0;
}

/* Other ranks do the same at the same moment, and running jobs have the file mapped. */
static int unpack(const char *path, struct error *err)
{
	AUTO_FREE char *temporary = xasprintf("%s.XXXXXX", path);
	AUTO_CLOSE int fd = mkostemp(temporary, O_CLOEXEC);

	if (fd >= 0 && file_write_all(fd, shim_start, shim_size()) == 0 && fchmod(fd, 0644) == 0 &&
	    rename(temporary, path) == 0)
		return 0;
	int rc = error_from_errno(err, "cannot write %s", path);

	if (fd >= 0)
		unlink(temporary);
	return rc;
}

/* Root takes no folder from the environment, which may be another user's. */
static void list_folders(text_list *folders)
{
	const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");

	if (geteuid() == 0)
		vec_push(folders, xstrdup("/var/cache/ctprof"));
	else if (cache && *cache == '/')
		vec_push(folders, xasprintf("%s/ctprof", cache));
	else if (home && *home == '/')
		vec_push(folders, xasprintf("%s/.cache/ctprof", home));
	vec_push(folders, xasprintf("/tmp/ctprof-%u", geteuid()));
}

int gpu_library_path(char **path, struct error *err)
{
	static const char *const installed[] = { SHIM_INSTALL_PATH, SHIM_PACKAGE_PATH };
	SCOPED(text_list_deinit) text_list folders = { 0 };
	int rc = 0;

	for (size_t i = 0; i < ARRAY_SIZE(installed); i++) {
		if (holds_the_shim(installed[i])) {
			*path = xstrdup(installed[i]);
			return 0;
		}
	}
	list_folders(&folders);
	vec_for_each(folder, &folders) {
		AUTO_FREE char *file = xasprintf("%s/" SHIM_NAME "-%016" PRIx64 ".so", *folder,
						 hash_bytes(0, shim_start, shim_size()));

		/* OpenCL's list of layers has no way to hold a colon. */
		if (strchr(file, ':'))
			continue;
		rc = make_folder(*folder, err) ?: holds_the_shim(file) ? 0 : unpack(file, err);
		if (rc == 0) {
			*path = TAKE(file);
			return 0;
		}
	}
	return error_set(err, rc, "--gpu has no place for its library: %s. Install ctprof",
			 err->text);
}

static bool is_another_tools(const char *path)
{
	return path && *path && !text_starts_with(path_base(path), SHIM_NAME);
}

void gpu_library_check_environment(void)
{
	if (is_another_tools(getenv(CUDA_VARIABLE)))
		say("CUDA cannot be recorded, since " CUDA_VARIABLE " names another tool: %s.",
		    getenv(CUDA_VARIABLE));
}

void gpu_library_export(const char *path)
{
	AUTO_FREE char *earlier = xstrdup(getenv(OPENCL_VARIABLE) ?: "");
	AUTO_FREE char *layers = xstrdup(path);

	/* The first layer is nearest to the driver. A second shim would count all twice. */
	for (char *rest = earlier, *layer; (layer = strsep(&rest, ":"));) {
		if (!is_another_tools(layer))
			continue;
		AUTO_FREE char *before = layers;

		layers = xasprintf("%s:%s", before, layer);
	}
	setenv(OPENCL_VARIABLE, layers, 1);
	if (!is_another_tools(getenv(CUDA_VARIABLE)))
		setenv(CUDA_VARIABLE, path, 1);
}
