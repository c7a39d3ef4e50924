#include "object/store.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/intmap.h"
#include "object/debug_file.h"
#include "object/stamp.h"
#include "object/zip.h"
#include "os/open.h"

#define MAX_OBJECTS 16384
#define MAX_KNOWN_FILES 65536
#define RECENT_ROOTS 8
#define MEMBER_ALIGNMENT 4096 /* no loader could map one that is less aligned */
#define MAX_BYTES_OF_MEMBERS (2 * MAX_ZIP_MEMBER_SIZE)

struct root {
	int fd;
	uint64_t mount, inode;
};

struct object_store {
	VEC(struct object *) objects; /* by id, less one; NULL where that is free */
	vec_u32 free_ids;
	VEC(struct root) roots; /* of the objects */
	struct intmap by_status, by_file_id, by_identity;
	struct object *vdso;
	object_finder *finder;
	void *finder_context;
};

struct object_store *object_store_new(void)
{
	return xcalloc(1, sizeof(struct object_store));
}

void object_store_free(struct object_store *store)
{
	if (!store)
		return;
	vec_for_each(object, &store->objects)
		object_free(*object);
	vec_for_each(root, &store->roots)
		close(root->fd);
	vec_free(&store->objects);
	vec_free(&store->free_ids);
	vec_free(&store->roots);
	intmap_deinit(&store->by_status);
	intmap_deinit(&store->by_file_id);
	intmap_deinit(&store->by_identity);
	free(store);
}

void object_store_set_finder(struct object_store *store, object_finder *finder, void *context)
{
	store->finder = finder;
	store->finder_context = context;
}

bool object_store_is_live(const struct object_store *store)
{
	return !store->finder;
}

/* Returns a descriptor of the same folder that lasts as long as an object has it. */
static int keep_root(struct object_store *store, int *fd)
{
	struct statx status;

	if (*fd < 0 || statx(*fd, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &status) < 0)
		return -1;
	/* Before Linux 5.8 there is no mount id. */
	if (!(status.stx_mask & STATX_MNT_ID))
		status.stx_mnt_id = makedev(status.stx_dev_major, status.stx_dev_minor);
	vec_for_each(root, &store->roots)
		if (root->mount == status.stx_mnt_id && root->inode == status.stx_ino)
			return root->fd;
	vec_push(&store->roots, (struct root){ *fd, status.stx_mnt_id, status.stx_ino });
	return take_fd(fd);
}

static struct object *adopt(struct object_store *store, struct object *object)
{
	object->id = store->free_ids.count ? store->free_ids.items[--store->free_ids.count]
					   : store->objects.count + 1;
	*vec_slot(&store->objects, object->id - 1) = object;
	debug_files_find(object);
	return object;
}

struct object *object_store_adopt(struct object_store *store, struct object *object)
{
	AUTO_CLOSE int root_fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);

	object->root_fd = keep_root(store, &root_fd);
	return adopt(store, object);
}

static struct object *adopt_unless_copy(struct object_store *store, struct object *object,
					int *root_fd)
{
	uint64_t key = object->identity ^ hash_u64(object->status.st_uid) ^ object->status.st_size;
	struct object *twin = intmap_get_pointer(&store->by_identity, key);

	/* This copy may have a debug file beside it where the first had none. */
	if (twin && object_is_intact(twin) && object_is_copy(twin, object)) {
		object->root_fd = *root_fd;
		if (twin->debug_fd < 0)
			debug_files_find(object);
		if (object->debug_fd < 0 && (object->package_fd < 0 || twin->package_fd >= 0)) {
			object_free(object);
			return twin;
		}
	}
	object->root_fd = keep_root(store, root_fd);
	intmap_put_pointer(&store->by_identity, key, object);
	return adopt(store, object);
}

struct object *object_store_adopt_once(struct object_store *store, struct object *object)
{
	AUTO_CLOSE int root_fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);

	return adopt_unless_copy(store, object, &root_fd);
}

static void remember(struct intmap *map, uint64_t key, struct object *object)
{
	if (map->count >= MAX_KNOWN_FILES)
		intmap_deinit(map);
	intmap_put_pointer(map, key, object);
}

static int load(struct object_store *store, const struct object_request *request, int *fd,
		int *root_fd, struct object **out, struct error *err)
{
	struct stat status;

	if (fstat(*fd, &status) < 0)
		return error_from_errno(err, "cannot examine it");
	struct file_stamp stamp = file_stamp_of(&status);
	uint64_t key = hash_bytes(0, &stamp, sizeof(stamp));

	*out = intmap_get_pointer(&store->by_status, key);
	if (*out && object_is_intact(*out))
		return 0;
	if (store->objects.count - store->free_ids.count >= MAX_OBJECTS)
		return error_set(err, -EMFILE, "%d other objects are open already", MAX_OBJECTS);
	AUTO_FREE char *path = mapped_file_path(request, *root_fd);
	int rc = object_new(take_fd(fd), path, out, err);

	if (rc < 0)
		return rc;
	*out = adopt_unless_copy(store, *out, root_fd);
	remember(&store->by_status, key, *out);
	return 0;
}

bool request_maps_code_of(const struct object_request *request, const struct object *object)
{
	uint64_t end = request->file_offset + (request->end - request->start);

	vec_for_each(segment, &object->segments)
		if (segment->executable && segment->file_offset < end &&
		    request->file_offset < segment->file_offset + segment->size)
			return true;
	return false;
}

static bool has_room_for_member(const struct object_store *store, uint64_t size)
{
	uint64_t total = size;

	vec_for_each(object, &store->objects)
		if (*object && (*object)->is_member)
			total += (*object)->status.st_size;
	return size <= MAX_ZIP_MEMBER_SIZE && total <= MAX_BYTES_OF_MEMBERS &&
	       store->objects.count - store->free_ids.count < MAX_OBJECTS;
}

static int load_member(struct object_store *store, const struct object_request *request, int zip_fd,
		       int *root_fd, struct object **out, struct error *err)
{
	SCOPED(zip_member_deinit) struct zip_member member = { 0 };
	struct stat status;

	if (fstat(zip_fd, &status) < 0 || !zip_library_at(zip_fd, request->file_offset, &member) ||
	    member.offset % MEMBER_ALIGNMENT)
		return error_set(err, -ENOEXEC, "it is not an ELF file");
	struct file_stamp stamp = file_stamp_of(&status);
	uint64_t key = hash_bytes(member.offset, &stamp, sizeof(stamp));
	struct object *object = intmap_get_pointer(&store->by_status, key);

	if (!object || !object_is_intact(object)) {
		AUTO_FREE char *zip = mapped_file_path(request, *root_fd);
		AUTO_FREE char *path = xasprintf("%s" ZIP_SEPARATOR "%s", zip, member.name);
		int rc = has_room_for_member(store, member.size)
				 ? object_new(zip_copy_member(zip_fd, &member), path, &object, err)
				 : error_set(err, -EFBIG, "its %s is too large to copy",
					     member.name);

		if (rc < 0)
			return rc;
		object->is_member = true;
		object->status.st_uid = status.st_uid;
		object->status.st_ino = status.st_ino;
		object = adopt_unless_copy(store, object, root_fd);
		remember(&store->by_status, key, object);
	}
	*request->member_offset = member.offset;
	*out = object;
	return 0;
}

int object_store_open_member(struct object_store *store, const struct object_request *request,
			     int zip_fd, struct object **out, struct error *err)
{
	AUTO_CLOSE int root_fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);

	return load_member(store, request, zip_fd, &root_fd, out, err);
}

static int locate(const struct object_store *store, const struct object_request *request,
		  int *root_fd)
{
	size_t count = store->roots.count < RECENT_ROOTS ? store->roots.count : RECENT_ROOTS;
	int recent[RECENT_ROOTS] = { 0 };

	for (size_t i = 0; i < count; i++)
		recent[i] = store->roots.items[store->roots.count - 1 - i].fd;
	return mapped_file_open(request, root_fd, recent, count);
}

int object_store_open_file(const struct object_store *store, const struct object_request *request)
{
	AUTO_CLOSE int root_fd = folder_open_root_of(request->tid);
	int fd = store->finder ? -1 : locate(store, request, &root_fd);

	return fd < 0 ? -1 : fd;
}

static int open_whole(struct object_store *store, const struct object_request *request,
		      struct object **out, struct error *err)
{
	uint64_t id_key = hash_bytes(0, &request->id, sizeof(request->id));
	AUTO_CLOSE int root_fd = folder_open_root_of(request->tid);
	AUTO_CLOSE int fd = locate(store, request, &root_fd);

	if (fd >= 0) {
		int rc = load(store, request, &fd, &root_fd, out, err);

		/* An inode number can be reused, unless we hold the file open. */
		if (rc == 0 &&
		    (request->id.generation || (*out)->status.st_ino == request->id.inode))
			remember(&store->by_file_id, id_key, *out);
		return rc;
	}
	*out = intmap_get_pointer(&store->by_file_id, id_key);
	if (*out && object_is_intact(*out))
		return 0;
	if (fd == -EACCES || fd == -EPERM)
		return error_set(err, fd, "cannot open it: %s (see `ctprof doctor`)",
				 strerror(-fd));
	if (fd == -EMFILE)
		return error_set(err, fd, "cannot open it: %s", strerror(-fd));
	return error_set(err, -ENOENT, "it was removed or rewritten before it could be opened");
}

int object_store_open(struct object_store *store, const struct object_request *request,
		      struct object **out, struct error *err)
{
	if (store->finder)
		return store->finder(store->finder_context, store, request, out, err);
	int rc = open_whole(store, request, out, err);

	/* A zip may start with an executable that launches it. */
	if (!request->member_offset ||
	    (rc == 0 ? request_maps_code_of(request, *out) : rc != -ENOEXEC))
		return rc;
	AUTO_CLOSE int root_fd = folder_open_root_of(request->tid);
	AUTO_CLOSE int fd = locate(store, request, &root_fd);
	int member_rc = load_member(store, request, fd, &root_fd, out, err);

	if (member_rc < 0 && member_rc != -ENOEXEC)
		*out = NULL;
	return member_rc == -ENOEXEC ? rc : member_rc;
}

uint32_t object_store_highest_id(const struct object_store *store)
{
	return store->objects.count;
}

struct object *object_store_get(const struct object_store *store, uint32_t id)
{
	return store->objects.items[id - 1];
}

static void forget_dropped(struct intmap *map, const bool *is_dropped)
{
	struct intmap kept = { 0 };

	intmap_for_each(slot, map)
		if (!is_dropped[((const struct object *)intmap_slot_pointer(slot))->id])
			intmap_put(&kept, slot->key, slot->value);
	intmap_deinit(map);
	*map = kept;
}

static void close_unused_roots(struct object_store *store)
{
	SCOPED(intmap_deinit) struct intmap used = { 0 };
	size_t kept = 0;

	vec_for_each(object, &store->objects)
		if (*object)
			intmap_put(&used, (*object)->root_fd, 1);
	vec_for_each(root, &store->roots) {
		if (intmap_get(&used, root->fd))
			store->roots.items[kept++] = *root;
		else
			close(root->fd);
	}
	store->roots.count = kept;
}

void object_store_drop(struct object_store *store, const bool *is_dropped)
{
	forget_dropped(&store->by_status, is_dropped);
	forget_dropped(&store->by_file_id, is_dropped);
	forget_dropped(&store->by_identity, is_dropped);
	if (store->vdso && is_dropped[store->vdso->id])
		store->vdso = NULL;
	vec_for_each(object, &store->objects) {
		if (!*object || !is_dropped[(*object)->id])
			continue;
		vec_push(&store->free_ids, (*object)->id);
		object_free(TAKE(*object));
	}
	close_unused_roots(store);
}

int object_open_own_vdso(void)
{
	const Elf64_Ehdr *image = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);

	if (!image)
		return -1;
	return file_from_memory(image,
				image->e_shoff + (size_t)image->e_shnum * image->e_shentsize);
}

struct object *object_store_vdso(struct object_store *store)
{
	struct error err;

	if (!store->vdso && object_new(object_open_own_vdso(), VDSO_PATH, &store->vdso, &err) == 0)
		adopt(store, store->vdso);
	return store->vdso;
}
