#include "format/import.h"

#include <errno.h>
#include <stdarg.h>

#include "base/clock.h"
#include "profile/libtype.h"

#define MAX_VALUES 500000000
#define MAX_COMMENTS 10000000

void import_deinit(struct import *import)
{
	input_free(import->input);
	profile_free(import->profile);
	text_list_deinit(&import->notes);
	location_index_deinit(&import->locations);
	intmap_deinit(&import->mappings);
	pool_deinit(&import->tasks);
	vec_free(&import->label_sets);
}

void import_note(struct import *import, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vec_push(&import->notes, xvasprintf(format, arguments));
	va_end(arguments);
}

int import_check_size(const struct import *import, struct error *err)
{
	const struct profile *profile = import->profile;

	if (profile->sample_types.count > MAX_SAMPLE_TYPES)
		return error_set(err, -EFBIG, "it is over the limit of %d sample types",
				 MAX_SAMPLE_TYPES);
	if (profile->samples.count > MAX_SAMPLES || profile->stacks.count > MAX_SAMPLES ||
	    profile->slices.list.count > MAX_SAMPLES)
		return error_set(err, -EFBIG,
				 "it is over the limit of %d samples, stacks or slices",
				 MAX_SAMPLES);
	if (profile->values.count > MAX_VALUES)
		return error_set(err, -EFBIG, "its samples are over the limit of %d values",
				 MAX_VALUES);
	if (profile->comments.count > MAX_COMMENTS)
		return error_set(err, -EFBIG, "it is over the limit of %d comments", MAX_COMMENTS);
	return 0;
}

size_t import_type(struct import *import, const char *type, const char *unit)
{
	int index = profile_find_type(import->profile, type);

	return index < 0 ? profile_add_sample_type(import->profile, type, unit) : (size_t)index;
}

uint32_t import_mapping(struct import *import, const char *name)
{
	uint32_t file = profile_string(import->profile, name);
	uint32_t id = intmap_get(&import->mappings, file);

	if (id || !file)
		return id;
	id = profile_add_mapping(import->profile,
				 (struct mapping){ .file = file, .has_functions = true });
	intmap_put(&import->mappings, file, id);
	return id;
}

uint32_t import_libtype(struct import *import, const char *libtype)
{
	AUTO_FREE char *name = libtype_mapping_name(libtype);

	return import_mapping(import, name);
}

uint32_t import_task(struct import *import, const struct task *task)
{
	int64_t key[] = { task->pid,	task->tid,    task->cpu,  task->comm,
			  task->thread, task->device, task->host, task->rank };
	uint32_t id = pool_intern(&import->tasks, key, sizeof(key));
	uint32_t *labels = vec_slot(&import->label_sets, id);

	return *labels = *labels ?: profile_intern_task(import->profile, task);
}

struct line import_line(struct import *import, struct source_place place)
{
	struct function function = { .start_line = place.line };

	function.name = function.system_name = profile_string(import->profile, place.name);
	function.file = profile_string(import->profile, place.file ?: "");
	return (struct line){ profile_intern_function(import->profile, function), place.line,
			      place.column };
}

uint32_t import_location(struct import *import, uint32_t mapping, uint64_t address,
			 const struct line *lines, size_t count)
{
	struct location location = { .address = address, .mapping = mapping };

	location.kind = frame_kind_in(location_mapping_name(import->profile, &location));
	return location_index_intern(&import->locations, import->profile, location, lines, count);
}

uint32_t import_frame(struct import *import, uint32_t mapping, struct source_place place)
{
	struct line line = import_line(import, place);

	return import_location(import, mapping, 0, &line, 1);
}

void import_clamp_to_start(struct import *import)
{
	struct profile *profile = import->profile;

	vec_for_each(sample, &profile->samples)
		if (sample->time_ns && (int64_t)sample->time_ns < profile->time_ns)
			sample->time_ns = profile->time_ns;
}

void import_start_at_second(struct import *import, int64_t end_ns)
{
	struct profile *profile = import->profile;
	uint64_t first = UINT64_MAX;

	vec_for_each(sample, &profile->samples) {
		first = sample->time_ns < first ? sample->time_ns : first;
		end_ns = (int64_t)sample->time_ns > end_ns ? (int64_t)sample->time_ns : end_ns;
	}
	if (!first || first == UINT64_MAX)
		return;
	profile->time_ns = (int64_t)(first - first % NS_PER_S);
	profile->duration_ns = end_ns - profile->time_ns;
}
