/* The agents to ask, as people list them. */
#pragma once

#include "base/pool.h"
#include "http/client_url.h"

#define MAX_HOSTS 10000

struct host {
	char *name;	     /* the address as given, without credentials */
	struct http_url url; /* what the agent's routes follow; it has no final slash */
};

/* All zeros is an empty one. */
struct hosts {
	VEC(struct host) list;
	struct pool urls;
};

void hosts_deinit(struct hosts *hosts);

/*
 * Adds HOST:PORT, [V6]:PORT, URLs and the contents of @FILE, from a comma-separated list. Repeats
 * are dropped. A wrong address gives -EINVAL.
 */
int hosts_add(struct hosts *hosts, const char *list, struct error *err);
