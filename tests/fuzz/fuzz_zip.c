/* Zips that processes map libraries from. */
#include "fuzz.h"

#include "base/file.h"
#include "object/zip.h"

#define PLACES_TRIED 8

void fuzz_one(struct bytes input)
{
	SCOPED(fuzz_file_close) struct fuzz_file file = fuzz_file_of(input);

	for (size_t i = 0; i < PLACES_TRIED; i++) {
		SCOPED(zip_member_deinit) struct zip_member member = { 0 };
		uint64_t offset = input.size * i / PLACES_TRIED;

		if (!zip_library_at(file.fd, offset, &member))
			continue;
		AUTO_CLOSE int copy_fd = zip_copy_member(file.fd, &member);

		require(member.offset <= offset && offset < member.offset + member.size);
		require(member.offset + member.size <= input.size && copy_fd >= 0);
		fuzz_touch(member.name);
	}
}
