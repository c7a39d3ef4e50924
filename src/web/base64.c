#include "web/base64.h"

#include <stdint.h>

#include "base/memory.h"

char *base64_encode(const void *bytes, size_t size)
{
	static const char digits[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
	char *text = xcalloc(size / 3 + 2, 4), *to = text;
	const uint8_t *from = bytes;

	for (size_t at = 0; at < size; at += 3) {
		uint32_t group = 0;

		for (size_t i = 0; i < 3; i++)
			group = group << 8 | (at + i < size ? from[at + i] : 0);
		for (size_t i = 0; i < 4; i++)
			*to++ = at + i <= size ? digits[group >> (18 - 6 * i) & 63] : '=';
	}
	return text;
}
