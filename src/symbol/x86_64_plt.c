/* Names PLT stubs after the relocation of the GOT slot that each jumps through. */
#include "symbol/symtab.h"

#include "base/intmap.h"

#define STUB_SIZE 16
#define JUMP_SIZE 6 /* jmp *DISPLACEMENT(%rip) */

struct relocations {
	struct intmap by_slot;	    /* to the name of the target */
	VEC(const char *) in_order; /* those of .rela.plt */
};

/* An indirect function's relocation has only the address of its resolver, which bears its name. */
static const char *resolver_name(const struct symtab *symtab, uint64_t resolver)
{
	const struct symbol *symbol =
		symtab_find(symtab, &(struct query){ resolver, resolver }, NULL);

	return symbol && symbol->start == resolver ? symbol->name : NULL;
}

static void read_relocations(const struct symtab *symtab, Elf *elf, const char *table,
			     struct relocations *relocations)
{
	GElf_Shdr header, symbols_header = { 0 };
	Elf_Data *data = elf_getdata(elf_section(elf, table, &header), NULL);
	Elf_Scn *section = data ? elf_getscn(elf, header.sh_link) : NULL;
	Elf_Data *symbols =
		gelf_getshdr(section, &symbols_header) ? elf_getdata(section, NULL) : NULL;
	GElf_Rela relocation;
	GElf_Sym symbol;

	relocations->in_order.count = 0;
	for (int i = 0; data && gelf_getrela(data, i, &relocation); i++) {
		uint32_t type = GELF_R_TYPE(relocation.r_info);
		const char *name = NULL;

		if (type == R_X86_64_IRELATIVE)
			name = resolver_name(symtab, relocation.r_addend);
		else if ((type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT) &&
			 gelf_getsym(symbols, (int)GELF_R_SYM(relocation.r_info), &symbol))
			name = elf_strptr(elf, symbols_header.sh_link, symbol.st_name);
		if (name && *name)
			intmap_put_pointer(&relocations->by_slot, relocation.r_offset,
					   (void *)name);
		vec_push(&relocations->in_order, name);
	}
}

static const char *stub_target(const struct relocations *relocations, struct bytes stub,
			       uint64_t elf_vaddr)
{
	static const uint8_t lazy_half[] = { 0xf3, 0x0f, 0x1e, 0xfa, 0x68 }; /* endbr64; push */

	if (stub.size > sizeof(lazy_half) && !memcmp(stub.data, lazy_half, sizeof(lazy_half))) {
		struct cursor c = cursor_at(stub, sizeof(lazy_half));
		uint32_t index = cursor_u32(&c);

		return index < relocations->in_order.count ? relocations->in_order.items[index]
							   : NULL;
	}
	for (size_t at = 0; at + JUMP_SIZE <= stub.size; at++) {
		struct cursor c = cursor_at(stub, at);

		if (cursor_uint(&c, 2) != 0x25ff)
			continue;
		uint64_t slot = elf_vaddr + at + JUMP_SIZE + cursor_int(&c, 4);
		const char *name = intmap_get_pointer(&relocations->by_slot, slot);

		if (name)
			return name;
	}
	return NULL;
}

/* Stubs that only jump are half as long, and not every linker says so in the section header. */
static size_t stub_size(struct bytes code)
{
	bool only_jumps = code.size >= 8 && code.data[0] == 0xff && code.data[1] == 0x25 &&
			  code.data[JUMP_SIZE] != 0x68;

	return only_jumps ? STUB_SIZE / 2 : STUB_SIZE;
}

void symtab_add_plt(struct symtab *symtab, Elf *elf)
{
	struct relocations relocations = { 0 };
	AUTO_VEC VEC(struct symbol) stubs = { 0 };
	GElf_Ehdr header;
	GElf_Shdr section;

	if (!gelf_getehdr(elf, &header) || header.e_machine != EM_X86_64)
		return;
	read_relocations(symtab, elf, ".rela.dyn", &relocations);
	read_relocations(symtab, elf, ".rela.plt", &relocations);
	for (const char *const *name = elf_plt_sections; *name; name++) {
		struct bytes code = elf_section_bytes(elf, *name, SIZE_MAX);
		size_t size = stub_size(code);

		if (!elf_section(elf, *name, &section))
			continue;
		for (size_t at = 0; at + size <= code.size; at += size) {
			uint64_t start = section.sh_addr + at;
			const char *target = stub_target(
				&relocations, (struct bytes){ code.data + at, size }, start);
			char *made =
				target ? xasprintf("%.*s@plt", (int)strcspn(target, "@"), target)
				       : NULL;

			if (!made)
				continue;
			vec_push(&symtab->made_names, made);
			vec_push(&stubs,
				 (struct symbol){ start, start + size, made, .is_sized = true });
		}
	}
	vec_for_each(stub, &stubs)
		vec_push(&symtab->symbols, *stub);
	symtab_sort(symtab);
	intmap_deinit(&relocations.by_slot);
	vec_free(&relocations.in_order);
}
