/*
 * Everything that a page needs to work without a server, as JSON. What takes knowledge (naming
 * frames, the flavors, pprof's tables) is done here, and the page only adds samples up.
 * assets/types.d.ts has the shape.
 */
#pragma once

#include "web/dataset.h"

void snapshot_write_json(const struct datasets *datasets, FILE *to);
