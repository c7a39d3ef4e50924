#include "object/debug_file.h"

#include <inttypes.h>
#include <limits.h>
#include <zlib.h>

#include "base/hash.h"
#include "base/text.h"
#include "object/elf_file.h"
#include "os/folder.h"
#include "os/open.h"

#define DEBUG_FOLDER "/usr/lib/debug"
#define MAX_LINK_SIZE (PATH_MAX + 128)
#define MAX_CHECKSUMMED_SIZE ((off_t)4 << 30)

/* What a candidate must match: the build id where both have one, else the checksum. */
struct wanted {
	const struct object *object;
	const char *build_id;
	bool has_checksum;
	uint32_t checksum;
};

/* One user's file must never symbolize another user's frames. */
static bool may_describe(const struct object *object, const struct stat *status)
{
	return file_is_ours(status) || status->st_uid == object->status.st_uid;
}

static bool has_checksum(int fd, off_t size, uint32_t expected)
{
	uint8_t block[65536];
	uLong crc = crc32(0, NULL, 0);

	if (size > MAX_CHECKSUMMED_SIZE)
		return false;
	for (off_t at = 0; at < size; at += sizeof(block)) {
		size_t length =
			size - at < (off_t)sizeof(block) ? (size_t)(size - at) : sizeof(block);

		if (!file_read_at(fd, block, length, at))
			return false;
		crc = crc32(crc, block, length);
	}
	return crc == expected;
}

/* Reads the header of .text, which a debug file keeps without the contents. */
static bool find_text(int fd, GElf_Shdr *header)
{
	AUTO(elf_end) Elf *elf = elf_open(fd);

	return elf_section_header(elf, ".text", header);
}

/* Some builds give every file the same build id. */
static bool has_same_text(const struct object *object, int fd)
{
	GElf_Shdr ours, theirs;

	return !find_text(object->fd, &ours) || !find_text(fd, &theirs) ||
	       (ours.sh_addr == theirs.sh_addr && ours.sh_size == theirs.sh_size);
}

/* Returns `candidate` if it is the wanted file; else closes it and returns -1. */
static int verified(int candidate, const struct wanted *wanted)
{
	AUTO_CLOSE int fd = candidate;
	AUTO(elf_end) Elf *elf = elf_open(fd);
	AUTO_FREE char *build_id = elf_build_id(elf);
	const struct stat *own = &wanted->object->status;
	struct stat status;

	if (!elf || fstat(fd, &status) < 0 || !may_describe(wanted->object, &status) ||
	    file_is_same(&status, own))
		return -1;
	if (strcmp(build_id ?: "", wanted->build_id) != 0 || !has_same_text(wanted->object, fd))
		return -1;
	if (!build_id &&
	    !(wanted->has_checksum && has_checksum(fd, status.st_size, wanted->checksum)))
		return -1;
	return take_fd(&fd);
}

static int try_in_target(const struct wanted *wanted, const char *path)
{
	return verified(file_open_in_root(wanted->object->root_fd, path), wanted);
}

char *debug_file_path(const char *build_id)
{
	return xasprintf(DEBUG_FOLDER "/.build-id/%.2s/%s.debug", build_id, build_id + 2);
}

static int find_by_build_id(const struct wanted *wanted)
{
	const char *id = wanted->build_id;

	if (strlen(id) < 4)
		return -1;
	AUTO_FREE char *path = debug_file_path(id);
	int fd = try_in_target(wanted, path);

	return fd >= 0 ? fd : verified(file_open_regular(path), wanted);
}

/* A relative link starts from wherever the file with the DWARF was installed. */
static int find_by_name(const struct wanted *wanted, const char *name)
{
	static const struct {
		const char *before, *after;
	} places[] = { { "", "" }, { "", "/.debug" }, { DEBUG_FOLDER, "" } };
	AUTO_FREE char *folder = path_folder(wanted->object->path);
	int fd = -1;

	for (size_t i = 0; fd < 0 && i < ARRAY_SIZE(places); i++) {
		AUTO_FREE char *path =
			xasprintf("%s%s%s/%s", places[i].before, folder, places[i].after, name);

		fd = try_in_target(wanted, path);
	}
	return fd;
}

static int find_by_link(const struct object *object)
{
	AUTO(elf_end) Elf *elf = elf_open(object->fd);
	struct cursor c = cursor_at(elf_section_bytes(elf, ".gnu_debuglink", MAX_LINK_SIZE), 0);
	const char *name = cursor_text(&c);

	cursor_take(&c, -c.at & 3); /* padding, before the checksum */
	struct wanted wanted = { object, object->build_id, true, cursor_u32(&c) };

	return c.failed ? -1 : find_by_name(&wanted, name);
}

/* Returns the supplement's build id, or NULL. `elf` owns the name. */
static char *read_supplement_link(Elf *elf, const char **name)
{
	struct cursor c = cursor_at(elf_section_bytes(elf, ".gnu_debugaltlink", MAX_LINK_SIZE), 0);
	*name = cursor_text(&c);
	struct bytes id = cursor_take_rest(&c);

	return id.size ? text_from_bytes_hex(id.data, id.size) : NULL;
}

static int find_supplement(const struct object *object)
{
	AUTO(elf_end) Elf *elf = elf_open(object_dwarf_fd(object));
	const char *name;
	AUTO_FREE char *build_id = read_supplement_link(elf, &name);

	if (!build_id)
		return -1;
	struct wanted wanted = { .object = object, .build_id = build_id };
	AUTO_FREE char *in_dwz = xasprintf(DEBUG_FOLDER "/.dwz/%s", path_base(name));
	int fd = name[0] == '/' ? try_in_target(&wanted, name) : find_by_name(&wanted, name);

	if (fd < 0 && name[0] != '/')
		fd = try_in_target(&wanted, in_dwz);
	if (fd < 0 && text_starts_with(name, DEBUG_FOLDER "/") && !strstr(name, "/../"))
		fd = verified(file_open_regular(name), &wanted);
	return fd >= 0 ? fd : find_by_build_id(&wanted);
}

static int open_split_in_target(const struct object *object, const char *path)
{
	AUTO_CLOSE int fd = file_open_in_root(object->root_fd, path);
	AUTO(elf_end) Elf *elf = elf_open(fd);
	struct stat status;
	GElf_Shdr header;

	if (!elf_section(elf, ".debug_info.dwo", &header) || fstat(fd, &status) < 0 ||
	    !may_describe(object, &status))
		return -1;
	/* The object chose this path, so it gets nothing that its owner could not read. */
	if (status.st_uid != object->status.st_uid && !(status.st_mode & S_IROTH))
		return -1;
	return take_fd(&fd);
}

void debug_files_find(struct object *object)
{
	struct wanted wanted = { .object = object, .build_id = object->build_id };

	if (debug_file_richness(object->fd) < HAS_DWARF) {
		if (object->debug_fd < 0)
			object->debug_fd = find_by_build_id(&wanted);
		if (object->debug_fd < 0)
			object->debug_fd = find_by_link(object);
	}
	if (object->supplement_fd < 0)
		object->supplement_fd = find_supplement(object);
	if (object->package_fd < 0) {
		AUTO_FREE char *path = xasprintf("%s.dwp", object->path);

		object->package_fd = open_split_in_target(object, path);
	}
}

char *debug_files_missing_supplement(const struct object *object)
{
	AUTO(elf_end) Elf *elf = elf_open(object->supplement_fd < 0 ? object_dwarf_fd(object) : -1);
	const char *name;

	return read_supplement_link(elf, &name);
}

enum debug_richness debug_file_richness(int fd)
{
	AUTO(elf_end) Elf *elf = elf_open(fd);
	GElf_Shdr header;

	if (elf_section(elf, ".debug_info", &header) || elf_section(elf, ".zdebug_info", &header))
		return HAS_DWARF;
	return elf_section(elf, ".symtab", &header) ? HAS_SYMBOL_TABLE : HAS_NOTHING;
}

/* An unstripped copy shows by its code whether it fits, with a build id or without. */
static bool describes(const struct object *object, const struct object *candidate,
		      bool is_vouched_for)
{
	if (strcmp(candidate->build_id, object->build_id) != 0)
		return false;
	if (candidate->has_code && object->has_code)
		return object_has_same_code(object, candidate);
	return (*object->build_id || is_vouched_for) && has_same_text(object, candidate->fd);
}

void debug_files_offer(struct object *object, int fd, bool is_vouched_for)
{
	AUTO(object_free) struct object *candidate = NULL;
	struct error err;

	if (object_new(fd, "", &candidate, &err) < 0)
		return;
	AUTO_FREE char *supplement = debug_files_missing_supplement(object);

	if (supplement && !strcmp(candidate->build_id, supplement)) {
		object->supplement_fd = take_fd(&candidate->fd);
	} else if (debug_file_richness(fd) > debug_file_richness(object_dwarf_fd(object)) &&
		   describes(object, candidate, is_vouched_for)) {
		close_fd_at(&object->debug_fd);
		object->debug_fd = take_fd(&candidate->fd);
		debug_files_find(object);
	}
}

char *debug_file_split_name(const char *path)
{
	return xasprintf("%016" PRIx64 ".dwo", hash_text(path));
}

int debug_file_open_split(const struct object *object, const char *path)
{
	AUTO_FREE char *name = debug_file_split_name(path);
	AUTO_FREE char *cached = xasprintf("%s/%s", object->split_folder ?: "", name);
	AUTO_FREE char *folder = path_folder(object->path);
	/* A relative path is from where it was built, which is most likely where it is. */
	AUTO_FREE char *whole = xasprintf("%s/%s", path[0] == '/' ? "" : folder, path);
	AUTO_FREE char *beside = xasprintf("%s/%s", folder, path_base(path));
	int fd = object->split_folder ? file_open_regular(cached) : -1;

	if (fd < 0)
		fd = open_split_in_target(object, whole);
	if (fd < 0)
		fd = open_split_in_target(object, beside);
	return fd;
}
