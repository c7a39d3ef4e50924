/* Reads the names that a JVM's Thread objects have. */
#pragma once

#include "base/intmap.h"
#include "runtime/hotspot/layout.h"

/* How the Java heap holds them. All zeros until that is known. */
struct hotspot_heap {
	uint32_t name, value, coder; /* offsets in a Thread and in a String */
	uint32_t length, elements;   /* and in an array */
	bool is_compressed, is_coloured;
	uint64_t base, shift;
};

/* Fills `names` by the threads' ids, with texts that it then owns. */
void hotspot_read_thread_names(struct hotspot_walk *walk, const struct hotspot_layout *layout,
			       struct hotspot_heap *heap, struct intmap *names);
