#include "base/hash.h"

#include <string.h>

uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t size)
{
	const char *at = bytes;
	uint64_t hash = hash_u64(seed ^ size), word;

	for (; size >= sizeof(word); size -= sizeof(word), at += sizeof(word)) {
		memcpy(&word, at, sizeof(word));
		hash = hash_u64(hash ^ word);
	}
	word = 0;
	if (size)
		memcpy(&word, at, size);
	return hash_u64(hash ^ word);
}

uint64_t hash_text(const char *text)
{
	return hash_bytes(0, text, strlen(text));
}
