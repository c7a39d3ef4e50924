#include "device/use.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>

#include "base/file.h"
#include "device/sysfs.h"
#include "os/guarded.h"

#define MAX_DESCRIPTORS 16384

/* What is known of a process, beside what goes into its `use` at once. */
struct traces {
	driver_set on_shared_nodes; /* the drivers of which it has such a node open */
	bool has_too_many_descriptors;
	vec_u32 mapped;
};

static void traces_deinit(struct traces *traces)
{
	vec_free(&traces->mapped);
}

void device_use_deinit(struct device_use *use)
{
	vec_free(&use->devices);
	vec_free(&use->clients);
}

static driver_set drivers_of(const vec_u32 *devices, const struct inventory *inventory)
{
	driver_set drivers = 0;

	vec_for_each(device, devices)
		drivers |= driver_bit(inventory->devices.items[*device].driver);
	return drivers;
}

/* Takes out the devices of these drivers. */
static void remove_drivers(vec_u32 *devices, driver_set drivers, const struct inventory *inventory)
{
	size_t kept = 0;

	vec_for_each(device, devices)
		if (!(drivers & driver_bit(inventory->devices.items[*device].driver)))
			devices->items[kept++] = *device;
	devices->count = kept;
}

/* Stronger evidence replaces the weaker, driver by driver. Returns whether anything changes. */
static bool outrank(struct device_use *use, const vec_u32 *stronger,
		    const struct inventory *inventory)
{
	size_t count = use->devices.count;
	bool adds = false;

	vec_for_each(device, stronger)
		adds |= !vec_u32_has(&use->devices, *device);
	remove_drivers(&use->devices, drivers_of(stronger, inventory), inventory);
	vec_for_each(device, stronger)
		vec_push(&use->devices, *device);
	use->drivers |= drivers_of(stronger, inventory);
	return adds || use->devices.count != count;
}

/* Goes by the nodes' device numbers, since their paths may differ in a container. */
static int read_descriptors(struct device_use *use, struct traces *traces,
			    const struct inventory *inventory, const char *task)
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
		if (owner.driver < 0)
			continue;
		use->drivers |= driver_bit(owner.driver);
		if (owner.device < 0) {
			traces->on_shared_nodes |= driver_bit(owner.driver);
			continue;
		}
		vec_u32_add_once(&use->devices, owner.device);
		vec_push(&use->clients,
			 (struct held_node){ strtoul(entry->d_name, NULL, 10), owner.device });
	}
	/* Those that were not looked at may be of another device. */
	traces->has_too_many_descriptors = count > MAX_DESCRIPTORS;
	if (traces->has_too_many_descriptors)
		use->devices.count = 0;
	return count ? 0 : -ENOENT;
}

/* A line is START-END PERMISSIONS ... PATH. Only shared mappings count, with an "s" as in rw-s. */
static int read_mappings(vec_u32 *mapped, const struct inventory *inventory, struct process_ids ids,
			 const char *task)
{
	AUTO_FREE char *maps = sysfs_text_guarded(ids.pid, task, "maps");
	const char *last_path = "";

	if (guarded_memory_is_locked(ids.pid, ids.tid))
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
			vec_u32_add_once(mapped, owner.device);
	}
	return 0;
}

/*
 * ROCm, which opens /dev/kfd, maps the host's memory through the first GPU whichever it uses. So if
 * it has mapped just one, that tells nothing.
 */
static void discount_first_amd_gpu(struct traces *traces, const struct inventory *inventory)
{
	int amdgpu = drivers_find(&inventory->drivers, "amdgpu");
	size_t count = 0;

	vec_for_each(device, &traces->mapped)
		count += inventory->devices.items[*device].driver == amdgpu;
	if (count == 1)
		remove_drivers(&traces->mapped, traces->on_shared_nodes & driver_bit(amdgpu),
			       inventory);
}

static void take_kfd_queues(struct device_use *use, const struct inventory *inventory,
			    uint32_t host_pid)
{
	AUTO_FREE char *pattern = xasprintf("sys/class/kfd/kfd/proc/%u/queues/*", host_pid);
	SCOPED(text_list_deinit) text_list queues = { 0 };
	AUTO_VEC vec_u32 devices = { 0 };

	sysfs_list(inventory->root, pattern, &queues);
	vec_for_each(queue, &queues) {
		uint64_t id = sysfs_number(*queue, "gpuid", 10, 0);
		struct owner owner = owner_from_code(intmap_get(&inventory->by_kfd_id, id));

		if (owner.device >= 0)
			vec_u32_add_once(&devices, owner.device);
	}
	outrank(use, &devices, inventory);
	use->told |= drivers_of(&devices, inventory);
}

static void take_nvml_contexts(struct device_use *use, const struct traces *traces,
			       const struct inventory *inventory, const struct nvml_answer *answer,
			       uint32_t pid)
{
	driver_set nvidia = driver_bit(drivers_find(&inventory->drivers, "nvidia"));
	AUTO_VEC vec_u32 devices = { 0 };
	AUTO_VEC vec_u32 answered = { 0 };

	if (!pid || !(use->drivers & nvidia))
		return;
	vec_for_each(gpu, &answer->gpus) {
		int device = inventory_find_pci(inventory, gpu->pci_address);

		if (device >= 0 && gpu->has_pids)
			vec_push(&answered, device);
		if (device >= 0 && vec_u32_has(&gpu->pids, pid))
			vec_u32_add_once(&devices, device);
	}
	if (!devices.count)
		return;
	/* It may also have a context on a GPU that NVML cannot see, or does not tell of. */
	vec_for_each(device, &traces->mapped)
		if (driver_bit(inventory->devices.items[*device].driver) == nvidia &&
		    !vec_u32_has(&answered, *device))
			vec_u32_add_once(&devices, *device);
	use->told |= nvidia;
	use->rests_on_nvml = outrank(use, &devices, inventory);
	if (use->rests_on_nvml)
		use->time_ns = answer->time_ns;
}

int device_use_read(struct device_use *use, const struct inventory *inventory,
		    struct process_ids ids, const struct nvml_answer *nvidia)
{
	AUTO_FREE char *task = xasprintf("%s/proc/%u", inventory->root, ids.tid);
	uint32_t host_pid = inventory->has_host_pids ? ids.pid : ids.host_pid;
	SCOPED(traces_deinit) struct traces traces = { 0 };
	int rc = read_descriptors(use, &traces, inventory, task);

	if (rc == 0 && (use->drivers || traces.has_too_many_descriptors))
		rc = read_mappings(&traces.mapped, inventory, ids, task);
	if (rc < 0) {
		device_use_deinit(use);
		return rc;
	}
	discount_first_amd_gpu(&traces, inventory);
	outrank(use, &traces.mapped, inventory);
	if (use->drivers && inventory->by_kfd_id.count && host_pid)
		take_kfd_queues(use, inventory, host_pid);
	take_nvml_contexts(use, &traces, inventory, nvidia,
			   nvidia->has_our_pids ? ids.pid : host_pid);
	return 0;
}
