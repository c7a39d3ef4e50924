#include "agent/retention.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/intmap.h"
#include "format/window_files.h"
#include "os/caller.h"
#include "os/folder_setting.h"

/* To notice what others have deleted or put back. */
#define SCAN_INTERVAL_NS (60 * (int64_t)NS_PER_S)

#define USUAL_RETAIN_NS (NS_PER_S * 24 * 3600)
#define USUAL_MAX_SIZE ((uint64_t)1 << 30)

/* The oldest window is this much overdue after a restart, even with the usual limit. */
#define RESTART_NS (600 * (int64_t)NS_PER_S)

#define RETAIN_SETTING "retain-ns"
#define SIZE_SETTING "max-disk"

static int64_t boot_time_ns(void)
{
	return (int64_t)clock_read_ns(CLOCK_BOOTTIME);
}

void retention_deinit(struct retention *retention)
{
	vec_for_each(file, &retention->files)
		free(file->name);
	vec_free(&retention->files);
	retention->total_size = 0;
}

/* What a file counts for: its length, or the blocks that it takes if that is more. */
static uint64_t size_of(const struct stat *status)
{
	return MAX(status->st_size, status->st_blocks * S_BLKSIZE);
}

/* Returns NULL for what no agent wrote, such as a symbolic link. */
static struct kept_file *keep(struct retention *retention, const char *name, int64_t end_ns)
{
	struct stat status;

	if (fstatat(retention->folder->fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
	    !S_ISREG(status.st_mode))
		return NULL;
	vec_push(&retention->files,
		 (struct kept_file){ xstrdup(name), status.st_ino, size_of(&status), end_ns });
	retention->total_size += size_of(&status);
	return &retention->files.items[retention->files.count - 1];
}

void retention_add(struct retention *retention, const char *name)
{
	keep(retention, name, boot_time_ns());
}

static int oldest_first(const void *left, const void *right)
{
	const struct kept_file *a = left, *b = right;

	return ORDER(a->end_ns, b->end_ns) ?: strcmp(a->name, b->name);
}

/* A file that is new to us is as old as its name says. One from the future starts ageing now. */
static int64_t end_by_name(const struct retention *retention, const struct window_file *file)
{
	int64_t age_ns = moment_now() - file->start_ns - (int64_t)retention->window_ns;

	return boot_time_ns() - (age_ns > 0 ? age_ns : 0);
}

static void scan(struct retention *retention)
{
	SCOPED(window_files_deinit) window_files found = { 0 };
	SCOPED(intmap_deinit) struct intmap known = { 0 };
	struct error unused;

	if (window_files_list(retention->folder->path, &found, &unused) < 0)
		return;
	SCOPED(retention_deinit) struct retention before = { .files = retention->files };

	memset(&retention->files, 0, sizeof(retention->files));
	retention->total_size = 0;
	vec_for_each(file, &before.files)
		intmap_put_pointer(&known, file->inode, file);
	vec_for_each(file, &found) {
		struct kept_file *kept =
			agent_folder_owns_host(retention->folder, file->host)
				? keep(retention, file->name, end_by_name(retention, file))
				: NULL;
		const struct kept_file *same =
			kept ? intmap_get_pointer(&known, kept->inode) : NULL;

		if (same && !strcmp(same->name, kept->name))
			kept->end_ns = same->end_ns;
	}
	vec_sort(&retention->files, oldest_first);
}

static uint64_t recall(const struct retention *retention, const char *setting)
{
	AUTO_FREE char *name = agent_folder_setting_name(retention->folder, setting);

	return folder_setting_read(retention->folder->fd, name);
}

bool retention_settle(struct retention *retention)
{
	WITH_CALLER_RIGHTS;
	bool takes_more = false;

	retention->retain_ns = retention->retain_ns ?: recall(retention, RETAIN_SETTING);
	retention->max_size = retention->max_size ?: recall(retention, SIZE_SETTING);
	if (!retention->retain_ns || !retention->max_size)
		scan(retention);
	if (!retention->retain_ns) {
		int64_t age_ns = retention->files.count
					 ? boot_time_ns() - retention->files.items->end_ns
					 : 0;

		takes_more = age_ns - RESTART_NS > (int64_t)USUAL_RETAIN_NS;
		retention->retain_ns =
			folder_limit_for(takes_more ? age_ns + RESTART_NS : 0, USUAL_RETAIN_NS);
	}
	if (!retention->max_size) {
		retention->max_size = folder_limit_for(retention->total_size, USUAL_MAX_SIZE);
		takes_more |= retention->max_size > USUAL_MAX_SIZE;
	}
	return takes_more;
}

static int remember(const struct retention *retention, const char *setting, uint64_t value)
{
	AUTO_FREE char *name = agent_folder_setting_name(retention->folder, setting);

	return folder_setting_write(retention->folder->fd, name, value);
}

int retention_remember(const struct retention *retention)
{
	int rc = remember(retention, RETAIN_SETTING, retention->retain_ns);

	return remember(retention, SIZE_SETTING, retention->max_size) ?: rc;
}

void retention_apply(struct retention *retention, int coming_fd)
{
	WITH_CALLER_RIGHTS;
	struct stat coming;
	uint64_t coming_size = fstat(coming_fd, &coming) == 0 ? size_of(&coming) : 0;
	int64_t now_ns = boot_time_ns();
	size_t kept = 0;

	if (now_ns >= retention->next_scan_ns) {
		scan(retention);
		retention->next_scan_ns = now_ns + SCAN_INTERVAL_NS;
	}
	vec_for_each(file, &retention->files) {
		bool is_old = now_ns - file->end_ns > (int64_t)retention->retain_ns;
		bool is_due = is_old || retention->total_size + coming_size > retention->max_size;

		if (is_due &&
		    (unlinkat(retention->folder->fd, file->name, 0) == 0 || errno == ENOENT)) {
			retention->total_size -= file->size;
			retention->is_short_of_room |= !is_old;
			free(file->name);
		} else {
			retention->files.items[kept++] = *file;
		}
	}
	retention->files.count = kept;
}
