/* Names PLT stubs after the relocation of the GOT slot that each jumps through. */
#include "symbol/plt.h"

#include "symbol/symtab.h"

/* An indirect function's relocation has only the address of its resolver, which bears its name. */
static const char *resolver_name(const struct symtab *symtab, uint64_t resolver)
{
	const struct symbol *symbol =
		symtab_find(symtab, &(struct query){ resolver, resolver }, NULL);

	return symbol && symbol->start == resolver ? symbol->name : NULL;
}

/* `in_order` ends up with those of the table that is read last. */
static void read_relocations(const struct symtab *symtab, Elf *elf, const struct plt_kind *kind,
			     const char *table, struct relocations *relocations)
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

		if (type == kind->indirect)
			name = resolver_name(symtab, relocation.r_addend);
		else if ((type == kind->jump_slot || type == kind->data_slot) &&
			 gelf_getsym(symbols, (int)GELF_R_SYM(relocation.r_info), &symbol))
			name = elf_strptr(elf, symbols_header.sh_link, symbol.st_name);
		if (name && *name)
			intmap_put_pointer(&relocations->by_slot, relocation.r_offset,
					   (void *)name);
		vec_push(&relocations->in_order, name);
	}
}

void symtab_add_plt(struct symtab *symtab, Elf *elf)
{
	struct relocations relocations = { 0 };
	GElf_Ehdr header;
	GElf_Shdr section;

	if (!gelf_getehdr(elf, &header) ||
	    (header.e_machine != EM_X86_64 && header.e_machine != EM_AARCH64))
		return;
	const struct plt_kind *kind = header.e_machine == EM_X86_64 ? &x86_64_plt : &arm64_plt;

	read_relocations(symtab, elf, kind, ".rela.dyn", &relocations);
	read_relocations(symtab, elf, kind, ".rela.plt", &relocations);
	for (const char *const *name = elf_plt_sections; *name; name++) {
		struct bytes code = elf_section_bytes(elf, *name, SIZE_MAX);
		size_t size;

		if (!elf_section(elf, *name, &section))
			continue;
		for (size_t at = 0; (size = kind->stub_size(code, at)) <= code.size - at;
		     at += size) {
			uint64_t start = section.sh_addr + at;
			const char *target = kind->stub_target(
				&relocations, (struct bytes){ code.data + at, size }, start);

			if (!target)
				continue;
			char *made = xasprintf("%.*s@plt", (int)strcspn(target, "@"), target);

			vec_push(&symtab->made_names, made);
			vec_push(&symtab->symbols,
				 (struct symbol){ start, start + size, made, .is_sized = true });
		}
	}
	symtab_sort(symtab);
	intmap_deinit(&relocations.by_slot);
	vec_free(&relocations.in_order);
}
