#include "object/binary_cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "base/hash.h"
#include "object/debug_file.h"
#include "object/elf_file.h"
#include "os/audience.h"
#include "os/caller.h"
#include "os/folder.h"
#include "os/open.h"
#include "os/output.h"

/* Within an entry. pprof takes the first file that it sees, which must be the one with names. */
#define STRIPPED_FOLDER ".stripped"
#define SPLIT_FOLDER ".split"
#define SUPPLEMENT_FOLDER ".dwz"

#define PRIVATE_FOLDER "private"

#define MAX_TEXT_SIZE ((size_t)256 << 20)

/* Build ids and paths come from profiles, and must not lead out of the cache. */
static bool is_build_id(const char *text)
{
	size_t length = strspn(text, "0123456789abcdef");

	return length > 2 && length <= 128 && !text[length];
}

static bool is_plain_path(const char *path)
{
	return path[0] == '/' && !strstr(path, "/../") && !text_ends_with(path, "/..");
}

static const char *file_name(const struct cache_key *key)
{
	const char *name = path_base(key->path);

	return *name && *name != '.' && strlen(name) < NAME_MAX - 16 ? name : "binary";
}

static char *shared_entry(const char *cache, const char *build_id)
{
	return is_build_id(build_id) ? xasprintf("%s/%s", cache, build_id) : NULL;
}

static char *path_by_key(const char *cache, const char *folder, const struct cache_key *key)
{
	AUTO_FREE char *path = text_to_utf8(key->path);
	uint64_t hash = hash_bytes(hash_text(key->build_id) ^ key->base, path, strlen(path));

	return xasprintf("%s/%s/%016" PRIx64, cache, folder, hash);
}

static char *private_entry(const char *cache, const struct cache_key *key)
{
	return path_by_key(cache, PRIVATE_FOLDER, key);
}

/*
 * A profile does not tell who owned an object, and in a container anyone can imitate its path and
 * build id. So an empty file marks each key whose object went to a shared entry.
 */
static char *shared_mark(const char *cache, const struct cache_key *key)
{
	return path_by_key(cache, ".shared", key);
}

int binary_cache_prepare(const char *cache, struct error *err)
{
	AUTO_FREE char *probe = xasprintf("%s/probe", cache);
	AUTO(output_free) struct output *output = NULL;
	int rc = output_make_folder(cache, err) ?: output_open(probe, &output, err);

	return rc < 0 ? error_set(err, rc, "cannot write to the binary cache %s: %s", cache,
				  rc == -EPERM ? err->text : strerror(-rc))
		      : 0;
}

static int open_for_writing(const char *path, struct output **output, struct error *err)
{
	AUTO_FREE char *folder = path_folder(path);

	return output_make_folder(folder, err) ?: output_open(path, output, err);
}

/* Whether every user can read it where it is, or could before it was removed. */
static bool is_public(int fd, const struct stat *source)
{
	AUTO_FREE char *link = fd_path(fd);
	char path[PATH_MAX] = "";

	if (!(audience_of(link).bits & S_IROTH) || readlink(link, path, sizeof(path) - 1) < 0 ||
	    (source->st_nlink && !file_is_at_path(fd, path)))
		return false;
	for (char *slash; (slash = strrchr(path, '/')) && slash > path;) {
		*slash = '\0';
		if (!(audience_of(path).bits & S_IXOTH))
			return false;
	}
	return true;
}

/* Holes stay holes: they cost the file's owner nothing, and could fill our disk. */
static bool copy_contents(int from_fd, int to_fd, off_t size)
{
	for (off_t at = 0; at < size;) {
		off_t data = lseek(from_fd, at, SEEK_DATA);

		if (data < 0 && errno == ENXIO)
			break;
		at = data > at ? data : at;
		off_t end = lseek(from_fd, at, SEEK_HOLE);

		end = end > at && end < size ? end : size;
		errno = ENODATA;
		if (at < size && (lseek(to_fd, at, SEEK_SET) < 0 ||
				  sendfile(to_fd, from_fd, &at, end - at) <= 0))
			return false;
	}
	/* A file that has shrunk ends as one with a hole does. */
	errno = ENODATA;
	return lseek(from_fd, 0, SEEK_END) >= size && ftruncate(to_fd, size) == 0;
}

/* Within an entry, files of one name are of one build. The one that has the most is kept. */
static int store(int fd, const char *folder, const char *name, struct error *err)
{
	AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
	AUTO(output_free) struct output *output = NULL;
	AUTO_CLOSE int stored = file_open_regular(path);
	struct stat source;

	if (fstat(fd, &source) < 0)
		return error_from_errno(err, "cannot examine the source of %s", path);
	if (stored >= 0 && debug_file_richness(stored) >= debug_file_richness(fd))
		return 0;
	int rc = open_for_writing(path, &output, err);

	if (rc < 0)
		return rc;
	if (!is_public(fd, &source))
		output_restrict(output, 0600);
	if (!copy_contents(fd, output_fd(output), source.st_size))
		return error_from_errno(err, "cannot write %s", path);
	return output_commit(output, err);
}

static void list_files(const char *folder, const char *inner, text_list *paths)
{
	AUTO_FREE char *path = xasprintf("%s/%s", folder, inner);
	struct dirent **entries = NULL;
	int count = scandir(path, &entries, NULL, alphasort);

	for (int i = 0; i < count; i++) {
		if (entries[i]->d_name[0] != '.')
			vec_push(paths, xasprintf("%s/%s", path, entries[i]->d_name));
		free(entries[i]);
	}
	free(entries);
}

static void list_entry(const char *entry, text_list *paths)
{
	list_files(entry, STRIPPED_FOLDER, paths);
	list_files(entry, ".", paths);
	list_files(entry, SUPPLEMENT_FOLDER, paths);
}

static bool has_other_code(const char *entry, const struct object *object)
{
	SCOPED(text_list_deinit) text_list paths = { 0 };
	struct error err;

	list_entry(entry, &paths);
	vec_for_each(path, &paths) {
		AUTO(object_free) struct object *stored = NULL;

		if (object_new(file_open_regular(*path), "", &stored, &err) == 0 &&
		    stored->has_code && !object_has_same_code(stored, object))
			return true;
	}
	return false;
}

/* A build id is only a claim. One user's file must not symbolize another's frames. */
static bool may_be_shared(const char *entry, const struct object *object)
{
	return entry && file_is_ours(&object->status) && !has_other_code(entry, object);
}

static int store_split_files(const char *entry, const struct object *object, struct error *err)
{
	AUTO_FREE char *folder = xasprintf("%s/" SPLIT_FOLDER, entry);
	int rc = object->package_fd < 0
			 ? 0
			 : store(object->package_fd, folder, DEBUG_PACKAGE_NAME, err);

	for (size_t i = 0; rc == 0 && i < object->split_paths.count; i++) {
		AUTO_CLOSE int fd = debug_file_open_split(object, object->split_paths.items[i]);
		AUTO_FREE char *name = debug_file_split_name(object->split_paths.items[i]);

		rc = fd < 0 ? 0 : store(fd, folder, name, err);
	}
	return rc;
}

/* pprof knows nothing of private entries, but also looks under the object's own path. */
static void link_for_pprof(const char *cache, const struct cache_key *key, const char *stored)
{
	WITH_CALLER_RIGHTS;
	AUTO_FREE char *path = xasprintf("%s%s", cache, key->path);
	AUTO_FREE char *folder = path_folder(path);
	AUTO_FREE char *top = xstrndup(key->path + 1, strcspn(key->path + 1, "/"));

	/* That path must not lead out of the cache, nor to a place in it that we trust. */
	if (!is_plain_path(key->path) || !strchr(key->path + 1, '/') || !*top || *top == '.' ||
	    (strlen(top) > 7 && is_build_id(top)) || !strcmp(top, PRIVATE_FOLDER) ||
	    text_ends_with(key->path, ".debug"))
		return;
	AUTO_CLOSE int folder_fd = folder_make(folder, &(struct error){ 0 });
	const char *name = path_base(path);
	struct stat ours, there;

	/* Without a build id, pprof would take either of two builds for both. */
	if (folder_fd >= 0 && linkat(AT_FDCWD, stored, folder_fd, name, 0) < 0 && !*key->build_id &&
	    stat(stored, &ours) == 0 &&
	    fstatat(folder_fd, name, &there, AT_SYMLINK_NOFOLLOW) == 0 && there.st_nlink > 1 &&
	    there.st_ino != ours.st_ino)
		unlinkat(folder_fd, name, 0);
}

static int set_mark(const char *cache, const struct cache_key *key, bool is_wanted,
		    struct error *err)
{
	WITH_CALLER_RIGHTS;
	AUTO_FREE char *mark = shared_mark(cache, key);
	AUTO_FREE char *folder = path_folder(mark);

	if (is_wanted == (access(mark, F_OK) == 0))
		return 0;
	AUTO_CLOSE int fd = folder_make(folder, err);

	if (fd < 0)
		return fd;
	AUTO_CLOSE int made_fd = is_wanted ? openat(fd, path_base(mark),
						    O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666)
					   : -1;

	if (is_wanted ? made_fd < 0 && errno != EEXIST : unlinkat(fd, path_base(mark), 0) < 0)
		return error_from_errno(err, "cannot write %s", mark);
	return 0;
}

int binary_cache_add(const char *cache, const struct cache_key *key, const struct object *object,
		     struct error *err)
{
	AUTO_FREE char *entry = shared_entry(cache, key->build_id);
	bool is_private = !may_be_shared(entry, object), is_split = object->debug_fd >= 0;

	if (is_private) {
		free(entry);
		entry = private_entry(cache, key);
	}
	AUTO_FREE char *stripped = xasprintf("%s/" STRIPPED_FOLDER, entry);
	AUTO_FREE char *supplement = xasprintf("%s/" SUPPLEMENT_FOLDER, entry);
	AUTO_FREE char *named = xasprintf("%s/%s", entry, file_name(key));
	int rc = is_split ? store(object->fd, stripped, file_name(key), err) : 0;

	rc = rc ?: store(is_split ? object->debug_fd : object->fd, entry, file_name(key), err);
	if (rc == 0 && object->supplement_fd >= 0)
		rc = store(object->supplement_fd, supplement, file_name(key), err);
	if (rc == 0 && *key->build_id && file_is_ours(&object->status))
		rc = set_mark(cache, key, !is_private, err);
	if (rc == 0 && is_private)
		link_for_pprof(cache, key, named);
	return rc ?: store_split_files(entry, object, err);
}

int binary_cache_add_kallsyms(const char *cache, const char *build_id, const char *text,
			      struct error *err)
{
	AUTO_FREE char *path = xasprintf("%s/%s/kallsyms", cache, build_id);
	AUTO(output_free) struct output *output = NULL;

	return open_for_writing(path, &output, err)
		       ?: output_commit_bytes(output, text, strlen(text), err);
}

static char *read_text(const char *folder, const char *name)
{
	AUTO_FREE char *path = xasprintf("%s/%s", folder, name);

	return file_read_regular(path, MAX_TEXT_SIZE);
}

/* simpleperf's index has lines of 0xBUILD_ID=RELATIVE_PATH. */
static void list_from_index(const char *cache, const char *build_id, text_list *paths)
{
	AUTO_FREE char *index = read_text(cache, "build_id_list");

	for (char *rest = index, *line; (line = strsep(&rest, "\r\n"));) {
		const char *id = strsep(&line, "=");

		if (line && text_starts_with(id, "0x") && build_ids_match(id + 2, build_id))
			vec_push(paths, xasprintf("%s/%s", cache, line));
	}
}

/* Whether link_for_pprof() made it. A copy of the cache may lose hard links, so the size tells. */
static bool is_private_copy(const char *cache, const struct cache_key *key, const char *path)
{
	SCOPED(text_list_deinit) text_list entries = { 0 };
	struct stat linked, stored;

	if (stat(path, &linked) < 0)
		return false;
	list_files(cache, PRIVATE_FOLDER, &entries);
	vec_for_each(entry, &entries) {
		AUTO_FREE char *file = xasprintf("%s/%s", *entry, file_name(key));

		if (stat(file, &stored) == 0 && stored.st_size == linked.st_size)
			return true;
	}
	return false;
}

static bool is_in_entry(const char *entry, const struct object *object)
{
	SCOPED(text_list_deinit) text_list paths = { 0 };

	list_entry(entry, &paths);
	vec_for_each(path, &paths)
		if (file_is_at_path(object->fd, *path))
			return true;
	return false;
}

/* Whether the object is in a shared entry. If so, a private one with its key is another user's. */
static bool is_shared(const char *cache, const struct cache_key *key, const struct object *known)
{
	AUTO_FREE char *mark = shared_mark(cache, key);
	AUTO_FREE char *own = private_entry(cache, key);
	AUTO_FREE char *shared = shared_entry(cache, key->build_id);

	return access(mark, F_OK) == 0 || (known && known->has_code && !is_in_entry(own, known) &&
					   may_be_shared(shared, known));
}

size_t binary_cache_candidates(const char *cache, const struct cache_key *key,
			       const struct object *known, text_list *paths)
{
	AUTO_FREE char *own = private_entry(cache, key);
	AUTO_FREE char *shared = shared_entry(cache, key->build_id);
	const char *id = key->build_id;
	bool shuns_private = is_shared(cache, key, known);

	if (!shuns_private)
		list_entry(own, paths);
	size_t own_count = paths->count;

	if (shared) {
		if (!known || !known->has_code || !has_other_code(shared, known))
			list_entry(shared, paths);
		vec_push(paths, xasprintf("%s/%.2s/%s.debug", cache, id, id + 2));
		vec_push(paths, xasprintf("%s/.build-id/%.2s/%s.debug", cache, id, id + 2));
		list_from_index(cache, id, paths);
	}
	AUTO_FREE char *by_path = xasprintf("%s%s", cache, key->path);

	if (is_plain_path(key->path) && !(shuns_private && is_private_copy(cache, key, by_path)))
		vec_push(paths, TAKE(by_path));
	vec_push(paths, xasprintf("%s/%s", cache, file_name(key)));
	return own_count;
}

char *binary_cache_read_kallsyms(const char *cache, const char *build_id)
{
	AUTO_FREE char *entry = *build_id ? shared_entry(cache, build_id) : xstrdup(cache);

	return entry ? read_text(entry, "kallsyms") : NULL;
}

char *binary_cache_split_folder(const char *cache, const struct cache_key *key,
				const struct object *object)
{
	AUTO_FREE char *own = private_entry(cache, key);
	AUTO_FREE char *shared = shared_entry(cache, key->build_id);
	bool is_own = !shared || (access(own, F_OK) == 0 && !is_shared(cache, key, object));

	return xasprintf("%s/" SPLIT_FOLDER, is_own ? own : shared);
}
