#include "format/perf_chain.h"

#include "format/perf_line.h"

/* What a line says. Its spans are in the pool of lines. */
struct chain_line {
	bool is_parsed, is_valid;
	union {
		struct perf_frame frame;
		struct perf_source source;
	};
};

void perf_chain_deinit(struct perf_chain *chain)
{
	vec_free(&chain->entries);
	pool_deinit(&chain->lines);
	vec_free(&chain->facts);
	intmap_deinit(&chain->lone_locations[0]);
	intmap_deinit(&chain->lone_locations[1]);
	vec_free(&chain->scratch);
}

bool perf_chain_add_frame(struct perf_chain *chain, const char *line, size_t length)
{
	size_t indent = strspn(line, " \t");
	uint32_t id = pool_intern(&chain->lines, line + indent, length - indent);
	struct chain_line *facts = vec_slot(&chain->facts, id);

	if (!facts->is_parsed)
		facts->is_valid = perf_parse_frame(pool_text(&chain->lines, id), &facts->frame);
	facts->is_parsed = true;
	if (facts->is_valid)
		vec_push(&chain->entries, (struct chain_entry){ .frame = id });
	return facts->is_valid;
}

bool perf_chain_add_source(struct perf_chain *chain, const char *line)
{
	struct perf_source source;

	if (!chain->entries.count || chain->entries.items[chain->entries.count - 1].source ||
	    !perf_parse_source(line, &source))
		return false;
	/* It keeps its indent, so no frame's line is equal to it. */
	uint32_t id = pool_intern_text(&chain->lines, line);

	vec_extend_to(&chain->facts, id + 1);
	if (source.file.length)
		source.file.text = pool_text(&chain->lines, id) + (source.file.text - line);
	chain->facts.items[id].source = source;
	chain->entries.items[chain->entries.count - 1].source = id;
	return true;
}

static const struct perf_frame *frame_at(const struct perf_chain *chain, size_t index)
{
	return &chain->facts.items[chain->entries.items[index].frame].frame;
}

static const struct perf_source *source_at(const struct perf_chain *chain, size_t index)
{
	return &chain->facts.items[chain->entries.items[index].source].source;
}

static bool is_inlined(const struct perf_chain *chain, size_t index)
{
	return frame_at(chain, index)->is_inlined || source_at(chain, index)->is_inlined;
}

bool perf_chain_has_object(const struct perf_chain *chain, size_t index)
{
	return frame_at(chain, index)->object.length || is_inlined(chain, index);
}

/* A JIT's map has a->b for b inlined into a. C++ and Rust have arrows of their own. */
static char *last_inlining_arrow(char *symbol)
{
	char *found = NULL;
	int depth = 0;

	for (char *at = symbol; *at; at++) {
		depth += (*at == '(' || *at == '[') - (*at == ')' || *at == ']');
		if (depth || at == symbol || at[0] != '-' || at[1] != '>' || !at[2] || at[2] == ' ')
			continue;
		if (at - symbol < 8 || strncmp(at - 8, "operator", 8) != 0)
			found = at;
	}
	return found;
}

static void add_line(struct perf_chain *chain, const char *name, const struct perf_source *source,
		     bool is_java)
{
	AUTO_FREE char *file = span_copy(source->file);

	if (is_java && *name == 'L' && strpbrk(name, "/;"))
		name++;
	struct line line = import_line(
		chain->import,
		(struct source_place){ .name = *name ? name : "[unknown]", .file = file });

	line.line = source->line;
	vec_push(&chain->scratch, line);
}

static void add_lines(struct perf_chain *chain, size_t index, bool is_java)
{
	AUTO_FREE char *symbol = span_copy(frame_at(chain, index)->symbol);
	struct perf_source source = *source_at(chain, index);

	/* Without the sym field, the address is all there is. */
	if (!*symbol && !source.file.length)
		return;
	for (char *arrow; chain->scratch.count < 256 && (arrow = last_inlining_arrow(symbol));) {
		add_line(chain, arrow + 2, &source, is_java);
		source = (struct perf_source){ 0 };
		*arrow = '\0';
	}
	add_line(chain, symbol, &source, is_java);
}

static uint32_t new_location(struct perf_chain *chain, size_t first, size_t last, bool is_java)
{
	AUTO_FREE char *object = span_copy(frame_at(chain, last)->object);
	uint32_t mapping = is_inlined(chain, last) ? import_libtype(chain->import, "inlined")
						   : import_mapping(chain->import, object);

	chain->scratch.count = 0;
	for (size_t i = first; i <= last; i++)
		add_lines(chain, i, is_java);
	return import_location(chain->import, mapping, frame_at(chain, last)->address,
			       chain->scratch.items, chain->scratch.count);
}

static uint32_t location_of(struct perf_chain *chain, size_t first, size_t last, bool is_java)
{
	struct chain_entry entry = chain->entries.items[first];
	uint64_t key = (uint64_t)entry.frame << 32 | entry.source;
	uint32_t id = first == last ? intmap_get(&chain->lone_locations[is_java], key) : 0;

	if (id)
		return id;
	id = new_location(chain, first, last, is_java);
	if (first == last)
		intmap_put(&chain->lone_locations[is_java], key, id);
	return id;
}

uint32_t perf_chain_finish(struct perf_chain *chain, bool is_java)
{
	uint32_t stack = 0;

	while (chain->entries.count) {
		size_t last = chain->entries.count - 1, first = last;

		/* Inlined calls come before the function that holds them, with its address. */
		while (first && is_inlined(chain, first - 1) &&
		       frame_at(chain, first - 1)->address == frame_at(chain, last)->address)
			first--;
		stack = profile_push_frame(chain->import->profile, stack,
					   location_of(chain, first, last, is_java));
		chain->entries.count = first;
	}
	return stack;
}
