/* What a scan of x86-64 code knows of the registers: see scan.h. */
#pragma once

#include "unwind/x86_64_decode.h"

/* A register's value, in terms of those at the address that the scan starts from. */
struct value {
	enum {
		UNKNOWN,
		FROM_SP,
		FROM_FP
	} base;
	int64_t offset;
	bool loaded; /* from that address, instead of the address itself */
};

struct scan_state {
	struct value sp, fp;
	struct value pushed_fp, pushed_at; /* by this path, so not in memory yet */
};
