/* Catches in memory what a writer sends to a descriptor. */
#pragma once

#include <stddef.h>

#include "base/error.h"

struct spool {
	int fd;
	char *bytes; /* after spool_read() */
	size_t size;
};

/* It needs its deinit even if this fails. */
int spool_init(struct spool *spool, struct error *err);
void spool_deinit(struct spool *spool);

int spool_read(struct spool *spool, struct error *err);
