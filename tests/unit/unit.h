/* cmocka, with what it needs before it. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/cursor.h"
#include "base/memory.h"

#define TEST(name) static void name(__attribute__((unused)) void **state)

#define BYTES(...)                                                                                 \
	((struct bytes){ (const uint8_t[]){ __VA_ARGS__ }, sizeof((uint8_t[]){ __VA_ARGS__ }) })

/* Takes over `made`. */
#define assert_made(made, expected)                                                                \
	({                                                                                         \
		AUTO_FREE char *made_text = (made);                                                \
		assert_string_equal(made_text, expected);                                          \
	})

/* The same numbers in every run. */
static inline uint64_t next_random(uint64_t *seed)
{
	*seed = *seed * 6364136223846793005u + 1442695040888963407u;
	return *seed >> 24;
}
