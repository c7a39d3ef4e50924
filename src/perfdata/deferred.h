/*
 * Since Linux 6.19, perf can leave the user frames out of a sample, and give a cookie for them.
 * They follow in a record of their own when the thread returns to user space. That can be much
 * later, or on another CPU and so earlier in the file. So they are gathered in a pass of their own.
 */
#pragma once

#include "base/pool.h"
#include "event/event.h"

#define PERF_RECORD_DEFERRED_CHAIN 22

/* All zeros is an empty one. */
struct deferred_chains {
	struct pool addresses;
	VEC(struct deferred_chain) chains;
	struct intmap by_cookie; /* an index + 1 */
	VEC(struct exec_time) execs;
};

void deferred_chains_deinit(struct deferred_chains *deferred);

/* Takes any of the kernel's records but a sample. */
void deferred_chains_add(struct deferred_chains *deferred, struct bytes record, uint64_t time_ns);
void deferred_chains_finish(struct deferred_chains *deferred);

/* A sample's user addresses, leaf first. None if they were lost. */
struct bytes deferred_chains_find(const struct deferred_chains *deferred, uint64_t cookie,
				  const struct event *sample);
