#include "format/window_files.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/pool.h"
#include "os/folder.h"

#define TIME_LAYOUT "%Y%m%dT%H%M%SZ"
#define TIME_LENGTH (sizeof("YYYYMMDDTHHMMSSZ") - 1)
#define EXTENSION ".pb.gz"

/* More than one, since names are rounded, and windows overlap after the clock is set back. */
#define EARLIER_WINDOWS_KEPT 3

void window_file_deinit(struct window_file *file)
{
	free(TAKE(file->name));
	free(TAKE(file->host));
}

void window_files_deinit(window_files *files)
{
	vec_for_each(file, files)
		window_file_deinit(file);
	vec_free(files);
}

char *window_file_name(const char *host, int64_t start_ns, unsigned repeat)
{
	time_t seconds = start_ns / (int64_t)NS_PER_S;
	char time[32] = "";
	struct tm fields;

	strftime(time, sizeof(time), TIME_LAYOUT, gmtime_r(&seconds, &fields));
	return repeat ? xasprintf("%s-%s.%u" EXTENSION, host, time, repeat)
		      : xasprintf("%s-%s" EXTENSION, host, time);
}

bool window_file_parse(const char *name, struct window_file *file)
{
	const char *dash = strrchr(name, '-');
	struct tm fields = { 0 };

	if (!dash || dash == name || *name == '.' ||
	    strptime(dash + 1, TIME_LAYOUT, &fields) != dash + 1 + TIME_LENGTH)
		return false;
	const char *rest = dash + 1 + TIME_LENGTH;
	unsigned repeat = *rest == '.' ? strtoul(rest + 1, NULL, 10) : 0;
	int64_t start_ns;

	if (__builtin_mul_overflow(timegm(&fields), (int64_t)NS_PER_S, &start_ns) || start_ns < 0)
		return false;
	AUTO_FREE char *host = xstrndup(name, dash - name);
	AUTO_FREE char *proper = window_file_name(host, start_ns, repeat);

	if (strcmp(name, proper) != 0)
		return false;
	*file = (struct window_file){ TAKE(proper), TAKE(host), start_ns };
	return true;
}

static bool is_usable(DIR *listing, const struct stat *folder, const struct dirent *entry)
{
	struct stat status;

	if ((folder->st_mode & S_IWOTH) &&
	    (fstatat(dirfd(listing), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
	     file_is_planted(&status, folder)))
		return false;
	return entry->d_type == DT_REG ||
	       (fstatat(dirfd(listing), entry->d_name, &status, 0) == 0 && S_ISREG(status.st_mode));
}

static int earliest_first(const void *left, const void *right)
{
	const struct window_file *a = left, *b = right;

	return ORDER(a->start_ns, b->start_ns) ?: strcmp(a->name, b->name);
}

int window_files_list(const char *folder, window_files *files, struct error *err)
{
	AUTO(closedir) DIR *listing = opendir(folder);
	struct window_file file;
	struct stat status;

	if (!listing || fstat(dirfd(listing), &status) < 0)
		return error_from_errno(err, "cannot read %s", folder);
	for (const struct dirent *entry; (entry = readdir(listing));)
		if (is_usable(listing, &status, entry) && window_file_parse(entry->d_name, &file))
			vec_push(files, file);
	vec_sort(files, earliest_first);
	return 0;
}

void window_files_describe(const window_files *files, struct error *sentence)
{
	if (!files->count)
		return error_format(sentence, "There is none yet: the first is still open");
	AUTO_FREE char *first = moment_format(files->items[0].start_ns);
	AUTO_FREE char *last = moment_format(files->items[files->count - 1].start_ns);

	error_format(sentence, "The first starts at %s, and the last at %s", first, last);
}

void window_files_narrow(window_files *files, struct clock_range range)
{
	SCOPED(pool_deinit) struct pool hosts = { 0 };
	AUTO_VEC vec_u32 earlier = { 0 }; /* by host */
	size_t kept = 0;

	for (size_t i = files->count; i-- > 0;) {
		struct window_file *file = &files->items[i];
		uint32_t *count = vec_slot(&earlier, pool_intern_text(&hosts, file->host));

		if (file->start_ns >= range.until_ns ||
		    (file->start_ns < range.since_ns && ++*count > EARLIER_WINDOWS_KEPT))
			window_file_deinit(file);
	}
	vec_for_each(file, files)
		if (file->name)
			files->items[kept++] = *file;
	files->count = kept;
}
