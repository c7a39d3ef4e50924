#include "format/perf_chain.h"

#include <inttypes.h>

#include "format/perf_line.h"
#include "profile/libtype.h"
#include "profile/measure.h"

#define SEVERAL_OBJECTS UINT64_MAX
#define MAX_INLINED_CALLS 256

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
	intmap_deinit(&chain->objectless);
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
	/* It keeps its indent, or else is no frame, so no frame's line is equal to it. */
	uint32_t id = pool_intern_text(&chain->lines, line);

	if (source.file.length)
		source.file.text = pool_text(&chain->lines, id) + (source.file.text - line);
	vec_slot(&chain->facts, id)->source = source;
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
	for (char *arrow;
	     chain->scratch.count < MAX_INLINED_CALLS && (arrow = last_inlining_arrow(symbol));) {
		add_line(chain, arrow + 2, &source, is_java);
		source = (struct perf_source){ 0 };
		*arrow = '\0';
	}
	add_line(chain, symbol, &source, is_java);
}

/* The last line of an address is the function that holds the others, whatever perf calls it. */
static uint32_t new_location(struct perf_chain *chain, size_t first, size_t last, bool is_java)
{
	struct span named = { 0 };

	chain->scratch.count = 0;
	for (size_t i = first; i <= last; i++) {
		add_lines(chain, i, is_java);
		named = frame_at(chain, i)->object.length ? frame_at(chain, i)->object : named;
	}
	AUTO_FREE char *object = span_copy(named);
	uint64_t address = frame_at(chain, last)->address;
	bool is_objectless = !*object && is_inlined(chain, last);
	uint32_t mapping = is_objectless && address >= FIRST_KERNEL_ADDRESS
				   ? import_libtype(chain->import, "kernel")
				   : import_mapping(chain->import, object);
	uint32_t id = import_location(chain->import, mapping, address, chain->scratch.items,
				      chain->scratch.count);

	if (is_objectless)
		intmap_put(&chain->objectless, id, chain->entries.items[last].frame);
	return id;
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

/*
 * Inlined calls come before the function that holds them, with its address. The holder's own line
 * once more is a recursive call.
 */
static bool is_held_by(const struct perf_chain *chain, size_t index, size_t holder)
{
	const struct chain_entry *entries = chain->entries.items;

	return is_inlined(chain, index) &&
	       frame_at(chain, index)->address == frame_at(chain, holder)->address &&
	       (entries[index].frame != entries[holder].frame ||
		entries[index].source != entries[holder].source);
}

uint32_t perf_chain_finish(struct perf_chain *chain, bool is_java)
{
	uint32_t stack = 0;

	while (chain->entries.count) {
		size_t last = chain->entries.count - 1, first = last;

		while (first && is_held_by(chain, first - 1, last))
			first--;
		stack = profile_push_frame(chain->import->profile, stack,
					   location_of(chain, first, last, is_java));
		chain->entries.count = first;
	}
	return stack;
}

/* Addresses count from each object's start, so it takes both a name and a start to be sure. */
static uint32_t intern_function(struct pool *functions, const struct perf_frame *frame)
{
	AUTO_FREE char *key = xasprintf("%" PRIx64 " %.*s", frame->address - frame->offset,
					(int)frame->symbol.length, frame->symbol.text);

	return pool_intern_text(functions, key);
}

/* Fills `objects` with the mapping of each function, or SEVERAL_OBJECTS. */
static void find_objects(struct perf_chain *chain, struct pool *functions, struct intmap *objects)
{
	vec_for_each(line, &chain->facts) {
		if (!line->is_valid || !line->frame.object.length || !line->frame.symbol.length)
			continue;
		AUTO_FREE char *object = span_copy(line->frame.object);
		uint64_t mapping = import_mapping(chain->import, object);
		uint32_t function = intern_function(functions, &line->frame);
		uint64_t known = intmap_get(objects, function);

		intmap_put(objects, function,
			   known && known != mapping ? SEVERAL_OBJECTS : mapping);
	}
}

static void note_objectless_leaves(struct perf_chain *chain)
{
	const struct profile *profile = chain->import->profile;
	int64_t count = 0;

	vec_for_each(sample, &profile->samples)
		if (intmap_get(&chain->objectless, profile_leaf(profile, sample->stack)))
			count += measure_all_counts(profile, sample);
	if (count)
		import_note(chain->import,
			    "the innermost frame of %" PRId64
			    " sample%s has no object for --dso to "
			    "match. `perf script --no-inline` prints it, and perf.data has it",
			    count, text_plural(count));
}

void perf_chain_settle_objects(struct perf_chain *chain)
{
	SCOPED(pool_deinit) struct pool functions = { 0 };
	SCOPED(intmap_deinit) struct intmap objects = { 0 };
	struct profile *profile = chain->import->profile;

	if (!chain->objectless.count)
		return;
	find_objects(chain, &functions, &objects);
	for (uint32_t id = 1; id <= profile->locations.count; id++) {
		uint32_t line = intmap_get(&chain->objectless, id);

		if (!line)
			continue;
		uint64_t mapping = intmap_get(
			&objects, intern_function(&functions, &chain->facts.items[line].frame));
		struct location *location = profile_location(profile, id);

		if (!mapping || mapping == SEVERAL_OBJECTS)
			continue;
		location->mapping = mapping;
		location->kind = frame_kind_in(location_mapping_name(profile, location));
		intmap_remove(&chain->objectless, id);
	}
	note_objectless_leaves(chain);
}
