/* The viewer as one HTML document, with its style and its modules inside. */
#pragma once

#include "web/dataset.h"

/* One that asks the server for its data. Returns its Content-Security-Policy, to be freed. */
char *page_write_served(FILE *to);

/* One that has the profiles inside too, and needs neither a server nor a network. */
int page_write_standalone(const struct datasets *datasets, int fd, struct error *err);
