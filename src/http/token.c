#include "http/token.h"

#include <sys/random.h>

#include "base/text.h"

char *http_token_new(void)
{
	uint8_t bytes[16];

	if (getentropy(bytes, sizeof(bytes)) < 0)
		abort();
	return text_from_bytes_hex(bytes, sizeof(bytes));
}

bool http_token_matches(const char *token, const char *given)
{
	size_t length = strlen(token);
	volatile unsigned char difference = 0;

	if (!given || strlen(given) != length)
		return false;
	for (size_t i = 0; i < length; i++)
		difference |= token[i] ^ given[i];
	return !difference;
}
