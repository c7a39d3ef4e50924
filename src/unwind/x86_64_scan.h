/* What a scan of x86-64 code knows of the registers: see scan.h. */
#pragma once

#include "unwind/x86_64_decode.h"

#define MAX_LOADS 2
#define MAX_STORES 12

/* Bases of a value, beside a register's number. */
enum {
	UNKNOWN = X86_NO_BASE,
	ALIGNED, /* what the stack pointer became as it was rounded down */
};

/*
 * A register's value, in terms of those at the address that the scan starts from: `base` plus the
 * first offset, and for each load, the word at that address plus the next offset.
 */
struct value {
	uint8_t base, loads;
	int32_t offsets[MAX_LOADS + 1];
};

struct scan_state {
	struct value registers[X86_NO_BASE];
	/* The first ones of this path, which are not in memory yet. They save what it restores. */
	struct {
		struct value at, value;
	} stores[MAX_STORES];
	size_t store_count;
	bool is_aligned;
};
