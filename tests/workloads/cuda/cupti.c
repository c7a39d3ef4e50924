/*
 * libcupti. It calls only what was enabled. Its ids for devices are the driver's in reverse, and it
 * hands back the newest buffer first. Settings: IMITATION_VERSION, and the errors IMITATION_ENABLE
 * and IMITATION_SUBSCRIBE; IMITATION_HANG hangs flushes, and IMITATION_FLUSH_MS draws them out.
 * With -DTOO_NEW it is too new for the driver.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "imitation.h"

#define PUT(type, bytes, offset, value) memcpy((bytes) + (offset), &(type){ value }, sizeof(type))

enum {
	INVALID_PARAMETER = 1,
	INVALID_OPERATION = 7,
	END = 12,
	NOT_INITIALIZED = 15,
	TAKEN = 39
};

struct buffer {
	struct buffer *older;
	uint8_t *bytes;
	size_t size, used;
	int64_t finished_ns;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void (*_Atomic callback)(void *, uint32_t, uint32_t, const void *);
static void (*request)(uint8_t **, size_t *, size_t *);
static void (*complete)(void *, uint32_t, uint8_t *, size_t, size_t);
static uint64_t (*own_clock)(void);
static _Atomic bool calls[2048], kinds[64], is_destroyed;
static _Thread_local bool is_in_buffer_callback;
static struct buffer *newest;
static size_t dropped;
static pid_t owner;

#define CALL_NAME(name, id) [id] = #name,
static const char *const call_names[2048] = { CALLS(CALL_NAME) };

static size_t record_size(uint32_t kind)
{
	return kind == KERNEL ? 216 : kind == DEVICE ? 184 : kind == MEMSET ? 88 : 96;
}

/* Call it with the lock. */
static uint8_t *add_record(uint32_t kind, int64_t end_ns)
{
	if (!newest || newest->used + record_size(kind) > newest->size) {
		struct buffer *buffer = calloc(1, sizeof(*buffer));
		size_t max_records;

		is_in_buffer_callback = true;
		request(&buffer->bytes, &buffer->size, &max_records);
		is_in_buffer_callback = false;
		forbid(!buffer->bytes || (uintptr_t)buffer->bytes % 8,
		       "no buffer, or an unaligned one");
		buffer->older = newest;
		newest = buffer;
	}
	uint8_t *record = memset(newest->bytes + newest->used, 0, record_size(kind));

	newest->used += record_size(kind);
	if (end_ns > newest->finished_ns)
		newest->finished_ns = end_ns;
	PUT(uint32_t, record, 0, kind);
	return record;
}

static bool happens(long *count)
{
	return *count > 0 && (*count)--;
}

/* The times are by CLOCK_MONOTONIC until the buffer is handed back. */
static void fill_record(uint8_t *record, const struct work *work, const struct stream *stream,
			int64_t start_ns, uint32_t correlation)
{
	int64_t end_ns = start_ns + (happens(&imitation.reversed) ? -1000 : work->duration_ns);
	size_t place = work->kind == KERNEL ? 40 : 32;

	if (!happens(&imitation.untimed)) {
		PUT(int64_t, record, 16, start_ns);
		PUT(int64_t, record, 24, end_ns);
	}
	PUT(uint32_t, record, place, DEVICE_COUNT - 1 - stream->device);
	PUT(uint32_t, record, place + 8, stream->id);
	PUT(uint32_t, record,
	    work->kind == KERNEL      ? 92
	    : work->kind == PEER_COPY ? 60
				      : 44,
	    correlation + (happens(&imitation.uncorrelated) ? 1u << 30 : 0));
	if (work->kind == KERNEL)
		PUT(const char *, record, 104, work->name);
	else if (work->kind == MEMSET)
		PUT(uint16_t, record, 50, work->target);
	else
		memcpy(record + 4, (uint8_t[]){ work->direction, work->source, work->target }, 3);
}

static void on_work(const struct work *work, const struct stream *stream, int64_t start_ns,
		    uint32_t correlation)
{
	if (!kinds[work->kind] || is_destroyed)
		return;
	pthread_mutex_lock(&lock);
	if (happens(&imitation.dropped))
		dropped++;
	else
		fill_record(add_record(work->kind, start_ns + work->duration_ns), work, stream,
			    start_ns, correlation);
	pthread_mutex_unlock(&lock);
}

static void on_call(uint32_t id, uint32_t site, const void *arguments, const int *result,
		    uint32_t correlation)
{
	__typeof__(*callback) *subscribed = callback;
	_Alignas(8) uint8_t data[72] = { 0 };

	if (!calls[id] || !subscribed || is_destroyed)
		return;
	PUT(uint32_t, data, 0, site);
	PUT(const char *, data, 8, call_names[id]);
	PUT(const void *, data, 16, arguments);
	PUT(const int *, data, 24, site ? result : NULL);
	PUT(uint32_t, data, 64, correlation);
	subscribed(NULL, 1, id, data);
}

static void destroy(void)
{
	is_destroyed = true;
}

/* As a C++ library's static objects do, it ends among the exit handlers. */
__attribute__((constructor)) static void construct(void)
{
	owner = getpid();
	atexit(destroy);
}

static void enter(void)
{
	forbid(is_destroyed, "a call of CUPTI after its end");
	forbid(getpid() != owner, "a call of CUPTI in a forked child");
	forbid(is_in_buffer_callback, "a call of CUPTI from a buffer's callback");
}

int cuptiGetVersion(uint32_t *version)
{
	*version = setting("IMITATION_VERSION") ?: 130001;
	return 0;
}

int cuptiGetTimestamp(uint64_t *time)
{
	*time = own_clock ? own_clock()
			  : (uint64_t)now_by(CLOCK_REALTIME) - imitation.clock_step_ns;
	return 0;
}

int cuptiActivityRegisterTimestampCallback(uint64_t (*clock)(void))
{
	own_clock = clock;
	return 0;
}

int cuptiSubscribe(void **subscriber, void *function, void *user)
{
	__typeof__(*callback) *none = NULL;

	enter();
#ifdef TOO_NEW
	return NOT_INITIALIZED;
#endif
	if (setting("IMITATION_SUBSCRIBE"))
		return setting("IMITATION_SUBSCRIBE");
	if (user || !atomic_compare_exchange_strong(&callback, &none, function))
		return TAKEN;
	imitation.on_call = on_call;
	*subscriber = &lock;
	return 0;
}

int cuptiUnsubscribe(void *subscriber)
{
	enter();
	forbid(subscriber != &lock, "an unknown subscriber");
	for (size_t id = 0; id < 2048; id++)
		calls[id] = false;
	callback = NULL;
	return 0;
}

int cuptiGetCallbackName(uint32_t domain, uint32_t id, const char **name)
{
	*name = domain == 1 && id < 2048 ? call_names[id] : NULL;
	return *name ? 0 : INVALID_PARAMETER;
}

int cuptiEnableCallback(uint32_t is_on, void *subscriber, uint32_t domain, uint32_t id)
{
	enter();
	forbid(subscriber != &lock || domain != 1 || id >= 2048, "an unknown subscriber or call");
	calls[id] = is_on;
	return 0;
}

int cuptiActivityRegisterCallbacks(void *requesting, void *completing)
{
	enter();
	pthread_mutex_lock(&lock);
	request = requesting;
	complete = completing;
	pthread_mutex_unlock(&lock);
	return 0;
}

static void dump_devices(void)
{
	pthread_mutex_lock(&lock);
	for (int id = 0; id < DEVICE_COUNT; id++) {
		uint8_t *record = add_record(DEVICE, 0);

		PUT(uint32_t, record, 112, id);
		cuDeviceGetUuid_v2(record + 120, 100 + DEVICE_COUNT - 1 - id);
		record[144] = true;
	}
	pthread_mutex_unlock(&lock);
}

int cuptiActivityEnable(uint32_t kind)
{
	enter();
	forbid(kind == 3, "the kind that serialises kernels");
	if (!request)
		return INVALID_OPERATION;
	if (kind == MEMSET && setting("IMITATION_ENABLE"))
		return setting("IMITATION_ENABLE");
	imitation.on_work = on_work;
	kinds[kind] = true;
	if (kind == DEVICE && imitation.is_injecting)
		dump_devices();
	return 0;
}

int cuptiActivityEnableAndDump(uint32_t kind)
{
	int error = cuptiActivityEnable(kind);

	if (!error && kind == DEVICE && !imitation.is_injecting)
		dump_devices();
	return error;
}

int cuptiActivityDisable(uint32_t kind)
{
	enter();
	kinds[kind] = false;
	return 0;
}

int cuptiActivityGetNextRecord(uint8_t *buffer, size_t used, uint8_t **record)
{
	uint8_t *next = *record ? *record + record_size(*(uint32_t *)*record) : buffer;

	if (next >= buffer + used)
		return END;
	*record = next;
	return 0;
}

int cuptiActivityGetNumDroppedRecords(void *context, uint32_t stream, size_t *count)
{
	enter();
	pthread_mutex_lock(&lock);
	*count = dropped;
	dropped = 0;
	pthread_mutex_unlock(&lock);
	return context || stream ? INVALID_PARAMETER : 0;
}

/* What has not finished gets no times. */
static void hand_back(struct buffer *buffer, int64_t now_ns)
{
	int64_t offset_ns = INT64_MAX;

	/* The least of some tries, since the thread may be preempted. */
	for (int i = 0; i < 5; i++) {
		uint64_t time;
		int64_t before_ns = now_by(CLOCK_MONOTONIC);

		cuptiGetTimestamp(&time);
		if ((int64_t)time - before_ns < offset_ns)
			offset_ns = time - before_ns;
	}
	for (uint8_t *record = NULL;
	     !cuptiActivityGetNextRecord(buffer->bytes, buffer->used, &record);) {
		int64_t *times = (int64_t *)(record + 16);
		bool is_timed = times[1] && times[1] <= now_ns;

		for (int i = 0; i < 2; i++)
			times[i] = is_timed ? times[i] + offset_ns : 0;
	}
	is_in_buffer_callback = true;
	complete(NULL, 0, buffer->bytes, buffer->size, buffer->used);
	is_in_buffer_callback = false;
	free(buffer);
}

int cuptiActivityFlushAll(uint32_t is_forced)
{
	enter();
	while (setting("IMITATION_HANG"))
		pause();
	pthread_mutex_lock(&lock);
	int64_t now_ns = now_by(CLOCK_MONOTONIC);

	for (struct buffer **place = &newest, *buffer; (buffer = *place);) {
		if (is_forced || buffer->finished_ns <= now_ns) {
			*place = buffer->older;
			hand_back(buffer, now_ns);
		} else {
			place = &buffer->older;
		}
	}
	pthread_mutex_unlock(&lock);
	usleep(setting("IMITATION_FLUSH_MS") * 1000);
	return request ? 0 : INVALID_OPERATION;
}

/* How much is subscribed or enabled. */
int imitation_cupti_in_use(void)
{
	int count = callback != NULL;

	for (size_t kind = 0; kind < 64; kind++)
		count += kinds[kind];
	return count;
}
