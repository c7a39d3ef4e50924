#include "gpu/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/clock.h"

/* A writer that is this late has died or been stopped, and holds up the records of others. */
#define MAX_STALL_NS (500 * NS_PER_MS)

/* A file that could shrink, or one of huge pages, could end us by SIGBUS. */
static bool is_safe_to_map(int fd, struct stat *status)
{
	int seals = fcntl(fd, F_GET_SEALS);
	struct statfs system;

	return seals >= 0 && (seals & F_SEAL_SHRINK) && fstatfs(fd, &system) == 0 &&
	       system.f_type == TMPFS_MAGIC && fstat(fd, status) == 0;
}

int channel_reader_open(int fd, struct channel_reader *reader, struct error *err)
{
	struct {
		uint64_t magic;
		uint32_t version;
	} start;
	struct stat status;

	if (!is_safe_to_map(fd, &status) || pread(fd, &start, sizeof(start), 0) != sizeof(start) ||
	    start.magic != CHANNEL_MAGIC)
		return error_set(err, -EINVAL, "its channel is not ready");
	if (start.version != CHANNEL_VERSION || status.st_size < (off_t)sizeof(struct channel))
		return error_set(err, -EPROTO, "it was started under another version of ctprof");
	struct channel *channel =
		mmap(NULL, sizeof(*channel), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (channel == MAP_FAILED)
		return error_from_errno(err, "cannot map its channel");
	madvise(channel, sizeof(*channel), MADV_DONTFORK);
	*reader = (struct channel_reader){ channel, status.st_ino,
					   .name_bytes_left = CHANNEL_NAMES_SIZE };
	return 0;
}

void channel_reader_deinit(struct channel_reader *reader)
{
	if (reader->channel)
		munmap(TAKE(reader->channel), sizeof(struct channel));
}

static void wake(struct channel_reader *reader)
{
	syscall(SYS_futex, &reader->channel->lease_ms, FUTEX_WAKE, 1, NULL, NULL, 0);
}

void channel_reader_lease(struct channel_reader *reader, uint32_t lease_ms)
{
	__atomic_store_n(&reader->channel->lease_ms, lease_ms, __ATOMIC_RELEASE);
	wake(reader);
}

void channel_reader_ask_flush(struct channel_reader *reader)
{
	reader->flush = __atomic_add_fetch(&reader->channel->flushes_asked, 1, __ATOMIC_ACQ_REL);
	channel_reader_lease(reader, LEASE_MS);
}

bool channel_reader_is_flushed(const struct channel_reader *reader)
{
	return (int32_t)(CHANNEL_READ(reader->channel->flushes_done) - reader->flush) >= 0;
}

/* Returns false if its writer has not finished, or another has begun. */
static bool copy_record(const struct channel *channel, uint64_t position,
			struct channel_record *copy)
{
	const struct channel_record *record = &channel->records[position % CHANNEL_RECORDS];

	if (CHANNEL_READ(record->sequence) != position + 1)
		return false;
	memcpy(copy, record, sizeof(*copy));
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	return CHANNEL_READ(record->sequence) == position + 1;
}

void channel_reader_take(struct channel_reader *reader, uint64_t now_ns, bool is_last,
			 channel_records *records)
{
	uint64_t head = CHANNEL_READ(reader->channel->head);
	bool gives_up =
		is_last || (reader->stalled_ns && now_ns - reader->stalled_ns > MAX_STALL_NS);
	struct channel_record copy;

	if (head < reader->position)
		reader->position = head;
	if (head - reader->position > CHANNEL_RECORDS) {
		reader->overwritten += MIN(head - reader->position - CHANNEL_RECORDS, UINT32_MAX);
		reader->position = head - CHANNEL_RECORDS;
	}
	for (; reader->position < head; reader->position++) {
		if (copy_record(reader->channel, reader->position, &copy)) {
			vec_push(records, copy);
		} else if (gives_up || CHANNEL_READ(reader->channel->head) - reader->position >
					       CHANNEL_RECORDS) {
			reader->overwritten++;
		} else {
			reader->stalled_ns = reader->stalled_ns ?: now_ns;
			return;
		}
		reader->stalled_ns = 0;
	}
}

char *channel_reader_name(struct channel_reader *reader, uint32_t offset)
{
	size_t most = offset < CHANNEL_NAMES_SIZE ? CHANNEL_NAMES_SIZE - offset : 0;
	const char *start = reader->channel->names + (most ? offset : 0);
	size_t length = strnlen(start, MIN(most, MAX_OPERATION_NAME - 1));

	length = length < reader->name_bytes_left ? length : 0;
	reader->name_bytes_left -= length;
	return memcpy(xcalloc(length + 1, 1), start, length);
}

struct channel_device channel_reader_device(const struct channel_reader *reader, uint8_t index)
{
	struct channel_device device;

	memcpy(&device, &reader->channel->devices[index], sizeof(device));
	device.bus[sizeof(device.bus) - 1] = '\0';
	device.uuid[sizeof(device.uuid) - 1] = '\0';
	device.model[sizeof(device.model) - 1] = '\0';
	return device;
}
