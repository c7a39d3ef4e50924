#include "symbol/mangled.h"

#include <poll.h>

#include "base/file.h"
#include "base/text.h"
#include "os/fd_message.h"
#include "profile/libtype.h"
#include "symbol/worker/process.h"
#include "symbol/worker/protocol.h"

#define TIMEOUT_MS 5000

/* Returns the answers, which may be fewer than the names. */
static char *ask_worker(const char *names, size_t size, size_t *answers_size)
{
	AUTO_CLOSE int names_fd = file_from_memory(names, size);
	AUTO_CLOSE int answers_fd = file_from_memory("", 0);
	struct object none = { .fd = -1, .debug_fd = -1, .supplement_fd = -1, .package_fd = -1 };
	struct worker_process worker;

	if (names_fd < 0 || answers_fd < 0 || worker_process_start(&none, &worker) < 0)
		return NULL;
	fd_message_send(worker.broker_fd, REQUEST_DEMANGLE, names_fd);
	fd_message_send(worker.broker_fd, 0, answers_fd);
	poll(&(struct pollfd){ worker.broker_fd, POLLIN, 0 }, 1, TIMEOUT_MS);
	worker_process_end(&worker);
	return file_read_from_start(answers_fd, MAX_ANSWER_BYTES, answers_size);
}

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
	AUTO_FREE char *answers = size ? ask_worker(names, size, &answers_size) : NULL;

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
