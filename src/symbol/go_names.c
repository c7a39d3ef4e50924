#include "symbol/go_names.h"

#include "object/pointers.h"

/* runtime.moduledata has `gofunc` somewhere here. Where, changes from one release to the next. */
#define MODULE_FIRST_CANDIDATE 288
#define MODULE_LAST_CANDIDATE 400
#define FUNCTIONS_TO_TRY 64

/* runtime.inlinedCall */
struct inlined_call {
	const char *name;
	uint64_t call_site; /* an address that has the caller's line */
	uint32_t start_line;
};

static bool read_call(const struct go_names *names, uint64_t function_data,
		      const struct go_function *function, uint32_t index, struct inlined_call *call)
{
	bool is_new = names->table.has_start_lines;
	uint32_t words[5];
	size_t size = is_new ? 16 : 20;

	if (!function_data ||
	    object_read(names->object,
			function_data + function->inline_tree + (uint64_t)index * size, words,
			size) != size)
		return false;
	uint32_t name = words[is_new ? 1 : 3];

	*call = (struct inlined_call){
		.name = go_name(&names->table, name),
		.call_site = function->start + words[is_new ? 2 : 4],
		.start_line = is_new ? words[3] : 0,
	};
	return name && *call->name && call->call_site < function->end;
}

/* The right base makes sense of the first inlined call of every function that has one. */
static bool is_function_data(const struct go_names *names, uint64_t candidate)
{
	struct go_function function;
	struct inlined_call call;
	size_t tried = 0;

	for (uint32_t i = 0; i < names->table.function_count && tried < FUNCTIONS_TO_TRY; i++) {
		if (!go_function_get(&names->table, i, &function) || !function.inline_indexes)
			continue;
		if (!read_call(names, candidate, &function, 0, &call))
			return false;
		tried++;
	}
	return tried > 0;
}

void go_names_init(struct go_names *names, const struct object *object)
{
	AUTO(elf_end) Elf *elf = elf_open(object->fd);

	*names = (struct go_names){ .object = object };
	go_table_read(object, &names->table);
	for (uint64_t at = MODULE_FIRST_CANDIDATE;
	     names->table.module && !names->function_data && at <= MODULE_LAST_CANDIDATE; at += 8) {
		uint64_t candidate = pointers_read(object, elf, names->table.module + at);

		if (is_function_data(names, candidate))
			names->function_data = candidate;
	}
}

static struct source_frame frame_at(const struct go_table *table,
				    const struct go_function *function, uint64_t elf_vaddr,
				    const char *name, uint32_t start_line)
{
	int32_t number = go_value_at(table, function, function->file_numbers, elf_vaddr);
	int32_t line = go_value_at(table, function, function->lines, elf_vaddr);
	struct cursor unit = cursor_at(table->units, 4 * ((uint64_t)function->first_file + number));
	struct cursor file = cursor_at(table->files, cursor_u32(&unit));

	if (number < 0 || line < 0 || unit.failed)
		return (struct source_frame){ name, name, "", 0, start_line };
	return (struct source_frame){ name, name, cursor_text(&file), line, start_line };
}

/* A prologue has the line of the `func` keyword. A function without a frame has none. */
static uint32_t line_of_prologue(const struct go_table *table, const struct go_function *function)
{
	struct go_values sizes = go_values_start(table, function, function->stack_sizes);

	while (go_values_next(&sizes))
		if (sizes.value > 0)
			return frame_at(table, function, function->start, "", 0).line;
	return 0;
}

size_t go_names_at(const struct go_names *names, uint64_t elf_vaddr,
		   struct source_frame frames[MAX_INLINE_DEPTH])
{
	const struct go_table *table = &names->table;
	struct go_function function;
	struct inlined_call call;
	size_t count = 0;
	int32_t index;

	if (!go_function_at(table, elf_vaddr, &function) || !*function.name)
		return 0;
	while ((index = go_value_at(table, &function, function.inline_indexes, elf_vaddr)) >= 0) {
		/* The line is an inlined function's, and would be wrong under this one's name. */
		if (count + 1 == MAX_INLINE_DEPTH ||
		    !read_call(names, names->function_data, &function, index, &call)) {
			frames[0] = (struct source_frame){ function.name, function.name, "", 0, 0 };
			return 1;
		}
		frames[count++] = frame_at(table, &function, elf_vaddr, call.name, call.start_line);
		elf_vaddr = call.call_site;
	}
	uint32_t start_line = function.start_line ?: line_of_prologue(table, &function);

	frames[count++] = frame_at(table, &function, elf_vaddr, function.name, start_line);
	return count;
}
