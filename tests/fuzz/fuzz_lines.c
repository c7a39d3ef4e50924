/* Profiles that are lines of text. */
#include "fuzz.h"

void fuzz_one(struct bytes input)
{
	fuzz_profile(input, (const char *[]){ "perf-script", "folded", NULL });
}
