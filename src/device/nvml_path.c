#include "device/nvml_path.h"

#include <sys/stat.h>
#include <unistd.h>

#include "device/sysfs.h"

/* The host's own packages, the GPU Operator's driver container, and GKE's installer. */
static const char *const driver_roots[] = { "", "/run/nvidia/driver",
					    "/home/kubernetes/bin/nvidia" };

static const char *const folders[] = {
	"usr/lib/*-linux-gnu",	   "usr/lib/*-linux-gnu/nvidia/*", "usr/lib64", "usr/lib", "lib64",
	"usr/local/glibc/usr/lib",
};

/*
 * Whether no other user can change what `path` leads to, from its slash at `start` on. A link is
 * refused, since an absolute one would lead into our own root.
 */
static bool is_trusted(const char *path, size_t start)
{
	for (size_t end = start + 1;; end += 1 + strcspn(path + end + 1, "/")) {
		AUTO_FREE char *part = xstrndup(path, end);
		struct stat status;

		if (lstat(part, &status) < 0 || (status.st_uid && status.st_uid != geteuid()))
			return false;
		/* In a sticky folder, others can add entries but not replace ours. */
		bool is_sticky = S_ISDIR(status.st_mode) && status.st_mode & S_ISVTX;

		if (status.st_mode & (S_IWGRP | S_IWOTH) && !is_sticky)
			return false;
		if (!path[end] || !S_ISDIR(status.st_mode))
			return !path[end] && S_ISREG(status.st_mode);
	}
}

/* NVML works only with a driver of its own version, which ends its file's name. */
char *nvml_path_on_host(const char *root)
{
	AUTO_FREE char *version = sysfs_text(root, "sys/module/nvidia/version");
	AUTO_FREE char *host = xasprintf("%s/proc/1/root", root);
	SCOPED(text_list_deinit) text_list paths = { 0 };

	for (size_t i = 0; version && i < ARRAY_SIZE(driver_roots); i++) {
		AUTO_FREE char *top = xasprintf("%s%s", host, driver_roots[i]);

		for (size_t j = 0; j < ARRAY_SIZE(folders); j++) {
			AUTO_FREE char *pattern =
				xasprintf("%s/libnvidia-ml.so.%s", folders[j], version);

			sysfs_list(top, pattern, &paths);
		}
	}
	vec_for_each(path, &paths)
		if (is_trusted(*path, strlen(host)))
			return xstrdup(*path);
	return NULL;
}
