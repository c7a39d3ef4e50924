#include "record/kernel_programs.h"

/* Each event may move all of them. Further ones stay unknown. */
#define MAX_LOADED 65536

void kernel_programs_deinit(struct kernel_programs *programs)
{
	vec_free(&programs->loaded);
	pool_deinit(&programs->names);
}

/*
 * What a new program covers has gone, even if the record of that was lost. But perf tells of those
 * that were there before it without a time, and gives each trampoline among them a whole page.
 */
void kernel_programs_note(struct kernel_programs *programs, const struct event *event)
{
	const struct kernel_code_event *code = &event->kernel_code;
	uint32_t name = pool_intern_text(&programs->names, code->name);
	struct kernel_program program = { code->start, code->start + code->size,
					  pool_text(&programs->names, name) };
	__auto_type loaded = &programs->loaded;

	if (program.start >= program.end)
		return;
	size_t first = vec_rank(loaded, end, program.start);
	size_t next = vec_rank(loaded, start, program.start);

	if (first < next && loaded->items[first].start < program.start)
		loaded->items[first++].end = program.start;
	if (!event->time_ns && next < loaded->count && loaded->items[next].start < program.end)
		program.end = loaded->items[next].start;
	size_t last = vec_rank(loaded, start, program.end - 1), later = loaded->count - last;
	bool is_added = !code->is_removed && first + later < MAX_LOADED;

	vec_reserve(loaded, loaded->count + 1);
	memmove(loaded->items + first + is_added, loaded->items + last, later * sizeof(program));
	loaded->count = first + is_added + later;
	if (is_added)
		loaded->items[first] = program;
}

const struct kernel_program *kernel_programs_at(const struct kernel_programs *programs,
						uint64_t address)
{
	size_t rank = vec_rank(&programs->loaded, start, address);
	const struct kernel_program *program = rank ? &programs->loaded.items[rank - 1] : NULL;

	return program && address < program->end ? program : NULL;
}
