#include "object/object.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>

#include "base/file.h"
#include "base/hash.h"
#include "object/elf_file.h"

#define MAX_SEGMENTS 256
#define MAX_ELF_VADDR (UINT64_C(1) << 56)

/* Longer stretches are hashed in blocks spread evenly over them. */
#define HASH_BLOCK_SIZE 65536
#define MAX_HASH_BLOCKS 64
#define FINGERPRINT_PARTS 4

static uint64_t hash_stretch(uint64_t hash, int fd, uint64_t offset, uint64_t size)
{
	AUTO_FREE uint8_t *block = xmalloc(HASH_BLOCK_SIZE);
	uint64_t stride = size / MAX_HASH_BLOCKS;

	stride = stride > HASH_BLOCK_SIZE ? stride : HASH_BLOCK_SIZE;
	for (uint64_t at = 0; at < size; at += stride) {
		size_t length = size - at < HASH_BLOCK_SIZE ? size - at : HASH_BLOCK_SIZE;

		if (file_read_at(fd, block, length, offset + at))
			hash = hash_bytes(hash, block, length);
	}
	return hash_u64(hash ^ size);
}

/* Of what stripping leaves alone: the code, without the ELF header that may start its segment. */
static uint64_t hash_code(const struct object *object)
{
	uint64_t hash = 0;

	vec_for_each(segment, &object->segments) {
		uint64_t skip = segment->file_offset ? 0 : sizeof(Elf64_Ehdr);

		if (segment->executable && segment->size > skip)
			hash = hash_stretch(hash ^ segment->elf_vaddr, object->fd,
					    segment->file_offset + skip, segment->size - skip);
	}
	return hash;
}

/* The start has the build id, and the end the symbols. All of a small file is in it. */
static uint64_t take_fingerprint(const struct object *object)
{
	uint64_t size = object->status.st_size,
		 part = size < HASH_BLOCK_SIZE ? size : HASH_BLOCK_SIZE;
	uint64_t hash = 0, parts = size <= HASH_BLOCK_SIZE ? 1 : FINGERPRINT_PARTS;

	for (uint64_t i = 0; i < parts; i++)
		hash = hash_stretch(hash, object->fd, (size - part) * i / (FINGERPRINT_PARTS - 1),
				    part);
	return hash;
}

static bool has_code(Elf *elf)
{
	bool has_sections = false;
	GElf_Shdr header;

	/* eu-strip leaves a debug file the program headers of its object, so those do not tell. */
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section)); has_sections = true)
		if (gelf_getshdr(section, &header) && (header.sh_flags & SHF_EXECINSTR) &&
		    header.sh_type != SHT_NOBITS)
			return true;
	return !has_sections;
}

static void read_segments(struct object *object, Elf *elf)
{
	uint64_t file_size = object->status.st_size;
	GElf_Phdr header;

	for (int i = 0; i < MAX_SEGMENTS && gelf_getphdr(elf, i, &header); i++) {
		if (header.p_type == PT_GNU_EH_FRAME)
			object->eh_frame_header = header.p_vaddr;
		if (header.p_type != PT_LOAD || header.p_offset >= file_size || !header.p_filesz ||
		    header.p_vaddr >= MAX_ELF_VADDR)
			continue;
		uint64_t rest = file_size - header.p_offset;

		vec_push(&object->segments,
			 (struct segment){
				 .elf_vaddr = header.p_vaddr,
				 .file_offset = header.p_offset,
				 .size = header.p_filesz < rest ? header.p_filesz : rest,
				 .executable = header.p_flags & PF_X,
			 });
	}
}

/* perf inject puts the CFI in no segment. Some versions misplace the code's, or write none. */
static void take_section_for_segment(struct object *object, Elf *elf, const char *name)
{
	uint64_t file_size = object->status.st_size;
	GElf_Shdr header;

	if (elf_section(elf, name, &header) && header.sh_offset < file_size && header.sh_size &&
	    header.sh_size <= file_size - header.sh_offset && header.sh_addr < MAX_ELF_VADDR)
		vec_push(&object->segments,
			 (struct segment){ header.sh_addr, header.sh_offset, header.sh_size,
					   header.sh_flags & SHF_EXECINSTR });
}

int object_new(int fd, const char *path, struct object **out, struct error *err)
{
	AUTO(object_free) struct object *object = xmalloc(sizeof(*object));
	AUTO(elf_end) Elf *elf = elf_open(fd);
	char magic[SELFMAG];
	GElf_Ehdr header;

	*object = (struct object){
		.fd = fd, .root_fd = -1, .debug_fd = -1, .supplement_fd = -1, .package_fd = -1
	};
	object->path = xstrdup(path);
	if (fstat(fd, &object->status) < 0)
		return error_from_errno(err, "cannot examine it");
	if (!file_read_at(fd, magic, SELFMAG, 0) || memcmp(magic, ELFMAG, SELFMAG) != 0)
		return error_set(err, -ENOEXEC, "it is not an ELF file");
	if (!elf || !gelf_getehdr(elf, &header) || header.e_ident[EI_DATA] != ELFDATA2LSB)
		return error_set(err, -EBADMSG, "its ELF header is damaged");
	object->machine = header.e_machine;
	object->is_64_bit = header.e_ident[EI_CLASS] == ELFCLASS64;
	object->entry = header.e_entry;
	object->fingerprint = take_fingerprint(object);
	object->has_code = has_code(elf);
	object->is_jitted = !fnmatch("jitted-[0-9]*-[0-9]*.so", path_base(path), 0);
	if (object->is_jitted) {
		take_section_for_segment(object, elf, ".text");
		take_section_for_segment(object, elf, ".eh_frame");
	} else if (object->has_code) {
		read_segments(object, elf);
	}
	object->build_id = elf_build_id(elf) ?: xstrdup("");
	object->identity = *object->build_id ? hash_text(object->build_id) : hash_code(object);
	*out = TAKE(object);
	return 0;
}

void object_free(struct object *object)
{
	if (!object)
		return;
	if (object->is_clone)
		close_fd_at(&object->root_fd);
	close_fd_at(&object->fd);
	close_fd_at(&object->debug_fd);
	close_fd_at(&object->supplement_fd);
	close_fd_at(&object->package_fd);
	vec_free(&object->segments);
	text_list_deinit(&object->split_paths);
	free(object->split_folder);
	free(object->path);
	free(object->build_id);
	free(object);
}

struct object *object_clone(const struct object *object)
{
	struct object *clone = xmalloc(sizeof(*clone));
	int *fds[] = { &clone->fd, &clone->root_fd, &clone->debug_fd, &clone->supplement_fd,
		       &clone->package_fd };

	*clone = *object;
	clone->is_clone = true;
	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		*fds[i] = *fds[i] < 0 ? -1 : fcntl(*fds[i], F_DUPFD_CLOEXEC, 0);
	clone->path = xstrdup(object->path);
	clone->build_id = xstrdup(object->build_id);
	clone->split_folder = object->split_folder ? xstrdup(object->split_folder) : NULL;
	memset(&clone->split_paths, 0, sizeof(clone->split_paths));
	memset(&clone->segments, 0, sizeof(clone->segments));
	vec_for_each(segment, &object->segments)
		vec_push(&clone->segments, *segment);
	return clone;
}

bool object_is_intact(const struct object *object)
{
	const struct stat *before = &object->status;
	struct stat status;

	if (fstat(object->fd, &status) < 0 || status.st_size != before->st_size)
		return false;
	if (status.st_mtim.tv_sec == before->st_mtim.tv_sec &&
	    status.st_mtim.tv_nsec == before->st_mtim.tv_nsec)
		return true;
	/* It may only have been touched. */
	return take_fingerprint(object) == object->fingerprint;
}

bool object_has_same_code(const struct object *a, const struct object *b)
{
	return hash_code(a) == hash_code(b);
}

bool object_is_copy(const struct object *a, const struct object *b)
{
	uint64_t size = a->status.st_size;

	/* A build id is only a claim, and some builds give every file the same one. */
	return a->identity == b->identity && a->status.st_uid == b->status.st_uid &&
	       a->status.st_size == b->status.st_size &&
	       hash_stretch(0, a->fd, 0, size) == hash_stretch(0, b->fd, 0, size);
}

const struct segment *object_code_at_offset(const struct object *object, uint64_t file_offset)
{
	vec_for_each(segment, &object->segments)
		if (segment->executable && file_offset - segment->file_offset < segment->size)
			return segment;
	return NULL;
}

const struct segment *object_code_at(const struct object *object, uint64_t elf_vaddr)
{
	vec_for_each(segment, &object->segments)
		if (segment->executable && elf_vaddr - segment->elf_vaddr < segment->size)
			return segment;
	return NULL;
}

const struct segment *object_segment_at(const struct object *object, uint64_t elf_vaddr)
{
	vec_for_each(segment, &object->segments)
		if (elf_vaddr - segment->elf_vaddr < segment->size)
			return segment;
	return NULL;
}

size_t object_read(const struct object *object, uint64_t elf_vaddr, void *buffer, size_t size)
{
	const struct segment *segment = object_segment_at(object, elf_vaddr);

	if (!segment)
		return 0;
	uint64_t rest = segment->size - (elf_vaddr - segment->elf_vaddr);

	size = size < rest ? size : rest;
	return file_read_at(object->fd, buffer, size, segment_offset(segment, elf_vaddr)) ? size
											  : 0;
}
