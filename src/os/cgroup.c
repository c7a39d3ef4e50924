#include "os/cgroup.h"

#include <fcntl.h>
#include <fts.h>
#include <linux/magic.h>
#include <mntent.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "base/file.h"

static bool shows_whole_namespace(const char *folder)
{
	AUTO_FREE char *mounts = file_read_text("/proc/self/mountinfo");
	AUTO_FREE char *root_and_folder = xasprintf(" / %s ", folder);
	bool is_whole = false;

	/* The last one at that place covers the others. */
	for (char *rest = mounts, *line; (line = strsep(&rest, "\n"));)
		if (strstr(line, root_and_folder + 2))
			is_whole = strstr(line, root_and_folder);
	return is_whole;
}

char *cgroup_mount(bool must_be_whole)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	char *folder = NULL;

	if (!mounts)
		return NULL;
	for (const struct mntent *mount; !folder && (mount = getmntent(mounts));)
		if (!strcmp(mount->mnt_type, "cgroup2") &&
		    (!must_be_whole || shows_whole_namespace(mount->mnt_dir)))
			folder = xstrdup(mount->mnt_dir);
	endmntent(mounts);
	return folder;
}

static int open_if_cgroup(const char *path, bool *is_version_1)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct statfs filesystem;

	if (fd < 0 || fstatfs(fd, &filesystem) < 0)
		return -1;
	*is_version_1 |= filesystem.f_type == CGROUP_SUPER_MAGIC;
	return filesystem.f_type == CGROUP2_SUPER_MAGIC ? take_fd(&fd) : -1;
}

int cgroup_open(const char *name, struct error *err)
{
	bool is_version_1 = false;
	int fd = open_if_cgroup(name, &is_version_1);

	if (fd >= 0)
		return fd;
	AUTO_FREE char *mount = cgroup_mount(false);

	if (!mount)
		return error_set(
			err, -ENOENT,
			"--cgroup %s needs cgroup v2, which is not mounted. Use -p instead", name);
	if (is_version_1)
		return error_set(err, -EINVAL, "%s is a v1 cgroup. Name one under %s instead", name,
				 mount);
	AUTO_FREE char *path = xasprintf("%s/%s", mount, name);

	fd = *name ? open_if_cgroup(path, &is_version_1) : -1;
	if (fd >= 0)
		return fd;
	return error_set(err, -ENOENT,
			 "there is no cgroup %s. Name a folder under %s; `cat /proc/PID/cgroup` "
			 "shows that of a process",
			 name, mount);
}

static bool is_outside_namespace(uint32_t pid)
{
	AUTO_FREE char *lines = file_read_textf("/proc/%u/cgroup", pid);

	return lines && strstr(lines, "0::/..");
}

int cgroup_open_enclosing(const vec_u32 *pids)
{
	AUTO_FREE char *mount = cgroup_mount(true);
	AUTO_CLOSE int fd = mount ? open(mount, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;

	/* The host's root has no type. */
	if (fd < 0 || faccessat(fd, "cgroup.type", F_OK, 0) < 0)
		return -1;
	vec_for_each(pid, pids)
		if (is_outside_namespace(*pid))
			return -1;
	return take_fd(&fd);
}

bool cgroup_v2_has_perf(void)
{
	AUTO_FREE char *lines = file_read_text("/proc/self/cgroup");

	return lines && !strstr(lines, "perf_event:/") && !strstr(lines, "perf_event,");
}

bool cgroup_is_removed(int cgroup_fd)
{
	return faccessat(cgroup_fd, "cgroup.procs", F_OK, 0) < 0 && errno == ENOENT;
}

void cgroup_list_processes(int cgroup_fd, vec_u32 *pids)
{
	AUTO_FREE char *top = xasprintf("/proc/self/fd/%d/.", cgroup_fd);
	FTS *tree =
		fts_open((char *[]){ top, NULL }, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT, NULL);

	if (!tree)
		return;
	for (const FTSENT *entry; (entry = fts_read(tree));) {
		if (strcmp(entry->fts_name, "cgroup.procs") != 0)
			continue;
		AUTO_FREE char *members = file_read_text(entry->fts_path);

		/* Processes outside our pid namespace are listed as 0. */
		for (char *rest = members, *line; (line = strsep(&rest, "\n"));)
			if (strtoul(line, NULL, 10))
				vec_push(pids, strtoul(line, NULL, 10));
	}
	fts_close(tree);
}
