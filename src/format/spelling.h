/*
 * Stacks and label sets as texts, for the formats that hold slices and no samples. A line is a
 * frame, outermost first, or a label, and tabs separate its fields. Fields may be missing at the
 * end.
 */
#pragma once

#include "format/import.h"
#include "profile/frames.h"

/* NAME, FILE, LINE, OBJECT and the function's first line. The caller frees it. */
char *spell_stack(struct frame_table *frames, uint32_t stack);

/* Returns the stack that has these frames on top of `caller_stack`. */
uint32_t spelled_stack(struct import *import, uint32_t caller_stack, const char *text);

/* KEY and TEXT, or KEY, nothing, NUMBER and UNIT. The caller frees it. */
char *spell_labels(const struct profile *profile, uint32_t labels);
uint32_t spelled_labels(struct profile *profile, const char *text);

/* A frame at this line of a function whose first line is `place.line`. */
uint32_t spelled_frame(struct import *import, const char *object, struct source_place place,
		       int64_t line);
