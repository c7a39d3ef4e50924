#include "fleet/backlog.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/caller.h"
#include "base/file.h"

int backlog_open(struct backlog *backlog, const char *folder, struct error *err)
{
	WITH_CALLER_RIGHTS;
	AUTO_FREE char *path = xasprintf("%s/.ctprof-XXXXXX", folder);

	*backlog = (struct backlog){ .fd = mkostemp(path, O_CLOEXEC) };
	if (backlog->fd < 0)
		return error_from_errno(err, "cannot write in %s", folder);
	unlink(path);
	return 0;
}

int backlog_append(struct backlog *backlog, backlog_entry *entry, const void *bytes, size_t size)
{
	struct backlog_piece *last = entry->count ? &entry->items[entry->count - 1] : NULL;
	int rc = file_write_all(backlog->fd, bytes, size);

	if (rc < 0) {
		lseek(backlog->fd, (off_t)backlog->size, SEEK_SET);
		return rc;
	}
	if (last && last->offset + last->size == backlog->size)
		last->size += size;
	else
		vec_push(entry, (struct backlog_piece){ backlog->size, size });
	backlog->size += size;
	return 0;
}

static bool copy_piece(int from, struct backlog_piece piece, int to)
{
	char buffer[65536];

	for (uint64_t done = 0; done < piece.size; done += sizeof(buffer)) {
		size_t size = MIN(piece.size - done, sizeof(buffer));

		if (!file_read_at(from, buffer, size, piece.offset + done) ||
		    file_write_all(to, buffer, size) < 0)
			return false;
	}
	return true;
}

int backlog_fetch(const struct backlog *backlog, const backlog_entry *entry, struct error *err)
{
	AUTO_CLOSE int copy = memfd_create("ctprof", MFD_CLOEXEC);
	bool is_whole = copy >= 0;

	vec_for_each(piece, entry)
		is_whole = is_whole && copy_piece(backlog->fd, *piece, copy);
	return is_whole ? take_fd(&copy) : error_from_errno(err, "cannot read the answer back");
}

void backlog_drop(const struct backlog *backlog, backlog_entry *entry)
{
	vec_for_each(piece, entry)
		fallocate(backlog->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
			  (off_t)piece->offset, (off_t)piece->size);
	vec_free(entry);
}
