#include "runtime/python/threads.h"

#include <sys/param.h>

#include "base/text.h"
#include "runtime/python/objects.h"

#define MAX_ITEMS 200000 /* that one reading looks at */
#define MAX_INTERPRETERS 64
#define MAX_MODULES_OFFSET 32768

/* The first of the interpreters is the last in their list. Before 3.13 the link comes first. */
static uint64_t main_interpreter(struct python_heap *heap)
{
	const struct python_offsets *offsets = &heap->process->offsets;
	uint64_t next = walker_peek(heap->state,
				    heap->process->runtime + offsets->runtime_interpreters),
		 last = 0;

	for (int i = 0; next && i < MAX_INTERPRETERS; i++) {
		last = next;
		next = walker_peek(heap->state, last + offsets->interpreter_next);
	}
	return last;
}

static bool is_modules(struct python_heap *heap, uint64_t dict)
{
	struct python_items items = python_dict_items(heap, dict);

	items.left = MIN(items.left, 2);
	return python_find_item(heap, items, "sys") && python_find_item(heap, items, "builtins");
}

/* Where sys.modules is kept varies even within a version, but no other dict starts as it does. */
static uint64_t find_threading(struct python_heap *heap)
{
	static uint32_t last_offset; /* the next process likely has it there too */
	uint64_t interpreter = main_interpreter(heap);

	for (uint32_t past = 0; interpreter && past < MAX_MODULES_OFFSET; past += 8) {
		uint32_t at = (last_offset + past) % MAX_MODULES_OFFSET;
		uint64_t dict = walker_peek(heap->state, interpreter + at);

		if (is_modules(heap, dict)) {
			last_offset = at;
			return python_find_item(heap, python_dict_items(heap, dict), "threading");
		}
	}
	return 0;
}

static void read_thread(struct python_heap *heap, const struct name_reading *reading,
			uint64_t thread, bool is_main)
{
	struct python_items attributes = python_attributes(heap, thread);
	uint32_t id = python_small_int(heap, python_find_item(heap, attributes, "_native_id"));
	AUTO_FREE char *name = python_str(heap, python_find_item(heap, attributes, "_name"));

	/* After a fork, older versions leave the main thread with its id in the parent. */
	if (is_main && id < reading->own_pid)
		id = reading->own_pid;
	/* A thread that Python has not started has a better name in the kernel. */
	if (id && name && *name && !text_starts_with(name, "Dummy-") &&
	    !intmap_get(reading->names, id))
		intmap_put_pointer(reading->names, id, TAKE(name));
}

void python_read_thread_names(struct walker_state *state, const struct name_reading *reading)
{
	struct python_heap heap = { state, WALKER_FACTS(state, struct python_process), MAX_ITEMS };
	uint64_t *threading = reading->note;

	*threading = *threading ?: find_threading(&heap);
	struct python_items globals = python_attributes(&heap, *threading);
	struct python_items active =
		python_dict_items(&heap, python_find_item(&heap, globals, "_active"));
	uint64_t main_thread = python_find_item(&heap, globals, "_main_thread");

	for (uint64_t key, thread; python_next_item(&heap, &active, &key, &thread);)
		read_thread(&heap, reading, thread, thread == main_thread);
}
