/* The files of each JIT that has been sampled, followed for as long as its process runs. */
#pragma once

#include "runtime/jit/files.h"

struct watched_jit {
	uint32_t pid;
	uint64_t serial, batch; /* in which its files were last read */
	struct jit_files files;
	size_t first_code_count; /* after the first reading that found any */

	uint32_t holders; /* it stays while there are any */
	bool has_ended;
	uint64_t held_ns;
};

/* All zeros is an empty one. */
struct jit_watch {
	struct intmap by_serial;
	uint64_t batch;
	bool trusts_old_maps; /* in a replay: its processes ran on this machine */
};

void jit_watch_deinit(struct jit_watch *watch);

/* Its files are read once in a batch. */
struct watched_jit *jit_watch_get(struct jit_watch *watch, const struct process *process,
				  uint32_t tid, struct object_store *store);

/* Reads what is new, of a JIT that may not have been sampled in this batch. */
void jit_watch_refresh(struct watched_jit *jit, const struct process_table *processes,
		       struct object_store *store);

/* Reads the last of those whose processes have ended, and marks them. */
void jit_watch_end_batch(struct jit_watch *watch, const struct process_table *processes);

/* Of those without holders, drops the ended, the idle, and those full of code that is long gone. */
void jit_watch_sweep(struct jit_watch *watch, uint64_t now_ns);
