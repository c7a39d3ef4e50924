#include "device/use.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>

#include "base/file.h"
#include "base/guarded.h"
#include "device/sysfs.h"

#define MAX_DESCRIPTORS 16384

void device_use_deinit(struct device_use *use)
{
	vec_free(&use->opened);
	vec_free(&use->active);
	vec_free(&use->clients);
}

/* Paths would mislead in a container, and numbers do not. */
static int read_descriptors(struct device_use *use, const struct inventory *inventory,
			    const char *task)
{
	AUTO_FREE char *path = xasprintf("%s/fd", task);
	AUTO(closedir) DIR *folder = opendir(path);
	size_t count = 0;

	for (const struct dirent *entry;
	     folder && count <= MAX_DESCRIPTORS && (entry = readdir(folder));) {
		if (entry->d_name[0] == '.')
			continue;
		uint32_t node = node_number_at(dirfd(folder), entry->d_name);
		struct owner owner = inventory_node_owner(inventory, node);

		count++;
		if (owner.driver >= 0)
			use->drivers |= driver_bit(owner.driver);
		if (owner.device < 0)
			continue;
		vec_u32_add_once(&use->opened, owner.device);
		vec_push(&use->clients,
			 (struct held_node){ strtoul(entry->d_name, NULL, 10), owner.device });
	}
	if (count > MAX_DESCRIPTORS)
		return -E2BIG;
	return count ? 0 : -ENOENT;
}

/* A line is START-END PERMISSIONS ... PATH. Only shared mappings count, with an "s" as in rw-s. */
static int read_mappings(struct device_use *use, const struct inventory *inventory, uint32_t pid,
			 uint32_t tid, const char *task)
{
	AUTO_FREE char *maps = sysfs_text_guarded(pid, task, "maps");
	const char *last_path = "";

	if (guarded_memory_is_locked(pid, tid))
		return -ETIMEDOUT;
	for (char *rest = maps, *line; (line = strsep(&rest, "\n"));) {
		const char *path = strchr(line, '/');
		char *at;
		uint64_t start = strtoull(line, &at, 16), end = *at ? strtoull(at + 1, &at, 16) : 0;

		if (!path || strnlen(at, 5) < 5 || at[4] != 's' || !strcmp(path, last_path))
			continue;
		AUTO_FREE char *link =
			xasprintf("%s/map_files/%" PRIx64 "-%" PRIx64, task, start, end);
		struct owner owner =
			inventory_node_owner(inventory, node_number_at(AT_FDCWD, link));

		last_path = path;
		if (owner.device >= 0)
			vec_u32_add_once(&use->active, owner.device);
	}
	return 0;
}

static void read_kfd_queues(struct device_use *use, const struct inventory *inventory, uint32_t pid)
{
	AUTO_FREE char *pattern = xasprintf("sys/class/kfd/kfd/proc/%u/queues/*", pid);
	SCOPED(text_list_deinit) text_list queues = { 0 };

	sysfs_list(inventory->root, pattern, &queues);
	vec_for_each(queue, &queues) {
		uint64_t id = sysfs_number(*queue, "gpuid", 10, 0);
		struct owner owner = owner_from_code(intmap_get(&inventory->by_kfd_id, id));

		if (owner.device >= 0)
			vec_u32_add_once(&use->active, owner.device);
	}
}

int device_use_read(struct device_use *use, const struct inventory *inventory, uint32_t pid,
		    uint32_t tid)
{
	AUTO_FREE char *task = xasprintf("%s/proc/%u", inventory->root, tid);
	int rc = read_descriptors(use, inventory, task);

	if (rc == 0 && use->drivers)
		rc = read_mappings(use, inventory, pid, tid, task);
	if (rc == 0 && use->drivers && inventory->by_kfd_id.count && inventory->has_host_pids)
		read_kfd_queues(use, inventory, pid);
	if (rc < 0)
		device_use_deinit(use);
	return rc;
}

const vec_u32 *device_use_of(const struct device_use *use, const struct inventory *inventory,
			     int driver)
{
	vec_for_each(device, &use->active)
		if (inventory->devices.items[*device].driver == driver)
			return &use->active;
	return &use->opened;
}
