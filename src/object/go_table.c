#include "object/go_table.h"

#include "object/pointers.h"

#define MAGIC_1_18 0xfffffff0u
#define MAGIC_1_20 0xfffffff1u
#define MAX_TABLE_SIZE ((size_t)192 << 20)
#define HEADER_TEXT_START 24

/* Offsets in runtime.moduledata, which starts with a pointer to the table. */
#define MODULE_NAMES 8
#define MODULE_TEXT 176

#define PCDATA_INLINE_INDEXES 2
#define FUNCDATA_INLINE_TREE 3

static struct bytes rest_from(struct bytes whole, uint64_t offset)
{
	struct cursor c = cursor_at(whole, offset);

	return cursor_take_rest(&c);
}

static bool parse_header(struct bytes whole, struct go_table *table)
{
	struct cursor c = cursor_at(whole, 0);
	uint32_t magic = cursor_u32(&c);

	/* Two zeros, the smallest instruction's size, and that of a pointer. */
	uint32_t sizes = cursor_u32(&c);

	if ((magic != MAGIC_1_18 && magic != MAGIC_1_20) ||
	    (sizes != 0x08010000 && sizes != 0x08040000))
		return false;
	uint64_t count = cursor_u64(&c);

	cursor_take(&c, 16); /* the number of files, and the start of the text */
	table->names = rest_from(whole, cursor_u64(&c));
	table->units = rest_from(whole, cursor_u64(&c));
	table->files = rest_from(whole, cursor_u64(&c));
	table->values = rest_from(whole, cursor_u64(&c));
	table->functions = rest_from(whole, cursor_u64(&c));
	if (!table->names.size || !table->values.size || count >= table->functions.size / 8)
		return false;
	table->whole = whole;
	table->function_count = count;
	table->instruction_size = sizes >> 16 & 0xff;
	table->has_start_lines = magic == MAGIC_1_20;
	return true;
}

/* An external linker merges it into another section, where it has to be sought. */
static bool find_table(const struct object *object, Elf *elf, struct go_table *table)
{
	static const char *const sections[] = { ".gopclntab", ".data.rel.ro.gopclntab",
						".data.rel.ro" };
	GElf_Shdr header;

	for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
		if (!elf_section(elf, sections[i], &header) || header.sh_size > MAX_TABLE_SIZE)
			continue;
		AUTO_FREE uint8_t *memory = xmalloc(header.sh_size);
		size_t size = object_read(object, header.sh_addr, memory, header.sh_size);

		for (size_t at = 0; at < size; at += 8) {
			if (!parse_header((struct bytes){ memory + at, size - at }, table))
				continue;
			table->memory = TAKE(memory);
			table->elf_vaddr = header.sh_addr + at;
			return true;
		}
	}
	return false;
}

static uint64_t find_module(const struct object *object, Elf *elf, const struct go_table *table)
{
	static const char *const sections[] = { ".go.module", ".noptrdata" };
	uint64_t names = table->elf_vaddr + (table->names.data - table->whole.data);

	for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
		uint64_t module = pointers_find(elf, sections[i], table->elf_vaddr);

		if (module && pointers_read(object, elf, module + MODULE_NAMES) == names)
			return module;
	}
	return 0;
}

void go_table_read(const struct object *object, struct go_table *table)
{
	AUTO(elf_end) Elf *elf = elf_open(object->fd);
	GElf_Shdr header;

	*table = (struct go_table){ 0 };
	if (!elf_section(elf, ".go.buildinfo", &header) || !find_table(object, elf, table)) {
		*table = (struct go_table){ 0 };
		return;
	}
	table->module = find_module(object, elf, table);
	table->text_start = pointers_read(object, elf,
					  table->module ? table->module + MODULE_TEXT
							: table->elf_vaddr + HEADER_TEXT_START);
	if (!table->text_start || !object_code_at(object, table->text_start))
		go_table_deinit(table);
}

void go_table_deinit(struct go_table *table)
{
	free(table->memory);
	*table = (struct go_table){ 0 };
}

static uint32_t word_at(struct bytes bytes, uint64_t offset)
{
	return bytes_uint_at(bytes, offset, sizeof(uint32_t));
}

static uint64_t start_of(const struct go_table *table, uint32_t index)
{
	return table->text_start + word_at(table->functions, 8 * (uint64_t)index);
}

uint32_t go_function_rank(const struct go_table *table, uint64_t elf_vaddr)
{
	uint32_t low = 0, high = table->function_count;

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (start_of(table, middle) <= elf_vaddr)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const char *go_name(const struct go_table *table, uint32_t offset)
{
	struct cursor c = cursor_at(table->names, offset);

	return c.failed || (offset && table->names.data[offset - 1]) ? "" : cursor_text(&c);
}

bool go_function_get(const struct go_table *table, uint32_t index, struct go_function *function)
{
	struct cursor c =
		cursor_at(table->functions, word_at(table->functions, 8 * (uint64_t)index + 4));

	if (index >= table->function_count)
		return false;
	*function = (struct go_function){ .start = start_of(table, index),
					  .end = start_of(table, index + 1) };
	/* This is runtime._func. */
	cursor_u32(&c); /* entryOff */
	function->name = go_name(table, cursor_u32(&c));
	cursor_take(&c, 8); /* args, deferreturn */
	function->stack_sizes = cursor_u32(&c);
	function->file_numbers = cursor_u32(&c);
	function->lines = cursor_u32(&c);
	uint64_t run_count = cursor_u32(&c);

	function->first_file = cursor_u32(&c);
	function->start_line = table->has_start_lines ? cursor_u32(&c) : 0;
	cursor_u8(&c); /* funcID */
	function->flags = cursor_u8(&c);
	cursor_u8(&c); /* padding */
	uint64_t data_count = cursor_u8(&c);
	struct bytes runs = cursor_take(&c, 4 * run_count), data = cursor_take(&c, 4 * data_count);

	function->inline_indexes = word_at(runs, 4 * PCDATA_INLINE_INDEXES);
	function->inline_tree = word_at(data, 4 * FUNCDATA_INLINE_TREE);
	/* With cgo, C functions can be listed too, with nothing but a name. */
	return !c.failed && function->start < function->end && function->stack_sizes;
}

bool go_function_at(const struct go_table *table, uint64_t elf_vaddr, struct go_function *function)
{
	uint32_t rank = go_function_rank(table, elf_vaddr);

	return rank && go_function_get(table, rank - 1, function) && elf_vaddr < function->end;
}

struct go_values go_values_start(const struct go_table *table, const struct go_function *function,
				 uint32_t run)
{
	return (struct go_values){
		.end = function->start,
		.value = -1,
		.cursor = cursor_at(table->values, run ?: UINT64_MAX),
		.function_start = function->start,
		.instruction_size = table->instruction_size,
	};
}

bool go_values_next(struct go_values *values)
{
	uint32_t zigzag = cursor_uleb(&values->cursor);

	if (!zigzag && values->end != values->function_start)
		return false;
	uint32_t size = cursor_uleb(&values->cursor);

	values->value = (int32_t)((uint32_t)values->value + (-(zigzag & 1) ^ zigzag >> 1));
	values->start = values->end;
	values->end += (uint64_t)size * values->instruction_size;
	return size != 0;
}

int32_t go_value_at(const struct go_table *table, const struct go_function *function, uint32_t run,
		    uint64_t elf_vaddr)
{
	struct go_values values = go_values_start(table, function, run);

	while (go_values_next(&values))
		if (elf_vaddr < values.end)
			return values.value;
	return -1;
}
