#include "symbol/object_notes.h"

#include "analysis/table/top.h"

int64_t *object_notes_self(const struct profile *profile)
{
	size_t index = 0;

	while (index + 1 < profile->sample_types.count && !measure_is_used(profile, index))
		index++;
	return top_self_by_location(profile, index);
}

void object_notes_add(object_notes *notes, const char *path, const char *problem, int64_t samples)
{
	vec_push(notes,
		 (struct object_note){ xstrdup(path), problem ? xstrdup(problem) : NULL, samples });
}

void object_notes_deinit(object_notes *notes)
{
	vec_for_each(note, notes) {
		free(note->path);
		free(note->problem);
	}
	vec_free(notes);
}
