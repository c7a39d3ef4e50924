/* Profiles that are protocol buffers, in binary or as text. */
#include "fuzz.h"

void fuzz_one(struct bytes input)
{
	fuzz_profile(input,
		     (const char *[]){ "pprof", "nflxprofile", "textproto", "xplane", NULL });
}
