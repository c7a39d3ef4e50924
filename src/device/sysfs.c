#include "device/sysfs.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "os/guarded.h"

#define MAX_TEXT_SIZE ((size_t)256 << 20)

/* Takes over `text`. */
static char *trimmed(char *text)
{
	AUTO_FREE char *whole = text;
	const char *rest = whole ? text_trim(whole) : "";

	return *rest ? xstrdup(rest) : NULL;
}

char *sysfs_text(const char *folder, const char *name)
{
	return trimmed(file_read_textf("%s/%s", folder, name));
}

char *sysfs_text_guarded(uint64_t key, const char *folder, const char *name)
{
	AUTO_FREE char *path = xasprintf("%s/%s", folder, name);

	return trimmed(guarded_read(key, path, MAX_TEXT_SIZE, NULL));
}

char *sysfs_link_name(const char *folder, const char *name)
{
	AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
	char target[PATH_MAX] = "";

	return readlink(path, target, sizeof(target) - 1) > 0 ? xstrdup(path_base(target)) : NULL;
}

long sysfs_number(const char *folder, const char *name, int base, long fallback)
{
	AUTO_FREE char *text = sysfs_text(folder, name);

	return text ? strtol(text, NULL, base) : fallback;
}

static int by_version(const void *left, const void *right)
{
	return strverscmp(*(char *const *)left, *(char *const *)right);
}

void sysfs_list(const char *folder, const char *pattern, text_list *paths)
{
	AUTO_FREE char *whole = xmalloc(2 * strlen(folder) + strlen(pattern) + 2);
	char *end = whole;
	glob_t found;

	for (const char *at = folder; *at; *end++ = *at++)
		if (strchr("*?[\\", *at))
			*end++ = '\\';
	stpcpy(stpcpy(end, "/"), pattern);
	if (glob(whole, GLOB_NOSORT, NULL, &found) != 0)
		return;
	qsort(found.gl_pathv, found.gl_pathc, sizeof(char *), by_version);
	for (size_t i = 0; i < found.gl_pathc; i++)
		vec_push(paths, xstrdup(found.gl_pathv[i]));
	globfree(&found);
}

char *sysfs_field(const char *text, const char *key)
{
	size_t length = strlen(key);

	for (const char *line = text; line; line = strchr(line, '\n')) {
		line += *line == '\n';
		if (strncmp(line, key, length) != 0 || !strspn(line + length, " \t"))
			continue;
		line += length + strspn(line + length, " \t");
		return xstrndup(line, strcspn(line, "\n"));
	}
	return NULL;
}

uint32_t node_number_at(int folder_fd, const char *path)
{
	struct statx status;

	if (statx(folder_fd, path, AT_STATX_DONT_SYNC, STATX_TYPE, &status) < 0 ||
	    !S_ISCHR(status.stx_mode))
		return 0;
	return node_number(status.stx_rdev_major, status.stx_rdev_minor);
}
