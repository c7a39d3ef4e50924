/* The files of each JIT that has been sampled, followed for as long as its process runs. */
#pragma once

#include "runtime/jit/files.h"
#include "runtime/runtime.h"

struct watched_jit {
	uint32_t pid;
	uint64_t serial, batch; /* in which its files were last read */
	struct jit_files files;
	size_t first_code_count; /* after the first reading that found any */

	uint32_t holders; /* it stays while there are any */
	bool has_ended;
	uint64_t held_ns;
};

struct jit_watch {
	const struct runtime_host *host;
	struct intmap by_serial;
	uint64_t batch;
};

extern const struct code_namer jit_namer;

/* Its files are read once in a batch. */
struct watched_jit *jit_watch_get(struct jit_watch *watch, const struct process *process,
				  uint32_t tid);

/* Reads what is new, of a JIT that may not have been sampled in this batch. */
void jit_watch_refresh(struct jit_watch *watch, struct watched_jit *jit);
