/* What a scan of arm64 code knows of the registers: see scan.h. */
#pragma once

#include "unwind/arm64_decode.h"

#define MAX_INSTRUCTION_SIZE INSTRUCTION_SIZE

/* A register's value, in terms of those at the address that the scan starts from. */
struct value {
	enum {
		UNKNOWN,
		CONSTANT,
		FROM_SP,
		FROM_FP,
		FROM_LINK
	} base : 8;
	bool loaded; /* from that address, instead of the address itself */
	int32_t offset;
};

/* What a path has stored, and so is not in memory yet. */
struct saved {
	struct value at, value;
};

struct scan_state {
	struct value registers[ARM64_NO_REGISTER + 1];
	struct saved fp, link;
};
