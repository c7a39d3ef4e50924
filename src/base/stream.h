/* A buffered stream to a descriptor, gzipped or not, that keeps the cause of its first failure. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "base/error.h"

/* It must not move while it is open. */
struct stream {
	FILE *file;
	int fd;
	struct gzFile_s *gzip;
	int failure; /* an errno */
};

/* The descriptor stays the caller's. */
int stream_open(struct stream *stream, int fd, bool is_gzipped, struct error *err);

/* Flushes, and tells whether everything was written. */
int stream_close(struct stream *stream, struct error *err);
