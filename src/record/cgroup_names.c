#include "record/cgroup_names.h"

#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/pool.h"
#include "base/text.h"
#include "os/cgroup.h"

#define MAX_ENTRIES 8192
#define HEX "0123456789abcdef"
#define CONTAINER_ID_LENGTH 64
#define POD_UUID_LENGTH 36
#define POD_HASH_LENGTH 32
#define FILEID_KERNFS 0xfe

struct cgroups {
	int mount_fd; /* -1 unless v2 is mounted from the root of our cgroup namespace */
	char *mount;
	bool has_version_1;

	uint32_t serial;
	struct pool texts;
	VEC(struct cgroup_names) entries;
	struct intmap by_path, by_id, by_task; /* entries, from 1 */
};

/* The path on the line of /proc/PID/cgroup that lists a controller; "" is for v2. Or NULL. */
static char *path_for(const char *lines, const char *controller)
{
	AUTO_FREE char *copy = xstrdup(lines);

	for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
		strsep(&line, ":");
		char *names = strsep(&line, ":");

		for (const char *name; line && (name = strsep(&names, ","));)
			if (!strcmp(name, controller))
				return xstrdup(line);
	}
	return NULL;
}

struct cgroups *cgroups_new(void)
{
	struct cgroups *cgroups = xcalloc(1, sizeof(*cgroups));
	AUTO_FREE char *own = file_read_text("/proc/self/cgroup");
	AUTO_FREE char *cpu = path_for(own ?: "", "cpu");

	cgroups->has_version_1 = cpu;
	cgroups->mount = cgroup_mount(true);
	cgroups->mount_fd = cgroups->mount ? open(cgroups->mount, O_RDONLY | O_CLOEXEC) : -1;
	return cgroups;
}

static void forget_all(struct cgroups *cgroups)
{
	pool_deinit(&cgroups->texts);
	vec_free(&cgroups->entries);
	intmap_deinit(&cgroups->by_path);
	intmap_deinit(&cgroups->by_id);
	intmap_deinit(&cgroups->by_task);
}

void cgroups_free(struct cgroups *cgroups)
{
	if (!cgroups)
		return;
	forget_all(cgroups);
	close_fd_at(&cgroups->mount_fd);
	free(cgroups->mount);
	free(cgroups);
}

/* As in docker/ID, docker-ID.scope and system.slice:cri-containerd:ID. */
char *cgroup_container(const char *path)
{
	const char *found = NULL;

	for (const char *at = path; *at; at++) {
		const char *id = at + 1, *end = id + strspn(id, HEX);
		/* The monitors of Podman and CRI-O are beside their container, under its id. */
		bool is_monitor = at - path >= 6 && !strncmp(at - 6, "conmon-", 7);

		if (strchr("/-:", *at) && end - id == CONTAINER_ID_LENGTH && !is_monitor &&
		    (!*end || *end == '/' || text_starts_with(end, ".scope")))
			found = id;
	}
	return found ? xstrndup(found, CONTAINER_ID_LENGTH) : NULL;
}

/* As in podUID, and with systemd kubepods-podUID.slice. A static pod's is a hash. */
char *cgroup_pod(const char *path)
{
	char *uid = NULL;

	for (const char *at = path; (at = strstr(at, "pod")); at++) {
		size_t length = strspn(at + 3, HEX "-_");

		if (at == path || !strchr("/-", at[-1]) ||
		    (length != POD_UUID_LENGTH && length != POD_HASH_LENGTH) ||
		    !strchr("/.", at[3 + length]))
			continue;
		free(uid);
		uid = xstrndup(at + 3, length);
	}
	for (char *at = uid; at && (at = strchr(at, '_'));)
		*at = '-';
	return uid;
}

static const char *keep(struct cgroups *cgroups, const char *text)
{
	return pool_text(&cgroups->texts, pool_intern_text(&cgroups->texts, text ?: ""));
}

static size_t entry_for(struct cgroups *cgroups, const char *path)
{
	uint32_t key = pool_intern_text(&cgroups->texts, path);

	if (!intmap_get(&cgroups->by_path, key)) {
		AUTO_FREE char *container = cgroup_container(path);
		AUTO_FREE char *pod = cgroup_pod(path);

		vec_push(&cgroups->entries,
			 (struct cgroup_names){ keep(cgroups, path), keep(cgroups, container),
						keep(cgroups, pod), ++cgroups->serial });
		intmap_put(&cgroups->by_path, key, cgroups->entries.count);
	}
	return intmap_get(&cgroups->by_path, key);
}

/* This holds also where the task has ended or moved since. NULL if it cannot be told. */
static char *path_by_id(const struct cgroups *cgroups, uint64_t id)
{
	_Alignas(struct file_handle) char room[sizeof(struct file_handle) + sizeof(id)];
	struct file_handle *handle = (struct file_handle *)room;
	char target[PATH_MAX] = "";

	if (!id || cgroups->mount_fd < 0)
		return NULL;
	*handle = (struct file_handle){ .handle_bytes = sizeof(id), .handle_type = FILEID_KERNFS };
	memcpy(room + offsetof(struct file_handle, f_handle), &id, sizeof(id));
	AUTO_CLOSE int fd = open_by_handle_at(cgroups->mount_fd, handle, O_PATH | O_CLOEXEC);
	AUTO_FREE char *link = fd_path(fd);
	size_t length = strlen(cgroups->mount);

	if (fd < 0 || readlink(link, target, sizeof(target) - 1) < 0 ||
	    !text_starts_with(target, cgroups->mount) || text_ends_with(target, " (deleted)") ||
	    (target[length] && target[length] != '/'))
		return NULL;
	return xstrdup(target[length] ? target + length : "/");
}

/* Where v2 does not tell tasks apart, v1 may. */
static size_t entry_of_task(struct cgroups *cgroups, const struct event *event, bool is_in_root)
{
	AUTO_FREE char *name = xasprintf("/proc/%u/task/%u/cgroup", event->pid, event->tid);
	AUTO_FREE char *lines = file_read_text(name);
	AUTO_FREE char *unified = is_in_root ? NULL : path_for(lines ?: "", "");
	AUTO_FREE char *cpu = path_for(lines ?: "", "cpu");

	if (cpu && (!unified || !strcmp(unified, "/")))
		return entry_for(cgroups, cpu);
	return entry_for(cgroups, unified ?: "");
}

struct cgroup_names cgroups_find(struct cgroups *cgroups, const struct event *sample)
{
	uint64_t id = sample->sample.cgroup_id;
	const uint64_t task[] = { id, sample->pid, sample->sample.image.start_time,
				  sample->sample.image.exec_count };

	if (cgroups->by_id.count + cgroups->by_task.count >= MAX_ENTRIES)
		forget_all(cgroups);
	size_t entry = intmap_get(&cgroups->by_id, id);

	if (!entry) {
		AUTO_FREE char *path = path_by_id(cgroups, id);

		entry = entry_for(cgroups, path ?: "");
		intmap_put(&cgroups->by_id, id, entry);
	}
	const char *path = cgroups->entries.items[entry - 1].path;

	if (*path && !(cgroups->has_version_1 && !strcmp(path, "/")))
		return cgroups->entries.items[entry - 1];
	uint64_t key = hash_bytes(0, task, sizeof(task));

	entry = intmap_get(&cgroups->by_task, key) ?: entry_of_task(cgroups, sample, *path);
	intmap_put(&cgroups->by_task, key, entry);
	return cgroups->entries.items[entry - 1];
}
