#include "symbol/mangled.h"

#include "base/text.h"
#include "profile/libtype.h"
#include "symbol/worker/process.h"
#include "symbol/worker/protocol.h"

#define TIMEOUT_MS 5000

void symbolize_mangled(struct profile *profile, const char *mapping)
{
	AUTO_VEC vec_u32 locations = { 0 };
	AUTO_FREE char *names = NULL;
	size_t size = 0, answers_size = 0, at = 0;
	FILE *to = xopen_memstream(&names, &size);

	for (uint32_t id = 1; id <= profile->locations.count; id++) {
		const char *name = location_leaf_name(profile, profile_location(profile, id));

		if (!text_starts_with(name, "_Z") ||
		    strcmp(location_mapping_name(profile, profile_location(profile, id)),
			   mapping) != 0)
			continue;
		fwrite(name, 1, strlen(name) + 1, to);
		vec_push(&locations, id);
	}
	fclose(to);
	if (!size)
		return;
	struct object none = { .fd = -1, .debug_fd = -1, .supplement_fd = -1, .package_fd = -1 };
	AUTO_FREE char *answers = worker_process_ask(&none, REQUEST_DEMANGLE,
						     (struct bytes){ (uint8_t *)names, size },
						     TIMEOUT_MS, &answers_size);

	vec_for_each(id, &locations) {
		/* A worker that could not be confined gives a problem, which starts with all ones.
		 */
		if (!answers || at >= answers_size || answers[at] == (char)0xff ||
		    !memchr(answers + at, '\0', answers_size - at))
			return;
		profile_set_name(profile, *id, answers + at,
				 location_leaf_name(profile, profile_location(profile, *id)));
		at += strlen(answers + at) + 1;
	}
}
