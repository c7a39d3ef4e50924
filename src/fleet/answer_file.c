#include "fleet/answer_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "base/file.h"
#include "os/caller.h"

int answer_file_open(struct answer_file *file, const char *folder, struct error *err)
{
	WITH_CALLER_RIGHTS;
	AUTO_FREE char *path = xasprintf("%s/.ctprof-XXXXXX", folder);

	*file = (struct answer_file){ .fd = mkostemp(path, O_CLOEXEC) };
	if (file->fd < 0)
		return error_from_errno(err, "cannot write in %s", folder);
	unlink(path);
	return 0;
}

int answer_file_append(struct answer_file *file, stored_answer *answer, const void *bytes,
		       size_t size)
{
	struct answer_piece *last = answer->count ? &answer->items[answer->count - 1] : NULL;
	int rc = file_write_all(file->fd, bytes, size);

	if (rc < 0) {
		lseek(file->fd, (off_t)file->size, SEEK_SET);
		return rc;
	}
	if (last && last->offset + last->size == file->size)
		last->size += size;
	else
		vec_push(answer, (struct answer_piece){ file->size, size });
	file->size += size;
	return 0;
}

static bool copy_piece(int from, struct answer_piece piece, int to)
{
	off_t at = (off_t)piece.offset, end = at + (off_t)piece.size;

	while (at < end)
		if (sendfile(to, from, &at, end - at) <= 0)
			return false;
	return true;
}

int answer_file_fetch(const struct answer_file *file, const stored_answer *answer,
		      struct error *err)
{
	AUTO_CLOSE int copy = memfd_create("ctprof", MFD_CLOEXEC);
	bool is_whole = copy >= 0;

	vec_for_each(piece, answer)
		is_whole = is_whole && copy_piece(file->fd, *piece, copy);
	return is_whole ? take_fd(&copy) : error_from_errno(err, "cannot read the answer back");
}

void answer_file_drop(const struct answer_file *file, stored_answer *answer)
{
	vec_for_each(piece, answer)
		fallocate(file->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
			  (off_t)piece->offset, (off_t)piece->size);
	vec_free(answer);
}
