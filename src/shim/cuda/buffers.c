/*
 * All of the pool is mapped beforehand, since CUPTI before 12.9 can crash if it is refused a
 * buffer. It holds over a million records, and only the part in use takes memory.
 */
#include "shim/cuda/cuda.h"

#define BUFFER_SIZE ((size_t)256 << 10)
#define BUFFER_COUNT 1024

enum buffer_state {
	FREE,
	LENT,
	BACK,
	CHOSEN,
};

_Atomic uint32_t buffer_calls, silent_launches;
_Atomic bool is_silent;

static uint8_t *pool;
static struct buffer {
	_Atomic enum buffer_state state;
	size_t used;
} buffers[BUFFER_COUNT];

bool buffers_init(void)
{
	pool = pool ?: map_zeroes(BUFFER_COUNT * BUFFER_SIZE);
	return pool;
}

static bool change_state(size_t index, enum buffer_state from, enum buffer_state to)
{
	return buffers[index].state == from &&
	       atomic_compare_exchange_strong(&buffers[index].state, &from, to);
}

static void end_silence(void)
{
	buffer_calls++;
	is_silent = false;
	silent_launches = 0;
}

void buffers_lend(uint8_t **buffer, size_t *size, size_t *max_records)
{
	size_t index = 0;

	end_silence();
	while (index < BUFFER_COUNT && !change_state(index, FREE, LENT))
		index++;
	*buffer = index < BUFFER_COUNT ? pool + index * BUFFER_SIZE : NULL;
	*size = *buffer ? BUFFER_SIZE : 0;
	*max_records = 0;
}

void buffers_take_back(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t used)
{
	size_t index = ((uintptr_t)buffer - (uintptr_t)pool) / BUFFER_SIZE;

	(void)context, (void)stream, (void)size;
	end_silence();
	if (index >= BUFFER_COUNT) /* an earlier profiler has lent it */
		return;
	buffers[index].used = used;
	buffers[index].state = tracing == TRACING_OFF ? FREE : BACK;
}

bool buffers_are_lent(void)
{
	for (size_t i = 0; i < BUFFER_COUNT; i++) {
		if (buffers[i].state == LENT)
			return true;
	}
	return false;
}

void buffers_choose(void)
{
	for (size_t i = 0; i < BUFFER_COUNT; i++)
		change_state(i, BACK, CHOSEN);
}

void buffers_read(void (*read)(const void *record))
{
	for (size_t i = 0; i < BUFFER_COUNT; i++) {
		void *record = NULL;

		if (buffers[i].state != CHOSEN)
			continue;
		while (buffers[i].used && !cupti.ActivityGetNextRecord(pool + i * BUFFER_SIZE,
								       buffers[i].used, &record))
			read(record);
		buffers[i].state = FREE;
	}
}

void buffers_release(void)
{
	for (size_t i = 0; pool && i < BUFFER_COUNT; i++) {
		if (buffers[i].used &&
		    (change_state(i, BACK, CHOSEN) || change_state(i, FREE, CHOSEN))) {
			madvise(pool + i * BUFFER_SIZE, BUFFER_SIZE, MADV_DONTNEED);
			buffers[i].used = 0;
			buffers[i].state = FREE;
		}
	}
}
