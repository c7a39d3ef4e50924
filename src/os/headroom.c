#include "os/headroom.h"

#include <sys/param.h>
#include <sys/resource.h>

#include "base/file.h"
#include "base/text.h"
#include "os/cgroup.h"

/* The number after `key`, in a file of one on each line. */
static uint64_t number_in(const char *text, const char *key, uint64_t fallback)
{
	const char *at = text ? strstr(text, key) : NULL;

	return at ? strtoull(at + strlen(key), NULL, 10) : fallback;
}

static uint64_t left_of(uint64_t limit, uint64_t used)
{
	return limit > used ? limit - used : 0;
}

static uint64_t below_limit(int resource, const char *status, const char *key)
{
	struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };

	getrlimit(resource, &limit);
	return left_of(limit.rlim_cur, number_in(status, key, 0) << 10);
}

static const struct cgroup_version {
	const char *own_line; /* of /proc/self/cgroup, up to the path */
	const char *mount;    /* NULL for that of v2 */
	const char *limit, *used, *caches[2];
} versions[] = {
	{ "0::/", NULL, "memory.max", "memory.current", { "\nactive_file ", "\ninactive_file " } },
	{ ":memory:/",
	  "/sys/fs/cgroup/memory",
	  "memory.limit_in_bytes",
	  "memory.usage_in_bytes",
	  { "\ntotal_active_file ", "\ntotal_inactive_file " } },
};

static uint64_t in_cgroup(const struct cgroup_version *version, const char *folder)
{
	AUTO_FREE char *limit = file_read_textf("%s/%s", folder, version->limit);

	if (!limit || text_starts_with(limit, "max"))
		return UINT64_MAX;
	AUTO_FREE char *used = file_read_textf("%s/%s", folder, version->used);
	AUTO_FREE char *parts = file_read_textf("%s/memory.stat", folder);
	uint64_t cached =
		number_in(parts, version->caches[0], 0) + number_in(parts, version->caches[1], 0);

	return left_of(number_in(limit, "", 0), left_of(number_in(used, "", 0), cached));
}

/* In ours, and those above it. */
static uint64_t in_cgroups(const struct cgroup_version *version, const char *own_cgroups)
{
	AUTO_FREE char *mount = version->mount ? xstrdup(version->mount) : cgroup_mount(false);
	const char *path = own_cgroups ? strstr(own_cgroups, version->own_line) : NULL;
	uint64_t least = UINT64_MAX;

	if (!mount || !path)
		return least;
	path += strlen(version->own_line);
	AUTO_FREE char *folder = xasprintf("%s/%.*s/", mount, (int)strcspn(path, "\n"), path);

	for (char *end; (end = strrchr(folder + strlen(mount), '/'));) {
		*end = '\0';
		uint64_t left = in_cgroup(version, folder);

		least = MIN(least, left);
	}
	return least;
}

uint64_t memory_headroom(void)
{
	AUTO_FREE char *host = file_read_text("/proc/meminfo");
	AUTO_FREE char *status = file_read_text("/proc/self/status");
	AUTO_FREE char *own_cgroups = file_read_text("/proc/self/cgroup");
	const uint64_t left[] = {
		number_in(host, "\nMemAvailable:", UINT64_MAX) << 10,
		below_limit(RLIMIT_AS, status, "\nVmSize:"),
		below_limit(RLIMIT_DATA, status, "\nVmData:"),
		in_cgroups(&versions[0], own_cgroups),
		in_cgroups(&versions[1], own_cgroups),
	};
	uint64_t least = UINT64_MAX;

	for (size_t i = 0; i < ARRAY_SIZE(left); i++)
		least = MIN(least, left[i]);
	return least;
}
