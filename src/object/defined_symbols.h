/* Lists the symbols that an object defines, for code that looks for a few by name. */
#pragma once

#include "object/elf_file.h"

struct defined_symbols {
	struct bytes names;
	struct cursor entries;
};

/* There are none unless a name ends with `mark`, which spares reading most objects' tables.
 */
struct defined_symbols defined_symbols_open(Elf *elf, bool is_dynamic, const char *mark);

/* Returns the next one's name, or NULL. */
const char *defined_symbols_next(struct defined_symbols *symbols, Elf64_Sym *symbol);
