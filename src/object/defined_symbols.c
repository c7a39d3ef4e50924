#include "object/defined_symbols.h"

#include <string.h>

#define MAX_TABLE_SIZE (256 << 20)

struct defined_symbols defined_symbols_open(Elf *elf, bool is_dynamic, const char *mark)
{
	struct bytes names =
		elf_section_bytes(elf, is_dynamic ? ".dynstr" : ".strtab", MAX_TABLE_SIZE);

	if (!names.size || names.data[names.size - 1] ||
	    !memmem(names.data, names.size, mark, strlen(mark) + 1))
		return (struct defined_symbols){ 0 };
	struct bytes entries =
		elf_section_bytes(elf, is_dynamic ? ".dynsym" : ".symtab", MAX_TABLE_SIZE);

	return (struct defined_symbols){ names, cursor_at(entries, 0) };
}

const char *defined_symbols_next(struct defined_symbols *symbols, Elf64_Sym *symbol)
{
	for (struct bytes entry; (entry = cursor_take(&symbols->entries, sizeof(*symbol))).size;) {
		memcpy(symbol, entry.data, sizeof(*symbol));
		if (symbol->st_shndx != SHN_UNDEF && symbol->st_name < symbols->names.size)
			return (const char *)symbols->names.data + symbol->st_name;
	}
	return NULL;
}
