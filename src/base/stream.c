#include "base/stream.h"

#include <fcntl.h>
#include <stdio_ext.h>
#include <zlib.h>

#include "base/file.h"

static ssize_t write_out(void *cookie, const char *bytes, size_t size)
{
	struct stream *stream = cookie;

	if (!stream->failure && !stream->gzip)
		stream->failure = -file_write_all(stream->fd, bytes, size);
	else if (!stream->failure && size && !gzfwrite(bytes, 1, size, stream->gzip))
		stream->failure = errno ?: EIO;
	return stream->failure ? 0 : (ssize_t)size;
}

int stream_open(struct stream *stream, int fd, bool is_gzipped, struct error *err)
{
	*stream = (struct stream){ .fd = fd };
	if (is_gzipped) {
		AUTO_CLOSE int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);

		stream->gzip = gzdopen(copy, "wb4");
		if (!stream->gzip)
			return error_from_errno(err, "cannot start compressing");
		take_fd(&copy);
	}
	stream->file = fopencookie(stream, "w", (cookie_io_functions_t){ .write = write_out });
	if (!stream->file)
		abort();
	__fsetlocking(stream->file, FSETLOCKING_BYCALLER);
	return 0;
}

int stream_close(struct stream *stream, struct error *err)
{
	fclose(TAKE(stream->file));
	if (stream->gzip && gzclose(TAKE(stream->gzip)) != Z_OK && !stream->failure)
		stream->failure = errno ?: EIO;
	return stream->failure ? error_set_bare(err, stream->failure) : 0;
}
