/* perf's and simpleperf's recordings. An ELF file that follows one is every file that it maps. */
#include "fuzz.h"

#include <elf.h>

void fuzz_one(struct bytes input)
{
	fuzz_sought_file = fuzz_cut(&input, ELFMAG);
	fuzz_profile(input, (const char *[]){ "perf-data", NULL });
}
