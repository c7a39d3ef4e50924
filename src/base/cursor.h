/* Bounded little-endian reads. After an overrun, reads yield zero and `failed` sticks. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct bytes {
	const uint8_t *data;
	size_t size;
};

static inline bool bytes_start_with(struct bytes bytes, const char *prefix)
{
	return bytes.size >= strlen(prefix) && !memcmp(bytes.data, prefix, strlen(prefix));
}

struct cursor {
	struct bytes bytes;
	size_t at;
	bool failed;
};

static inline struct cursor cursor_at(struct bytes bytes, uint64_t offset)
{
	bool outside = offset > bytes.size;

	return (struct cursor){ bytes, outside ? bytes.size : offset, outside };
}

static inline size_t cursor_left(const struct cursor *c)
{
	return c->bytes.size - c->at;
}

static inline void cursor_fail(struct cursor *c)
{
	c->at = c->bytes.size;
	c->failed = true;
}

static inline struct bytes cursor_take(struct cursor *c, uint64_t size)
{
	if (size > cursor_left(c))
		cursor_fail(c);
	if (c->failed || !size)
		return (struct bytes){ 0 };
	c->at += size;
	return (struct bytes){ c->bytes.data + c->at - size, size };
}

static inline struct bytes cursor_take_rest(struct cursor *c)
{
	return cursor_take(c, cursor_left(c));
}

/* `size` is at most 8. */
static inline uint64_t cursor_uint(struct cursor *c, size_t size)
{
	struct bytes taken = cursor_take(c, size);
	uint64_t value = 0;

	if (taken.data)
		memcpy(&value, taken.data, size);
	return value;
}

/* `size` is 1 to 8. */
static inline int64_t cursor_int(struct cursor *c, size_t size)
{
	unsigned unused = (64 - 8 * size) % 64;

	return (int64_t)(cursor_uint(c, size) << unused) >> unused;
}

static inline uint8_t cursor_u8(struct cursor *c)
{
	return cursor_uint(c, 1);
}

static inline uint32_t cursor_u32(struct cursor *c)
{
	return cursor_uint(c, 4);
}

static inline uint64_t cursor_u64(struct cursor *c)
{
	return cursor_uint(c, 8);
}

/* One number at an offset; 0 if that is outside. `size` is at most 8. */
static inline uint64_t bytes_uint_at(struct bytes bytes, uint64_t offset, size_t size)
{
	struct cursor c = cursor_at(bytes, offset);

	return cursor_uint(&c, size);
}

uint64_t cursor_uleb(struct cursor *c);
int64_t cursor_sleb(struct cursor *c);

/* A NUL-terminated string in place; "" on failure. */
const char *cursor_text(struct cursor *c);
