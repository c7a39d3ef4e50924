/* The running kernel's symbols, kept from one profile to the next. */
#pragma once

#include <pthread.h>

#include "record/kernel_frames.h"

/* All zeros is one that is not read yet. */
struct kernel_symbols {
	struct kallsyms table;
	uint64_t code_changes, modules_hash; /* when it was read */

	bool has_reader; /* if so, the above are that thread's */
	pthread_t reader;
	int reader_nice;
};

void kernel_symbols_deinit(struct kernel_symbols *symbols);

/*
 * Starts the first reading, which takes a tenth of a second, on a thread with this nice value. Does
 * nothing after that.
 */
void kernel_symbols_read_ahead(struct kernel_symbols *symbols, uint64_t code_changes, int nice);

/* Waits for that reading. */
const struct kallsyms *kernel_symbols_await(struct kernel_symbols *symbols);

/*
 * Brings the table up to date as far as these frames need it. One in a module that has gone is
 * marked so. `code_changes` is from recorder_kernel_code_changes().
 */
void kernel_symbols_update(struct kernel_symbols *symbols, struct kernel_frames *frames,
			   uint64_t code_changes);
