#include "symbol/symtab.h"

#define VERSION_HIDDEN 0x8000
#define MAX_ENCLOSED_SYMBOLS 4096

/* `malloc` before `__libc_malloc`, and `free` before its old version `cfree`. */
enum rank_shift {
	RANK_BINDING = 0,
	RANK_UNDERSCORES = 2,
	RANK_OLD_VERSION = 5,
	RANK_UNSIZED = 6,
};

static uint32_t rank_symbol(const GElf_Sym *symbol, const char *name, bool is_hidden)
{
	const char *version = strchr(name, '@');
	bool is_old = is_hidden || (version && version[1] != '@');
	bool is_mangled = text_starts_with(name, "_Z") || text_starts_with(name, "_R");
	size_t underscores = is_mangled ? 0 : strspn(name, "_");
	int binding = GELF_ST_BIND(symbol->st_info);

	return !symbol->st_size << RANK_UNSIZED | is_old << RANK_OLD_VERSION |
	       (underscores < 7 ? underscores : 7) << RANK_UNDERSCORES |
	       (binding == STB_LOCAL ? 2 : binding == STB_WEAK) << RANK_BINDING;
}

static bool holds_code_at(const GElf_Shdr *section, uint64_t elf_vaddr)
{
	return (section->sh_flags & SHF_EXECINSTR) &&
	       elf_vaddr - section->sh_addr < section->sh_size;
}

/* `text` is the header of .text, or zeros. */
static bool is_code(Elf *elf, const GElf_Sym *symbol, const char *name, const GElf_Shdr *text,
		    GElf_Shdr *section)
{
	int type = GELF_ST_TYPE(symbol->st_info);

	if ((type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) || !name || !*name ||
	    symbol->st_shndx == SHN_UNDEF || symbol->st_shndx >= SHN_LORESERVE)
		return false;
	/* Assemblers' local labels, and marks that annobin and Arm tools leave. */
	if (type == STT_NOTYPE && (name[0] == '.' || name[0] == '$'))
		return false;
	if (gelf_getshdr(elf_getscn(elf, symbol->st_shndx), section) &&
	    holds_code_at(section, symbol->st_value))
		return true;
	/* patchelf reorders the sections, and can leave the symbols with wrong indexes. */
	*section = *text;
	return type != STT_NOTYPE && holds_code_at(text, symbol->st_value);
}

static void add_table(struct symtab *symtab, Elf *elf, Elf_Scn *table, const GElf_Shdr *header)
{
	Elf_Data *data = elf_getdata(table, NULL), *versions = NULL;
	GElf_Shdr section, text;
	GElf_Sym symbol;

	if (!elf_section_header(elf, ".text", &text))
		text = (GElf_Shdr){ 0 };
	if (header->sh_type == SHT_DYNSYM)
		versions = elf_getdata(elf_section(elf, ".gnu.version", &section), NULL);
	for (int i = 1; data && gelf_getsym(data, i, &symbol); i++) {
		const char *name = elf_strptr(elf, header->sh_link, symbol.st_name);
		GElf_Versym version = 0;

		if (!is_code(elf, &symbol, name, &text, &section))
			continue;
		if (versions)
			gelf_getversym(versions, i, &version);
		symtab->has_local_symbols |= GELF_ST_BIND(symbol.st_info) == STB_LOCAL;
		vec_push(&symtab->symbols,
			 (struct symbol){
				 .start = symbol.st_value,
				 .end = symbol.st_size ? symbol.st_value + symbol.st_size
						       : section.sh_addr + section.sh_size,
				 .name = name,
				 .rank = rank_symbol(&symbol, name, version & VERSION_HIDDEN),
				 .is_sized = symbol.st_size != 0,
			 });
	}
}

void symtab_add_elf(struct symtab *symtab, Elf *elf)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; elf && (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, &header) &&
		    (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM))
			add_table(symtab, elf, section, &header);
}

/* Of aliases, the best comes last, where a search from above meets it first. */
static int by_start(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;

	return ORDER(a->start, b->start)		?:
		       ORDER(b->rank, a->rank)			?:
		       ORDER(strlen(b->name), strlen(a->name))	?:
							  strcmp(b->name, a->name);
}

void symtab_sort(struct symtab *symtab)
{
	uint64_t reach = 0;

	vec_sort(&symtab->symbols, by_start);
	vec_for_each(symbol, &symtab->symbols) {
		if (symbol->is_sized && symbol->end > reach)
			reach = symbol->end;
		symbol->reach = reach;
	}
}

/*
 * The DWARF's name goes with its lines, where a linker has folded equal functions. A longer form of
 * the public name, such as __libc_start_main_impl, is a mere alias.
 */
static const struct symbol *pick_alias(const struct symtab *symtab, size_t best,
				       const char *preferred)
{
	const struct symbol *symbols = symtab->symbols.items;

	for (size_t i = best + 1; preferred && i-- > 0 && symbols[i].start == symbols[best].start;)
		if (symbols[i].rank >> RANK_UNDERSCORES == symbols[best].rank >> RANK_UNDERSCORES &&
		    !text_starts_with(preferred, symbols[best].name) &&
		    !strcmp(symbols[i].name, preferred))
			return &symbols[i];
	return &symbols[best];
}

/* Assembly often has no sizes. Such a symbol holds only where no other function can intervene. */
static bool unsized_reaches(const struct symtab *symtab, const struct symbol *symbol,
			    const struct query *query)
{
	if (symbol->is_sized || query->elf_vaddr >= symbol->end)
		return false;
	if (query->function_start)
		return symbol->start >= query->function_start;
	return symtab->has_local_symbols || symbol->start == query->elf_vaddr;
}

const struct symbol *symtab_find(const struct symtab *symtab, const struct query *query,
				 const char *preferred)
{
	const struct symbol *symbols = symtab->symbols.items;
	size_t rank = vec_rank(&symtab->symbols, start, query->elf_vaddr);

	for (size_t i = rank; i-- > 0 && rank - i < MAX_ENCLOSED_SYMBOLS;) {
		if (symbols[i].reach <= query->elf_vaddr)
			break;
		if (symbols[i].is_sized && query->elf_vaddr < symbols[i].end)
			return pick_alias(symtab, i, preferred);
	}
	if (rank && unsized_reaches(symtab, &symbols[rank - 1], query))
		return pick_alias(symtab, rank - 1, preferred);
	return NULL;
}
