#include "symbol/dwarf/file.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "object/debug_section.h"
#include "symbol/section_image.h"

#define MAX_INFLATED_SIZE ((uint64_t)2 << 30)

/* The sections that names and lines need. The others, such as locations, are often half of all. */
static const char *const needed[] = { "info",	  "abbrev", "str",    "str_offsets", "line",
				      "line_str", "addr",   "ranges", "rnglists" };

#define SECTION_COUNT ARRAY_SIZE(needed)

_Static_assert(SECTION_COUNT <= IMAGE_SECTIONS, "each has a place in the image");

static uint64_t aligned(uint64_t size)
{
	return (size + 7) & ~UINT64_C(7);
}

/* libdw would inflate every section, and older ones skip zstd without a word. */
static int inflate_image(struct dwarf_file *file, const struct debug_section *sections,
			 struct error *err)
{
	uint64_t size = sizeof(struct section_image), at = size;
	GElf_Ehdr header;

	for (size_t i = 0; i < SECTION_COUNT; i++) {
		size += aligned(sections[i].size);
		if (sections[i].size > MAX_INFLATED_SIZE || size > MAX_INFLATED_SIZE)
			return error_set(err, -EFBIG,
					 "its compressed DWARF would take over 2 GB; "
					 "objcopy --decompress-debug-sections lifts that limit");
	}
	struct section_image *head = file->image = malloc(size);

	if (!head || !gelf_getehdr(file->elf, &header))
		return error_set(err, -ENOMEM, "there is no memory to inflate its DWARF");
	section_image_init(head, &header);
	for (size_t i = 0; i < SECTION_COUNT; i++) {
		if (!sections[i].stored.size)
			continue;
		if (!debug_section_inflate(&sections[i], (char *)head + at))
			return error_set(err, -EBADMSG, "its .debug_%s does not inflate",
					 needed[i]);
		dwarf_file_release_pages(file);
		section_image_add(head, i, needed[i], at, sections[i].size);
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

void dwarf_file_release_pages(const struct dwarf_file *file)
{
	size_t size = 0;
	char *start = elf_rawfile(file->elf, &size);

	/* Only a mapped file starts on a page. Memory from malloc() would lose its contents. */
	if (start && start != file->image && (uintptr_t)start % getpagesize() == 0)
		madvise(start, size, MADV_DONTNEED);
}
