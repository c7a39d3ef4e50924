/* An object's function symbols, from all its tables. For the worker only. */
#pragma once

#include "base/text.h"
#include "object/elf_file.h"
#include "symbol/worker/protocol.h"

struct symbol {
	uint64_t start, end;
	const char *name; /* owned by the Elf, or by the table */
	uint32_t rank;	  /* among aliases, the lowest wins */
	bool is_sized;	  /* else `end` is that of its section */
	uint64_t reach;	  /* the furthest end of a sized symbol, up to this one */
};

struct symtab {
	VEC(struct symbol) symbols;
	text_list made_names;
	bool has_local_symbols; /* then no unlisted function lies between two symbols */
};

/* Adds .symtab and .dynsym. `elf` may be NULL, and must outlive the table. */
void symtab_add_elf(struct symtab *symtab, Elf *elf);

/* Adds NAME@plt for each PLT stub. */
void symtab_add_plt(struct symtab *symtab, Elf *elf);

/* Call it between adding and finding. */
void symtab_sort(struct symtab *symtab);

/* Of aliases that rank alike, `preferred` wins if it is one; it may be NULL. */
const struct symbol *symtab_find(const struct symtab *symtab, const struct query *query,
				 const char *preferred);
