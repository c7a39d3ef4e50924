#include "symbol/dwarf/package.h"

#include <unistd.h>

#include "base/file.h"
#include "symbol/section_image.h"

#define MAX_INFLATED_SIZE ((size_t)2 << 30)

/* The columns that names need. The first stands for the index itself. */
static const char *const column_sections[PACKAGE_COLUMNS] = {
	"cu_index",	      "info.dwo", [3] = "abbrev.dwo", "line.dwo", [6] = "str_offsets.dwo",
	[8] = "rnglists.dwo",
};

static struct bytes contents(Elf *elf, const char *name, void **inflated)
{
	struct debug_section section;

	if (!name || !debug_section_find(elf, name, SIZE_MAX, &section))
		return (struct bytes){ 0 };
	if (section.compression == COMPRESSION_NONE)
		return section.stored;
	struct bytes copy = debug_section_copy(elf, name, MAX_INFLATED_SIZE);

	*inflated = (void *)copy.data;
	return copy;
}

void dwarf_package_open(int fd, struct dwarf_package *package)
{
	*package = (struct dwarf_package){ elf_begin(fd, ELF_C_READ_MMAP, NULL), .file_fd = -1 };
	for (size_t i = 0; i < PACKAGE_COLUMNS; i++)
		package->sections[i] =
			contents(package->elf, column_sections[i], &package->inflated[i]);
}

void dwarf_package_close(struct dwarf_package *package)
{
	for (size_t i = 0; i < PACKAGE_COLUMNS; i++)
		free(package->inflated[i]);
	close_fd_at(&package->file_fd);
	elf_end(package->elf);
}

/* The index has a header, a hash table of ids, their rows, and the offsets and sizes by row. */
static bool find_parts(const struct dwarf_package *package, uint64_t unit_id,
		       struct bytes parts[PACKAGE_COLUMNS])
{
	struct bytes index = package->sections[0];
	uint64_t columns = bytes_uint_at(index, 4, 4), rows = bytes_uint_at(index, 8, 4);
	uint64_t slots = bytes_uint_at(index, 12, 4), mask = slots - 1, row = 0;
	uint64_t slot = unit_id & mask, table = 16 + 12 * slots;

	if (table > index.size || columns > PACKAGE_COLUMNS)
		return false;
	for (uint64_t tried = 0; tried < slots; tried++) {
		row = bytes_uint_at(index, 16 + 8 * slots + 4 * slot, 4);
		if (!row || bytes_uint_at(index, 16 + 8 * slot, 8) == unit_id)
			break;
		row = 0;
		slot = (slot + ((unit_id >> 32 & mask) | 1)) & mask;
	}
	for (uint64_t i = 0; row && i < columns; i++) {
		uint64_t kind = bytes_uint_at(index, table + 4 * i, 4),
			 at = table + 4 * (row * columns + i);

		if (!kind || kind >= PACKAGE_COLUMNS)
			continue;
		struct cursor c = cursor_at(package->sections[kind], bytes_uint_at(index, at, 4));

		parts[kind] = cursor_take(&c, bytes_uint_at(index, at + 4 * rows * columns, 4));
	}
	return row != 0;
}

/* All units share the string section, so it is copied once. */
static bool start_file(struct dwarf_package *package)
{
	AUTO_FREE void *inflated = NULL;
	struct bytes strings = contents(package->elf, "str.dwo", &inflated);

	package->strings_size = strings.size;
	package->file_fd =
		file_from_memory(&(struct section_image){ 0 }, sizeof(struct section_image));
	return lseek(package->file_fd, 0, SEEK_END) >= 0 &&
	       file_write_all(package->file_fd, strings.data, strings.size) == 0;
}

/*
 * Each unit is appended to one file, and the head is written anew. libdw has no use for the head of
 * a file once it has opened it.
 */
int dwarf_package_extract(struct dwarf_package *package, uint64_t unit_id)
{
	struct bytes parts[PACKAGE_COLUMNS] = { 0 };
	struct section_image head;
	GElf_Ehdr header;

	if (!find_parts(package, unit_id, parts) || !gelf_getehdr(package->elf, &header) ||
	    (package->file_fd < 0 && !start_file(package)))
		return -1;
	int fd = package->file_fd;

	section_image_init(&head, &header);
	section_image_add(&head, 0, "str.dwo", sizeof(head), package->strings_size);
	for (size_t i = 1; i < PACKAGE_COLUMNS; i++) {
		off_t at = lseek(fd, 0, SEEK_END);

		if (file_write_all(fd, parts[i].data, parts[i].size) < 0)
			return -1;
		if (parts[i].size)
			section_image_add(&head, i, column_sections[i], at, parts[i].size);
	}
	return lseek(fd, 0, SEEK_SET) == 0 && file_write_all(fd, &head, sizeof(head)) == 0 ? fd
											   : -1;
}
