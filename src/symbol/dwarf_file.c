#include "symbol/dwarf_file.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "object/debug_section.h"

#define MAX_INFLATED_SIZE ((uint64_t)2 << 30)
#define NAME_SIZE 32

/* Those that names and lines need. Locations and macros are often half of all, and are not. */
static const char *const needed[] = { "info",	  "abbrev", "str",    "str_offsets", "line",
				      "line_str", "addr",   "ranges", "rnglists" };

#define SECTION_COUNT ARRAY_SIZE(needed)

/* The start of an ELF file that holds nothing but inflated sections. */
struct image_head {
	Elf64_Ehdr header;
	Elf64_Shdr sections[SECTION_COUNT + 2]; /* none, the names, and the needed ones */
	char names[SECTION_COUNT + 1][NAME_SIZE];
};

static void write_head(struct image_head *head, const GElf_Ehdr *original)
{
	*head = (struct image_head){ .header = *original };
	head->header.e_ident[EI_CLASS] = ELFCLASS64;
	head->header.e_phoff = head->header.e_phnum = 0;
	head->header.e_ehsize = sizeof(Elf64_Ehdr);
	head->header.e_shoff = offsetof(struct image_head, sections);
	head->header.e_shentsize = sizeof(Elf64_Shdr);
	head->header.e_shnum = ARRAY_SIZE(head->sections);
	head->header.e_shstrndx = 1;
	head->sections[1] = (Elf64_Shdr){
		.sh_type = SHT_STRTAB,
		.sh_offset = offsetof(struct image_head, names),
		.sh_size = sizeof(head->names),
	};
}

static uint64_t aligned(uint64_t size)
{
	return (size + 7) & ~UINT64_C(7);
}

/* libdw would inflate every section, and older ones skip zstd without a word. */
static int inflate_image(struct dwarf_file *file, const struct debug_section *sections,
			 struct error *err)
{
	uint64_t size = sizeof(struct image_head), at = size;
	GElf_Ehdr header;

	for (size_t i = 0; i < SECTION_COUNT; i++) {
		size += aligned(sections[i].size);
		if (sections[i].size > MAX_INFLATED_SIZE || size > MAX_INFLATED_SIZE)
			return error_set(err, -EFBIG,
					 "its compressed DWARF would take over 2 GB; "
					 "objcopy --decompress-debug-sections lifts that limit");
	}
	struct image_head *head = file->image = malloc(size);

	if (!head || !gelf_getehdr(file->elf, &header))
		return error_set(err, -ENOMEM, "there is no memory to inflate its DWARF");
	write_head(head, &header);
	for (size_t i = 0; i < SECTION_COUNT; i++) {
		if (!sections[i].stored.size)
			continue;
		if (!debug_section_inflate(&sections[i], (char *)head + at))
			return error_set(err, -EBADMSG, "its .debug_%s does not inflate",
					 needed[i]);
		dwarf_file_release_pages(file);
		snprintf(head->names[i + 1], NAME_SIZE, ".debug_%s", needed[i]);
		head->sections[i + 2] = (Elf64_Shdr){
			.sh_name = (i + 1) * NAME_SIZE,
			.sh_type = SHT_PROGBITS,
			.sh_offset = at,
			.sh_size = sections[i].size,
		};
		at += aligned(sections[i].size);
	}
	elf_end(file->elf);
	file->elf = elf_memory(file->image, size);
	return 0;
}

int dwarf_file_open(int fd, struct dwarf_file *file, struct error *err)
{
	struct debug_section sections[SECTION_COUNT];
	bool any_found = false, any_compressed = false;

	elf_version(EV_CURRENT);
	*file = (struct dwarf_file){ .elf = elf_begin(fd, ELF_C_READ_MMAP, NULL) };
	for (size_t i = 0; i < SECTION_COUNT; i++) {
		if (!debug_section_find(file->elf, needed[i], SIZE_MAX, &sections[i]))
			sections[i] = (struct debug_section){ 0 };
		any_found |= sections[i].size != 0;
		any_compressed |= sections[i].compression != COMPRESSION_NONE;
	}
	if (!any_found)
		return 0;
	int rc = any_compressed ? inflate_image(file, sections, err) : 0;

	if (rc < 0)
		return rc;
	file->dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
	if (!file->dwarf && sections[0].size)
		return error_set(err, -EBADMSG, "its DWARF is damaged (%s)", dwarf_errmsg(-1));
	return 0;
}

void dwarf_file_close(struct dwarf_file *file)
{
	dwarf_end(file->dwarf);
	elf_end(file->elf);
	free(file->image);
	*file = (struct dwarf_file){ 0 };
}

void dwarf_file_release_pages(const struct dwarf_file *file)
{
	size_t size = 0;
	char *start = elf_rawfile(file->elf, &size);

	/* Only a mapped file starts on a page. Memory from malloc() would lose its contents. */
	if (start && start != file->image && (uintptr_t)start % getpagesize() == 0)
		madvise(start, size, MADV_DONTNEED);
}
