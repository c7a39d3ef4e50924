#include "perfdata/simpleperf.h"

#include "format/wire.h"

enum {
	FEATURE_FILES = 128,
	FEATURE_META = 129,
	FEATURE_FILE_MESSAGES = 132,
};

/* The fields of its FileFeature message. */
enum {
	FIELD_PATH = 1,
	FIELD_KIND,
	FIELD_FIRST_VADDR,
	FIELD_SYMBOL,
	FIELD_ELF = 6,
};

static int by_start(const void *left, const void *right)
{
	return ORDER(((const struct dumped_symbol *)left)->start,
		     ((const struct dumped_symbol *)right)->start);
}

static void add_file(struct perf_facts *facts, uint32_t path, struct dumped_file file)
{
	vec_sort(&file.symbols, by_start);
	vec_push(&facts->dumped_files, file);
	intmap_put(&facts->dumped_by_path, path, facts->dumped_files.count);
}

static bool read_file(struct perf_facts *facts, struct bytes data)
{
	struct cursor c = cursor_at(data, 0);
	uint32_t path = pool_intern_text(&facts->texts, cursor_text(&c));
	struct dumped_file file = { .kind = cursor_u32(&c), .first_offset = UINT64_MAX };

	file.first_vaddr = cursor_u64(&c);
	for (uint32_t count = cursor_u32(&c); count && !c.failed; count--) {
		struct dumped_symbol symbol = { .start = cursor_u64(&c) };

		symbol.size = cursor_u32(&c);
		symbol.name = pool_intern_text(&facts->texts, cursor_text(&c));
		vec_push(&file.symbols, symbol);
	}
	if (file.kind == DUMPED_ELF && cursor_left(&c) >= sizeof(uint64_t))
		file.first_offset = cursor_u64(&c);
	add_file(facts, path, file);
	return !c.failed;
}

/* Its Symbol message. ElfFile has only a number for its first field, and is read with this too. */
static struct dumped_symbol read_symbol_message(struct perf_facts *facts, struct bytes data)
{
	struct cursor c = cursor_at(data, 0);
	struct dumped_symbol symbol = { 0 };
	struct wire_field field;

	while (wire_next(&c, &field)) {
		if (field.number == 1)
			symbol.start = field.value;
		else if (field.number == 2)
			symbol.size = field.value;
		else if (field.number == 3)
			symbol.name =
				pool_intern(&facts->texts, field.bytes.data, field.bytes.size);
	}
	return symbol;
}

static bool read_file_message(struct perf_facts *facts, struct bytes data)
{
	struct cursor c = cursor_at(data, 0);
	struct dumped_file file = { .first_offset = UINT64_MAX };
	struct wire_field field;
	uint32_t path = 0;

	while (wire_next(&c, &field)) {
		if (field.number == FIELD_PATH)
			path = pool_intern(&facts->texts, field.bytes.data, field.bytes.size);
		else if (field.number == FIELD_KIND)
			file.kind = field.value;
		else if (field.number == FIELD_FIRST_VADDR)
			file.first_vaddr = field.value;
		else if (field.number == FIELD_SYMBOL)
			vec_push(&file.symbols, read_symbol_message(facts, field.bytes));
		else if (field.number == FIELD_ELF)
			file.first_offset = read_symbol_message(facts, field.bytes).start;
	}
	add_file(facts, path, file);
	return !c.failed;
}

/* Lines of NAME,TYPE,CONFIG. */
static void name_events(struct perf_facts *facts, const char *list)
{
	AUTO_FREE char *copy = xstrdup(list);

	for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
		const char *name = strsep(&line, ",");
		uint64_t type = line ? strtoull(line, &line, 10) : 0;

		vec_for_each(event, &facts->events)
			if (line && *line == ',' && !event->name && event->attr.type == type &&
			    event->attr.config == strtoull(line + 1, NULL, 10))
				event->name = xstrdup(name);
	}
}

bool simpleperf_add_feature(struct perf_facts *facts, uint64_t feature, struct bytes data)
{
	struct cursor c = cursor_at(data, 0);
	bool is_sound = true;

	facts->is_simpleperf = true;
	while (is_sound && cursor_left(&c)) {
		if (feature == FEATURE_FILES) {
			is_sound = read_file(facts, cursor_take(&c, cursor_u32(&c)));
		} else if (feature == FEATURE_FILE_MESSAGES) {
			is_sound = read_file_message(facts, cursor_take(&c, cursor_u32(&c)));
		} else if (feature == FEATURE_META) {
			const char *key = cursor_text(&c), *value = cursor_text(&c);

			if (!strcmp(key, "event_type_info"))
				name_events(facts, value);
		} else {
			break;
		}
	}
	return is_sound && !c.failed;
}

bool simpleperf_add_record(struct perf_facts *facts, uint32_t type, struct bytes body)
{
	struct cursor c = cursor_at(body, 0);

	facts->is_simpleperf = true;
	if (type == SIMPLEPERF_KALLSYMS) {
		struct bytes text = cursor_take(&c, cursor_u32(&c));

		free(facts->kallsyms);
		facts->kallsyms = text.size ? xstrndup((const char *)text.data, text.size) : NULL;
	} else if (type == SIMPLEPERF_EVENT_IDS) {
		for (uint64_t count = cursor_u64(&c); count && !c.failed; count--) {
			uint64_t index = cursor_u64(&c), id = cursor_u64(&c);

			if (index < facts->events.count)
				intmap_put(&facts->event_by_id, id, index + 1);
		}
	}
	return !c.failed;
}

const struct dumped_file *simpleperf_file(const struct perf_facts *facts, const char *path)
{
	uint32_t text = pool_find_text(&facts->texts, path);
	size_t id = text ? intmap_get(&facts->dumped_by_path, text) : 0;

	return id ? &facts->dumped_files.items[id - 1] : NULL;
}

const struct dumped_symbol *simpleperf_symbol(const struct dumped_file *file, uint64_t vaddr)
{
	size_t rank = vec_rank(&file->symbols, start, vaddr);
	const struct dumped_symbol *symbol = rank ? &file->symbols.items[rank - 1] : NULL;

	return symbol && vaddr - symbol->start < symbol->size ? symbol : NULL;
}
