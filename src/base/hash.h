/* Non-cryptographic hashes. Stored profiles depend on their values, which must never change. */
#pragma once

#include <stddef.h>
#include <stdint.h>

static inline uint64_t hash_u64(uint64_t value)
{
	value = (value ^ value >> 32) * 0x9e3779b97f4a7c15u;
	value = (value ^ value >> 29) * 0xbf58476d1ce4e5b9u;
	return value ^ value >> 32;
}

uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t size);
uint64_t hash_text(const char *text);
