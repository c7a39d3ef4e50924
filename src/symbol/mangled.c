#include "symbol/mangled.h"

#include "base/text.h"
#include "profile/gpu_names.h"
#include "profile/libtype.h"
#include "symbol/worker/process.h"
#include "symbol/worker/protocol.h"

#define TIMEOUT_MS 5000

/* Rust's start with _R, and macOS adds an underscore. Returns NULL for any other name. */
static const char *mangled_name(const struct profile *profile, uint32_t id)
{
	const struct function *function = profile_function(profile, id);
	const char *name = profile_text(profile, function->name);

	name += text_starts_with(name, "__Z");
	if (function->system_name && function->system_name != function->name)
		return NULL;
	return text_starts_with(name, "_Z") || text_starts_with(name, "_RN") ||
			       text_starts_with(name, "_RI")
		       ? name
		       : NULL;
}

static bool is_wanted(const struct profile *profile, const struct location *location,
		      const char *mapping)
{
	return (strcmp(location_mapping_name(profile, location), mapping ?: GPU_MAPPING) == 0) ==
	       (mapping != NULL);
}

/* Replaces each id with that of the demangled function, for as far as the worker gets. */
static void demangle_functions(struct profile *profile, vec_u32 *functions)
{
	struct object none = { .fd = -1, .debug_fd = -1, .supplement_fd = -1, .package_fd = -1 };
	AUTO_FREE char *names = NULL;
	size_t size = 0, answers_size = 0, at = 0;
	FILE *to = xopen_memstream(&names, &size);

	vec_for_each(id, functions)
		fprintf(to, "%s%c", mangled_name(profile, *id), '\0');
	fclose(to);
	AUTO_FREE char *answers = worker_process_ask(&none, REQUEST_DEMANGLE,
						     (struct bytes){ (uint8_t *)names, size },
						     TIMEOUT_MS, &answers_size);

	vec_for_each(id, functions) {
		/* A worker that could not be confined gives a problem, which starts with 0xff. */
		if (!answers || at >= answers_size || answers[at] == (char)0xff ||
		    !memchr(answers + at, '\0', answers_size - at))
			return;
		struct function function = *profile_function(profile, *id);

		function.system_name = function.name;
		function.name = profile_string(profile, answers + at);
		if (!text_starts_with(mangled_name(profile, *id), answers + at))
			*id = profile_intern_function(profile, function);
		at += strlen(answers + at) + 1;
	}
}

void symbolize_mangled(struct profile *profile, const char *mapping)
{
	SCOPED(intmap_deinit) struct intmap numbers = { 0 };
	AUTO_VEC vec_u32 functions = { 0 }, lines = { 0 };

	vec_for_each(location, &profile->locations) {
		for (uint32_t i = 0; i < location->line_count; i++) {
			uint32_t id = profile_line(profile, location, i)->function;

			if (!mangled_name(profile, id) || !is_wanted(profile, location, mapping))
				continue;
			vec_push(&lines, location->first_line + i);
			if (intmap_number(&numbers, id) > functions.count)
				vec_push(&functions, id);
		}
	}
	if (functions.count)
		demangle_functions(profile, &functions);
	vec_for_each(index, &lines) {
		struct line *line = &profile->lines.items[*index];
		uint64_t number = intmap_get(&numbers, line->function);

		if (number)
			line->function = *vec_slot(&functions, number - 1);
	}
}
