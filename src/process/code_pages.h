/* Reads the generated code of live processes, and keeps its pages for a moment. */
#pragma once

#include "process/process.h"

#define CODE_PAGE_COUNT 64

/* It starts as all zeros. */
struct code_pages {
	struct code_page {
		uint64_t address, process_serial, time_ns;
		uint8_t *bytes; /* NULL if it could not be read */
	} pages[CODE_PAGE_COUNT];
};

void code_pages_deinit(struct code_pages *pages);

/* For a sample of thread `tid` at `time_ns`. */
bool code_pages_read(struct code_pages *pages, const struct process *process, uint32_t tid,
		     uint64_t time_ns, uint64_t address, void *to, size_t size);
