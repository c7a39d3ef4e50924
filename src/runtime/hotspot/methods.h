/* The names and lines of a JVM's methods, and the names of its stubs. */
#pragma once

#include "base/intmap.h"
#include "runtime/hotspot/layout.h"

struct hotspot_method {
	char *name, *file;  /* a stub has no file */
	struct bytes lines; /* as the VM encodes them */
	uint32_t first_line, last_line;
};

/* Methods have ids from 1. All zeros is an empty one. */
struct hotspot_methods {
	VEC(struct hotspot_method) all;
	struct intmap ids;	   /* by hotspot_key() */
	struct intmap stubs;	   /* the same, by a hash of their names */
	struct intmap last_checks; /* by address, of methods and of nmethods */
	struct intmap reused_ns;   /* by address: when we saw that it holds something else */
	size_t bytes;
};

void hotspot_methods_deinit(struct hotspot_methods *methods);

static inline uint64_t hotspot_key(uint64_t address, uint32_t check)
{
	return walker_mix(walker_mix(0, address), check);
}

void hotspot_note_contents(struct hotspot_methods *methods, uint64_t address, uint32_t check);

/* These give an id; or 0 if it is gone. The first is for the Method that is there now. */
uint32_t hotspot_method_at(struct hotspot_methods *methods, struct hotspot_walk *walk,
			   const struct hotspot_layout *layout, uint64_t address);
uint32_t hotspot_method_checked(struct hotspot_methods *methods, struct hotspot_walk *walk,
				const struct hotspot_layout *layout, uint64_t address,
				uint32_t check);

/* For a note of a HOTSPOT_STUB. `list` is the hotspot_symbols' `stub_list`. */
uint32_t hotspot_stub_of(struct hotspot_methods *methods, struct hotspot_walk *walk,
			 const struct hotspot_layout *layout, uint64_t list,
			 struct walked_frame note);
uint32_t hotspot_stub_named(struct hotspot_methods *methods, const char *name);

/* With a `bytecode` of -1, it is 0 unless the method has only one line. */
uint32_t hotspot_line(const struct hotspot_method *method, const struct hotspot_layout *layout,
		      int32_t bytecode);

/* Rewrites a class's internal name as Java shows it, less what differs from run to run. */
void hotspot_tidy_class_name(char *name);
