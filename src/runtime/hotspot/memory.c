#include "runtime/hotspot/memory.h"

#include <sys/param.h>

#include "base/vec.h"

#define MAX_COPY_SIZE (4 << 20)
#define MAX_C_STRING 128
#define LAST_LOW_BYTE 191 /* of an UNSIGNED5 number: any higher one is not its last */

uint64_t hotspot_number(struct hotspot_walk *walk, uint64_t address, size_t size)
{
	uint64_t value = 0;

	walker_read(&walk->base, &value, size, address);
	return value;
}

struct bytes hotspot_copy(struct hotspot_walk *walk, uint64_t address, uint64_t size)
{
	AUTO_FREE uint8_t *copy = size <= MAX_COPY_SIZE ? xmalloc(size + 1) : NULL;

	if (!copy || walker_read(&walk->base, copy, size, address))
		return (struct bytes){ 0 };
	return (struct bytes){ TAKE(copy), size };
}

char *hotspot_c_string(struct hotspot_walk *walk, uint64_t address)
{
	char text[MAX_C_STRING + 1] = "";
	size_t size = MIN(MAX_C_STRING, STACK_PAGE_SIZE - address % STACK_PAGE_SIZE);

	if (walker_read(&walk->base, text, size, address))
		return NULL;
	if (!memchr(text, 0, size))
		walker_read(&walk->base, text + size, MAX_C_STRING - size, address + size);
	return xstrdup(text);
}

char *hotspot_decode(struct bytes units, size_t width)
{
	struct cursor c = cursor_at(units, 0);
	char *text = xmalloc(3 * units.size + 1), *end = text;

	while (cursor_left(&c) >= width) {
		uint32_t code = cursor_uint(&c, width), next = bytes_uint_at(units, c.at, 2);

		if (code >> 10 == 0xd800 >> 10 && next >> 10 == 0xdc00 >> 10)
			code = 0x10000 + ((code & 0x3ff) << 10 | (cursor_uint(&c, 2) & 0x3ff));
		else if (!code || code >> 11 == 0xd800 >> 11)
			code = 0xfffd;
		int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

		*end++ = (char)((more ? 0xff80 >> more : 0) | code >> 6 * more);
		while (more--)
			*end++ = (char)(0x80 | (code >> 6 * more & 0x3f));
	}
	*end = 0;
	return text;
}

/* A Symbol has modified UTF-8, which encodes each unit of UTF-16 by itself. */
char *hotspot_symbol(struct hotspot_walk *walk, uint64_t address)
{
	const struct hotspot_offsets *offsets = hotspot_offsets_of(walk);
	size_t size = hotspot_number(walk, address + offsets->symbol_length, 2), count = 0;
	uint8_t bytes[WALKER_MAX_TEXT_SIZE];
	uint16_t units[WALKER_MAX_TEXT_SIZE];

	size = MIN(size, sizeof(bytes));
	if (!size || walker_read(&walk->base, bytes, size, address + offsets->symbol_body))
		return NULL;
	for (size_t i = 0; i < size; i++) {
		if (bytes[i] >> 6 == 2 && count)
			units[count - 1] = units[count - 1] << 6 | (bytes[i] & 0x3f);
		else
			units[count++] = bytes[i] & (bytes[i] < 0x80 ? 0x7f : 0x1f);
	}
	return hotspot_decode((struct bytes){ (const uint8_t *)units, 2 * count }, 2);
}

uint32_t hotspot_unsigned(struct cursor *c, unsigned excess)
{
	uint32_t sum = 0;

	for (unsigned i = 0; i < 5; i++) {
		uint32_t byte = cursor_u8(c);

		sum += (byte - excess) << 6 * i;
		if (byte <= LAST_LOW_BYTE)
			break;
	}
	return sum;
}
