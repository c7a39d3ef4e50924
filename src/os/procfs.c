#include "os/procfs.h"

#include <dirent.h>
#include <unistd.h>

#include "base/file.h"
#include "base/intmap.h"
#include "base/parse.h"

/* The kernel escapes newlines in the task's name, so that cannot fake a field. */
static const char *status_field(const char *status, const char *line_start)
{
	const char *found = strstr(status, line_start);

	return found ? found + strlen(line_start) : "";
}

static uint32_t last_number(const char *line)
{
	const char *tab = memrchr(line, '\t', strcspn(line, "\n"));

	return strtoul(tab ?: line, NULL, 10);
}

int procfs_check(struct error *err)
{
	AUTO_FREE char *status = file_read_text("/proc/self/status");
	const char *ids = status ? status_field(status, "\nNSpid:\t") : "";

	/* There is one id for each namespace from that of /proc down to ours. */
	if (status && ids[strcspn(ids, "\t\n")] != '\t')
		return 0;
	return error_set(err, -ENOENT,
			 "/proc is missing, or shows another pid namespace than ours. Mount it "
			 "(with unshare, add --mount-proc)");
}

bool procfs_task_status(uint32_t tid, struct task_status *status)
{
	AUTO_FREE char *text = file_read_textf("/proc/%u/status", tid);

	if (!text)
		return false;
	char state = *status_field(text, "\nState:\t");

	status->pid = strtoul(status_field(text, "\nTgid:\t"), NULL, 10);
	status->own_pid = last_number(status_field(text, "\nNStgid:\t")) ?: status->pid;
	status->own_tid = last_number(status_field(text, "\nNSpid:\t")) ?: tid;
	status->parent_pid = strtoul(status_field(text, "\nPPid:\t"), NULL, 10);
	status->owner = last_number(status_field(text, "\nUid:\t"));
	status->threads = strtoul(status_field(text, "\nThreads:\t"), NULL, 10);
	status->is_zombie = state == 'Z' || state == 'X';
	return true;
}

const char *procfs_stat_field(const char *stat, enum stat_field field)
{
	const char *at = strrchr(stat, ')'); /* the end of the name */

	for (enum stat_field passed = STAT_STATE; at && passed <= field; passed++)
		at = strchr(at + 1, ' ');
	return at ? at + 1 : "";
}

bool procfs_task_origin(uint32_t pid, uint32_t tid, struct task_origin *origin)
{
	AUTO_FREE char *stat = file_read_textf("/proc/%u/task/%u/stat", pid, tid);

	if (!stat || !*stat)
		return false;
	origin->parent_pid = strtoul(procfs_stat_field(stat, STAT_PARENT), NULL, 10);
	uint64_t since_boot_ns = clock_read_ns(CLOCK_BOOTTIME), now_ns = clock_now_ns();
	uint64_t age_ns = since_boot_ns - strtoull(procfs_stat_field(stat, STAT_START), NULL, 10) *
						  (NS_PER_S / sysconf(_SC_CLK_TCK));

	origin->start_ns = age_ns < now_ns ? now_ns - age_ns : 0;
	return true;
}

void procfs_task_name(uint32_t pid, uint32_t tid, char name[COMM_SIZE + 1])
{
	AUTO_FREE char *line = file_read_textf("/proc/%u/task/%u/comm", pid, tid);

	/* It ends in a newline. Kernel threads show more here than the kernel keeps in a task. */
	if (line && *line)
		snprintf(name, COMM_SIZE, "%.*s", (int)strlen(line) - 1, line);
}

void procfs_list_threads(uint32_t pid, vec_u32 *tids)
{
	AUTO_FREE char *folder = xasprintf("/proc/%u/task", pid);

	procfs_list_ids(folder, tids);
}

void procfs_list_ids(const char *folder, vec_u32 *ids)
{
	AUTO(closedir) DIR *entries = opendir(folder);
	uint64_t id;

	if (!entries)
		return;
	for (const struct dirent *entry; (entry = readdir(entries));)
		if (parse_number(entry->d_name, 1, INT32_MAX, &id))
			vec_push(ids, id);
}

struct kinship {
	uint64_t parent, child;
};

static int by_parent(const void *left, const void *right)
{
	return ORDER(((const struct kinship *)left)->parent,
		     ((const struct kinship *)right)->parent);
}

/* Not every kernel lists a task's children. And unlike `stat`, `status` waits for no exec. */
void procfs_add_descendants(vec_u32 *pids)
{
	SCOPED(intmap_deinit) struct intmap known = { 0 };
	AUTO_VEC VEC(struct kinship) kinships = { 0 };
	AUTO_VEC vec_u32 all = { 0 };
	struct task_status status;

	intmap_put(&known, getpid(), 1);
	vec_for_each(pid, pids)
		intmap_put(&known, *pid, 1);
	procfs_list_ids("/proc", &all);
	vec_for_each(pid, &all)
		if (!intmap_get(&known, *pid) && procfs_task_status(*pid, &status))
			vec_push(&kinships, (struct kinship){ status.parent_pid, *pid });
	vec_sort(&kinships, by_parent);
	for (size_t i = 0; i < pids->count; i++) {
		uint32_t parent = pids->items[i];

		for (size_t at = vec_rank(&kinships, parent, parent - 1);
		     at < kinships.count && kinships.items[at].parent == parent; at++)
			vec_push(pids, kinships.items[at].child);
	}
}
