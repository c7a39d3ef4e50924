/* Profiles in JSON. */
#include "fuzz.h"

void fuzz_one(struct bytes input)
{
	fuzz_profile(input, (const char *[]){ "trace", "cpuprofile", "speedscope", NULL });
}
