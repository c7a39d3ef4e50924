#include "web/spool.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"

int spool_init(struct spool *spool, struct error *err)
{
	*spool = (struct spool){ .fd = memfd_create("spool", MFD_CLOEXEC) };
	return spool->fd < 0 ? error_from_errno(err, "cannot make a file in memory") : 0;
}

void spool_deinit(struct spool *spool)
{
	close_fd_at(&spool->fd);
	free(spool->bytes);
}

int spool_read(struct spool *spool, struct error *err)
{
	lseek(spool->fd, 0, SEEK_SET);
	spool->bytes = file_read_fd(spool->fd, SIZE_MAX, &spool->size);
	return spool->bytes ? 0 : error_from_errno(err, "cannot read a file in memory");
}
