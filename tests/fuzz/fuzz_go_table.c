/* The table of a Go program, for unwinding and for names. */
#include "fuzz.h"

#include "symbol/go_names.h"

#define MAX_FUNCTIONS 16

void fuzz_one(struct bytes input)
{
	AUTO(object_free) struct object *object = fuzz_object(input);
	struct source_frame frames[MAX_INLINE_DEPTH];
	struct go_function function;
	struct go_names names;

	if (!object)
		return;
	go_names_init(&names, object);
	for (uint32_t i = 0; i < MAX_FUNCTIONS; i++) {
		if (!go_function_get(&names.table, i, &function))
			continue;
		for (uint64_t at = 0; at < 16; at += 3) {
			for (size_t n = go_names_at(&names, function.start + at, frames); n--;) {
				fuzz_touch(frames[n].name);
				fuzz_touch(frames[n].file);
			}
		}
	}
	if (names.table.function_count)
		fuzz_unwinding(object);
	go_table_deinit(&names.table);
}
