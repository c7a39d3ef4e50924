#include "record/object_notes.h"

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
