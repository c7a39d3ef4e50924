/* How each architecture lays out its PLT. All are built in, to symbolize another host's profile. */
#pragma once

#include "base/cursor.h"
#include "base/intmap.h"
#include "base/vec.h"

struct relocations {
	struct intmap by_slot;	    /* to the name of the target */
	VEC(const char *) in_order; /* those of .rela.plt */
};

struct plt_kind {
	uint32_t jump_slot, data_slot, indirect; /* types of relocations */
	/* Of the stub at an offset in its section. Never 0. */
	size_t (*stub_size)(struct bytes section, size_t at);
	/* NULL if it jumps through no slot with a name. */
	const char *(*stub_target)(const struct relocations *relocations, struct bytes stub,
				   uint64_t elf_vaddr);
};

extern const struct plt_kind x86_64_plt, arm64_plt;
