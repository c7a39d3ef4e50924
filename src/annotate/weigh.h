/* Adds up a function's samples by the places in it: its lines, or its instructions. */
#pragma once

#include "annotate/annotation.h"

typedef VEC(struct annotated_weight) weight_list;

/*
 * Numbers the place of one of the function's frames, from 1, or gives 0 to leave it out. `line` is
 * NULL for a location that has none.
 */
typedef uint32_t place_finder(void *context, uint32_t location, const struct line *line);

/* Fills an empty list, by those numbers, and sets the annotation's own sums. */
int annotation_weigh(struct annotation *annotation, place_finder *find, void *context,
		     weight_list *weights, struct error *err);

/* Whether a frame with this name and file is of the annotation's function. */
bool annotation_is_of(const struct annotation *annotation, const char *name, const char *file);

/* The index of a file, which is added if it is new. */
uint32_t annotation_file(struct annotation *annotation, const char *name, uint32_t mapping);

/* A copy that lasts as long as the annotation. */
const char *annotation_keep(struct annotation *annotation, const char *text);
