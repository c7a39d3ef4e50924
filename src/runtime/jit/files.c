#include "runtime/jit/files.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"
#include "os/caller.h"
#include "os/open.h"
#include "os/procfs.h"

#define BLOCK_SIZE (256 << 10)
#define TAIL_SIZE 256

/* What is left waits for the next update, so that a huge file cannot hold up the recording. */
#define MAX_BYTES_PER_UPDATE ((uint64_t)64 << 20)
#define MAX_BYTES_AT_END ((uint64_t)1 << 30)

/* File times are from a coarse clock. */
#define FILE_TIME_TICK_NS (4 * NS_PER_MS)
#define FILE_TIME_SLACK_NS (20 * NS_PER_MS)

/* /proc shows the offset of the time namespace that a task's children get. It may not be its own.
 */
static void find_clock(struct jitdump_state *state, const struct process *process, uint32_t tid)
{
	AUTO_FREE char *task = xasprintf("%u", tid);
	AUTO_FREE char *own_path = xasprintf("/proc/%u/ns/time", tid);
	AUTO_FREE char *next_path = xasprintf("%s_for_children", own_path);
	struct stat own, next;

	state->clock_offset_ns = clock_namespace_offset_ns(task);
	state->has_foreign_clock = stat(own_path, &own) == 0 && stat(next_path, &next) == 0 &&
				   !file_is_same(&own, &next);
	state->first_ns = process->start_time > FILE_TIME_SLACK_NS
				  ? process->start_time - FILE_TIME_SLACK_NS
				  : 0;
}

void jit_files_init(struct jit_files *files, const struct process *process, uint32_t tid)
{
	AUTO_CLOSE int root_fd = folder_open_root_of(tid);
	struct task_status status;

	*files = (struct jit_files){ .map.fd = -1, .dump.fd = -1, .tmp_fd = -1 };
	if (!procfs_task_status(tid, &status) || status.pid != process->pid)
		return;
	files->tmp_fd = folder_open_in_root(root_fd, "/tmp");
	files->own_pid = status.own_pid;
	files->owner = status.owner;
	files->started_epoch_ns =
		process->start_time + clock_epoch_offset_ns() - FILE_TIME_SLACK_NS;
}

void jit_files_init_gone(struct jit_files *files, uint32_t pid)
{
	*files = (struct jit_files){
		.map.fd = -1,
		.dump.fd = -1,
		.tmp_fd = pid ? open("/tmp", O_PATH | O_DIRECTORY | O_CLOEXEC) : -1,
		.own_pid = pid,
		.owner = caller_uid(),
	};
}

static void close_all(struct jit_files *files)
{
	close_fd_at(&files->map.fd);
	close_fd_at(&files->dump.fd);
	close_fd_at(&files->tmp_fd);
}

void jit_files_deinit(struct jit_files *files)
{
	close_all(files);
	jit_table_deinit(&files->map_codes);
	jit_table_deinit(&files->dump_codes);
	free(TAKE(files->problem));
}

static void note_problem(struct jit_files *files, const char *problem)
{
	if (!files->problem)
		files->problem = xstrdup(problem);
}

/* Anyone can put a file in /tmp, and old ones stay there. */
static bool is_genuine(struct jit_files *files, const struct stat *status)
{
	struct task_status now;

	/* It may have dropped its privileges since we looked. */
	if (status->st_uid != files->owner && procfs_task_status(files->tid, &now) &&
	    now.own_pid == files->own_pid)
		files->owner = now.owner;
	if (status->st_uid != files->owner && status->st_uid != 0)
		note_problem(files, "a perf map is ignored, since it is another user's");
	else if (timespec_ns(status->st_mtim) < files->started_epoch_ns)
		note_problem(files, "a perf map is ignored, since it is older than its process");
	else
		return true;
	return false;
}

static void find_map(struct jit_files *files)
{
	AUTO_FREE char *name = xasprintf("perf-%u.map", files->own_pid);
	struct stat found, held;

	if (fstatat(files->tmp_fd, name, &found, AT_SYMLINK_NOFOLLOW) < 0 ||
	    !S_ISREG(found.st_mode) ||
	    (fstat(files->map.fd, &held) == 0 && held.st_ino == found.st_ino))
		return;
	AUTO_CLOSE int fd = file_open_in_root(files->tmp_fd, name);

	if (fstat(fd, &held) < 0 || held.st_ino != found.st_ino || !is_genuine(files, &held))
		return;
	close_fd_at(&files->map.fd);
	files->map = (struct jit_file){ .fd = take_fd(&fd) };
}

/* A JIT announces its dump by mapping it as code. */
static void find_dump(struct jit_files *files, const struct process *process, uint32_t tid,
		      struct object_store *store)
{
	AUTO_FREE char *name = xasprintf("jit-%u.dump", files->own_pid);

	vec_for_each(region, &process->regions) {
		if (!text_starts_with(path_base(region->backing->path), name))
			continue;
		find_clock(&files->dump_state, process, tid);
		files->dump.fd = process_open_file(process, region, tid, store);
		return;
	}
}

static uint64_t hash_tail(const struct jit_file *file)
{
	size_t size = file->done < TAIL_SIZE ? file->done : TAIL_SIZE;
	uint8_t tail[TAIL_SIZE];

	return file_read_at(file->fd, tail, size, file->done - size) ? hash_bytes(0, tail, size)
								     : 0;
}

/* Parses what the file has gained, up to `budget` bytes. At the last, a line needs no newline. */
static void read_news(struct jit_files *files, struct jit_file *file, uint64_t budget, bool is_last)
{
	bool is_map = file == &files->map;
	struct stat status;

	if (fstat(file->fd, &status) < 0)
		return;
	/* The JVM writes its whole map anew each time. */
	if (is_map && file->done && hash_tail(file) != file->tail_hash)
		file->done = 0;
	if (file->done >= (uint64_t)status.st_size)
		return;
	AUTO_FREE uint8_t *block = xmalloc(BLOCK_SIZE + 1);
	uint64_t written_ns = timespec_ns(status.st_mtim) - clock_epoch_offset_ns();
	size_t known = files->map_codes.codes.count;

	written_ns = written_ns < clock_now_ns() ? written_ns : clock_now_ns();
	/* Another tool's times may be of any clock, so none is surely later than the file. */
	uint64_t surely_ns = files->started_epoch_ns ? written_ns + FILE_TIME_TICK_NS : UINT64_MAX;

	for (uint64_t read = 0; read < budget; read += BLOCK_SIZE) {
		ssize_t got = pread(file->fd, block, BLOCK_SIZE, (off_t)file->done);
		struct bytes bytes = { block, got > 0 ? got : 0 };

		if (is_map && is_last && bytes.size && bytes.size < BLOCK_SIZE)
			block[bytes.size++] = '\n';
		files->dump_state.last_ns = clock_now_ns();
		uint64_t taken = is_map ? jit_parse_perf_map(&files->map_codes, bytes,
							     files->read_ns, surely_ns)
					: jit_parse_dump(&files->dump_codes, &files->dump_state,
							 bytes, files->read_ns, surely_ns);

		/* No JIT writes a line as long as the whole block, so it is skipped. */
		file->done += is_map && !taken && got == BLOCK_SIZE ? BLOCK_SIZE : taken;
		if (got < BLOCK_SIZE || (!is_map && files->dump_state.is_damaged))
			break;
	}
	file->tail_hash = hash_tail(file);
	/* One new line was written just then. Of several, any may be as old as our last look. */
	if (files->map_codes.codes.count == known + 1 && files->read_ns &&
	    written_ns > files->read_ns)
		files->map_codes.codes.items[known].time_ns = written_ns;
}

void jit_files_update(struct jit_files *files, const struct process *process, uint32_t tid,
		      struct object_store *store)
{
	uint64_t now_ns = clock_now_ns(),
		 budget = process ? MAX_BYTES_PER_UPDATE : MAX_BYTES_AT_END;

	/* The first map may describe code from long before the recording. */
	if (files->map.fd < 0 && files->dump.fd < 0)
		files->read_ns = 0;
	files->tid = tid;
	find_map(files);
	if (process && files->dump.fd < 0)
		find_dump(files, process, tid, store);
	read_news(files, &files->map, budget, !process);
	read_news(files, &files->dump, budget, !process);
	files->read_ns = now_ns;
	if (files->dump_state.is_damaged)
		note_problem(files, "a jitdump file is damaged");
	if (files->map_codes.is_full || files->dump_codes.is_full)
		note_problem(files, "a perf map or jitdump file is too large");
	if (!process)
		close_all(files);
}

const char *jit_files_name(const struct jit_files *files, uint64_t runtime_addr, uint64_t time_ns)
{
	/* The dump has true times. */
	uint32_t code = jit_table_find(&files->dump_codes, runtime_addr, time_ns);

	if (code)
		return jit_table_name(&files->dump_codes, code);
	code = jit_table_find(&files->map_codes, runtime_addr, time_ns);
	return code ? jit_table_name(&files->map_codes, code) : NULL;
}
