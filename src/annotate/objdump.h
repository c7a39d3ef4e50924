/* Disassembles machine code, with GNU's or LLVM's objdump. */
#pragma once

#include "base/cursor.h"
#include "base/error.h"
#include "base/vec.h"

struct decoded {
	uint64_t elf_vaddr;
	uint64_t target; /* of a direct call or jump, or 0 */
	const char *text;
};

/* All zeros is an empty one. */
struct listing {
	VEC(struct decoded) instructions; /* by address */
	char *output;			  /* holds their texts */
};

/*
 * `machine` is an EM_ number. objdump gets nothing but these bytes, and has no privileges: it never
 * parses an untrusted file.
 */
int objdump_decode(uint16_t machine, uint64_t elf_vaddr, struct bytes code, struct listing *listing,
		   struct error *err);
void listing_deinit(struct listing *listing);
