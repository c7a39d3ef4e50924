#include "object/zip.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#include "base/cursor.h"
#include "os/open.h"

#define END_MAGIC "PK\5\6"
#define END_SIZE 22
#define MAX_COMMENT_SIZE UINT16_MAX
#define WIDE_END_MAGIC "PK\6\6"
#define WIDE_END_SIZE 56
#define WIDE_LOCATOR_SIZE 20
#define ENTRY_MAGIC "PK\1\2"
#define ENTRY_SIZE 46
#define LOCAL_MAGIC "PK\3\4"
#define LOCAL_SIZE 30

#define METHOD_STORED 0
#define EXTRA_WIDE 1
#define MAX_DIRECTORY_SIZE (64 << 20)

/* The central directory. */
struct directory {
	uint8_t *data;
	struct cursor cursor;
	uint64_t start; /* in the file */
	uint64_t bias;	/* the size of a launcher in front, if the offsets leave that out */
};

struct entry {
	uint64_t method, size, header_offset;
	struct bytes name;
};

void zip_member_deinit(struct zip_member *member)
{
	free(TAKE(member->name));
}

static void directory_deinit(struct directory *directory)
{
	free(directory->data);
}

/* Reads the directory that ends where the record at `end` starts, or its zip64 counterpart. */
static bool read_before(int fd, uint64_t end, struct bytes record, struct directory *directory)
{
	uint64_t size = bytes_uint_at(record, 12, 4), offset = bytes_uint_at(record, 16, 4);
	uint8_t data[WIDE_END_SIZE + WIDE_LOCATOR_SIZE];
	struct bytes wide = { data, sizeof(data) };

	if (end >= wide.size && file_read_at(fd, data, wide.size, end - wide.size) &&
	    bytes_start_with(wide, WIDE_END_MAGIC)) {
		end -= wide.size;
		size = bytes_uint_at(wide, 40, 8);
		offset = bytes_uint_at(wide, 48, 8);
	}
	if (size > MAX_DIRECTORY_SIZE || size > end || offset > end - size)
		return false;
	directory->data = xmalloc(size + 1);
	directory->cursor = cursor_at((struct bytes){ directory->data, size }, 0);
	directory->start = end - size;
	directory->bias = directory->start - offset;
	return file_read_at(fd, directory->data, size, directory->start);
}

/* The last record of a zip is followed only by its comment. */
static bool read_directory(int fd, struct directory *directory)
{
	struct stat status;

	if (fstat(fd, &status) < 0 || status.st_size < END_SIZE)
		return false;
	size_t size = status.st_size < END_SIZE + MAX_COMMENT_SIZE ? (size_t)status.st_size
								   : END_SIZE + MAX_COMMENT_SIZE;
	AUTO_FREE uint8_t *tail = xmalloc(size);

	if (!file_read_at(fd, tail, size, status.st_size - size))
		return false;
	for (size_t left = END_SIZE; left <= size; left++) {
		struct bytes record = { tail + size - left, left };

		if (bytes_start_with(record, END_MAGIC) &&
		    bytes_uint_at(record, 20, 2) == left - END_SIZE)
			return read_before(fd, status.st_size - left, record, directory);
	}
	return false;
}

/* zip64's field has those numbers that did not fit their places. */
static void widen(struct entry *entry, uint64_t packed_size, struct bytes extras)
{
	uint64_t *numbers[] = { &entry->size, &packed_size, &entry->header_offset };

	for (struct cursor c = cursor_at(extras, 0); cursor_left(&c);) {
		uint64_t kind = cursor_uint(&c, 2), size = cursor_uint(&c, 2);
		struct cursor field = cursor_at(cursor_take(&c, size), 0);

		for (size_t i = 0; kind == EXTRA_WIDE && i < ARRAY_SIZE(numbers); i++)
			if (*numbers[i] == UINT32_MAX)
				*numbers[i] = cursor_u64(&field);
	}
}

static bool next_entry(struct directory *directory, struct entry *entry)
{
	struct cursor *c = &directory->cursor;
	struct bytes fields = cursor_take(c, ENTRY_SIZE);

	if (!bytes_start_with(fields, ENTRY_MAGIC))
		return false;
	*entry = (struct entry){ bytes_uint_at(fields, 10, 2), bytes_uint_at(fields, 24, 4),
				 bytes_uint_at(fields, 42, 4),
				 cursor_take(c, bytes_uint_at(fields, 28, 2)) };
	widen(entry, bytes_uint_at(fields, 20, 4), cursor_take(c, bytes_uint_at(fields, 30, 2)));
	cursor_take(c, bytes_uint_at(fields, 32, 2)); /* its comment */
	entry->header_offset += directory->bias;
	return !c->failed;
}

/* The padding that aligns a member is in its own header only. */
static bool find_library(int fd, const struct directory *directory, const struct entry *entry,
			 struct zip_member *member)
{
	uint8_t data[LOCAL_SIZE];
	struct bytes header = { data, sizeof(data) };

	if (!entry->name.size || entry->method != METHOD_STORED ||
	    entry->header_offset >= directory->start ||
	    !file_read_at(fd, data, sizeof(data), entry->header_offset) ||
	    !bytes_start_with(header, LOCAL_MAGIC))
		return false;
	member->offset = entry->header_offset + LOCAL_SIZE + bytes_uint_at(header, 26, 2) +
			 bytes_uint_at(header, 28, 2);
	member->size = entry->size;
	if (member->offset > directory->start || member->size > directory->start - member->offset ||
	    !file_read_at(fd, data, SELFMAG, member->offset) || !bytes_start_with(header, ELFMAG))
		return false;
	member->name = xstrndup((const char *)entry->name.data, entry->name.size);
	return true;
}

bool zip_library_at(int zip_fd, uint64_t offset, struct zip_member *member)
{
	SCOPED(directory_deinit) struct directory directory = { 0 };
	struct entry entry, nearest = { 0 };

	if (!read_directory(zip_fd, &directory))
		return false;
	while (next_entry(&directory, &entry))
		if (entry.header_offset < offset && entry.header_offset >= nearest.header_offset)
			nearest = entry;
	return find_library(zip_fd, &directory, &nearest, member) &&
	       offset - member->offset < member->size;
}

int zip_copy_member(int zip_fd, const struct zip_member *member)
{
	AUTO_CLOSE int fd = memfd_create("ctprof", MFD_CLOEXEC);
	off_t end = (off_t)(member->offset + member->size);

	/* A binary cache goes by the mode, and the zip may be private. */
	if (member->size > MAX_ZIP_MEMBER_SIZE || fchmod(fd, 0600) < 0)
		return -1;
	for (off_t at = (off_t)member->offset; at < end;)
		if (sendfile(fd, zip_fd, &at, end - at) <= 0)
			return -1;
	return take_fd(&fd);
}

int zip_open_path(int root_fd, const char *path)
{
	SCOPED(directory_deinit) struct directory directory = { 0 };
	SCOPED(zip_member_deinit) struct zip_member member = { 0 };
	const char *separator = strstr(path, ZIP_SEPARATOR);
	struct entry entry;

	if (!separator)
		return -1;
	const char *name = separator + strlen(ZIP_SEPARATOR);
	AUTO_FREE char *zip = xstrndup(path, separator - path);
	AUTO_CLOSE int fd =
		root_fd == AT_FDCWD ? file_open_regular(zip) : file_open_in_root(root_fd, zip);

	if (!read_directory(fd, &directory))
		return -1;
	while (next_entry(&directory, &entry))
		if (entry.name.data && entry.name.size == strlen(name) &&
		    !memcmp(entry.name.data, name, entry.name.size))
			return find_library(fd, &directory, &entry, &member)
				       ? zip_copy_member(fd, &member)
				       : -1;
	return -1;
}
