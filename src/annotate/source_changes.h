/* Whether a source file is still the one that ran. A profile has no checksum of it. */
#pragma once

#include "annotate/annotation.h"

/*
 * `lines` are those of one file, which has been read. Where it may have changed, this gives it a
 * note. Where it must have, its text is dropped too.
 */
void source_check_changes(struct annotation *annotation, const struct annotated_line *lines,
			  size_t count);
