/* Which methods and lines an address in an nmethod stands for. */
#pragma once

#include "runtime/hotspot/methods.h"

/* `method` is an id of the hotspot_methods, or 0 for an unknown one. */
struct hotspot_frame {
	uint32_t method, line;
};

typedef VEC(struct hotspot_frame) hotspot_frames;

/* Copies of nmethods' tables, by hotspot_key(). All zeros is an empty one. */
struct hotspot_compiled {
	struct intmap by_key;
};

void hotspot_compiled_deinit(struct hotspot_compiled *compiled);

/* Appends those of a note of an nmethod, the innermost first. */
void hotspot_compiled_frames(struct hotspot_compiled *compiled, struct hotspot_methods *methods,
			     struct hotspot_walk *walk, const struct hotspot_layout *layout,
			     struct walked_frame note, hotspot_frames *frames);
