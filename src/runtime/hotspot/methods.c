#include "runtime/hotspot/methods.h"

#include <ctype.h>

#include "base/clock.h"
#include "base/hash.h"

#define HAS_LINE_TABLE 1
#define LONG_LINE_STEP 0xff
#define MAX_LINE_TABLE_SIZE (32 << 10)
#define MAX_STUBS 4096
#define LAMBDA "$$Lambda"

void hotspot_methods_deinit(struct hotspot_methods *methods)
{
	vec_for_each(method, &methods->all) {
		free(method->name);
		free(method->file);
		free((void *)method->lines.data);
	}
	vec_free(&methods->all);
	intmap_deinit(&methods->ids);
	intmap_deinit(&methods->stubs);
	intmap_deinit(&methods->last_checks);
	intmap_deinit(&methods->reused_ns);
	methods->bytes = 0;
}

void hotspot_note_contents(struct hotspot_methods *methods, uint64_t address, uint32_t check)
{
	uint64_t before = intmap_get(&methods->last_checks, address);

	if (before && before != check + 1ull)
		intmap_put(&methods->reused_ns, address, clock_now_ns());
	intmap_put(&methods->last_checks, address, check + 1ull);
}

struct line_cursor {
	struct cursor c;
	unsigned excess;
	uint32_t bytecode, line;
};

static uint32_t read_signed(struct line_cursor *lines)
{
	uint32_t value = hotspot_unsigned(&lines->c, lines->excess);

	return value >> 1 ^ -(value & 1);
}

static bool next_line(struct line_cursor *lines)
{
	uint8_t step = cursor_u8(&lines->c);

	lines->bytecode += step == LONG_LINE_STEP ? read_signed(lines) : step >> 3u;
	lines->line += step == LONG_LINE_STEP ? read_signed(lines) : step & 7u;
	return step && !lines->c.failed;
}

/* The entries come in any order. Of several for one bytecode the VM takes the first at its start.
 */
uint32_t hotspot_line(const struct hotspot_method *method, const struct hotspot_layout *layout,
		      int32_t bytecode)
{
	struct line_cursor lines = { cursor_at(method->lines, 0), .excess = layout->excess };
	uint32_t best = 0, line = 0;

	if (bytecode < 0)
		return method->first_line == method->last_line ? method->first_line : 0;
	while (next_line(&lines)) {
		if (lines.bytecode == (uint32_t)bytecode)
			return lines.line;
		if (lines.bytecode < (uint32_t)bytecode && lines.bytecode >= best) {
			best = lines.bytecode;
			line = lines.line;
		}
	}
	return line;
}

static bool read_lines(struct hotspot_walk *walk, const struct hotspot_layout *layout,
		       struct hotspot_method *method)
{
	uint64_t start = walk->bytecodes + walk->bytecode_size,
		 size = hotspot_method_end(walk) - start;

	if (!(hotspot_method_field(walk, layout->method_flags) & HAS_LINE_TABLE))
		return true;
	method->lines =
		hotspot_copy(walk, start, size < MAX_LINE_TABLE_SIZE ? size : MAX_LINE_TABLE_SIZE);
	struct line_cursor lines = { cursor_at(method->lines, 0), .excess = layout->excess };

	while (next_line(&lines)) {
		if (!method->first_line || lines.line < method->first_line)
			method->first_line = lines.line;
		if (lines.line > method->last_line)
			method->last_line = lines.line;
	}
	return method->lines.data;
}

/* A hidden class's name ends with its address, and up to Java 20 a lambda's has a count. */
void hotspot_tidy_class_name(char *name)
{
	char *address = strrchr(name, '+'), *lambda = strstr(name, LAMBDA "$");

	if (address && text_starts_with(address, "+0x") &&
	    !address[3 + strspn(address + 3, "0123456789abcdef")])
		*address = 0;
	if (lambda && *lambda && isdigit((unsigned char)lambda[strlen(LAMBDA "$")]))
		lambda[strlen(LAMBDA)] = 0;
	for (char *slash = name; (slash = strchr(slash, '/'));)
		*slash = '.';
}

/* The class file has only its base name. Sources mostly lie in the folders of their packages. */
static char *read_file(struct hotspot_walk *walk, const struct hotspot_layout *layout,
		       uint64_t holder, const char *class)
{
	uint64_t owner = layout->has_source_in_pool ? hotspot_method_pool(walk) : holder;
	uint16_t index = hotspot_number(walk, owner + layout->source_file, 2);
	AUTO_FREE char *base =
		index ? hotspot_symbol(walk, hotspot_word(walk, hotspot_constant(walk, index)))
		      : NULL;
	const char *slash = strrchr(class, '/');

	if (!base || strchr(base, '/'))
		return TAKE(base);
	return xasprintf("%.*s%s", slash ? (int)(slash + 1 - class) : 0, class, base);
}

static uint32_t add(struct hotspot_methods *methods, struct hotspot_method method)
{
	methods->bytes += sizeof(method) + 2 * strlen(method.name) + method.lines.size;
	vec_push(&methods->all, method);
	return methods->all.count;
}

/* For the method that `walk` has read last. */
static uint32_t describe(struct hotspot_methods *methods, struct hotspot_walk *walk,
			 const struct hotspot_layout *layout, uint64_t address)
{
	const struct hotspot_offsets *offsets = hotspot_offsets_of(walk);
	uint32_t id = intmap_get(&methods->ids, hotspot_key(address, walk->check));

	hotspot_note_contents(methods, address, walk->check);
	if (id)
		return id;
	uint64_t holder = hotspot_word(walk, hotspot_method_pool(walk) + offsets->pool_holder);
	AUTO_FREE char *class =
		hotspot_symbol(walk, hotspot_word(walk, holder + offsets->class_name));
	AUTO_FREE char *name = hotspot_symbol(walk, hotspot_word(walk, hotspot_method_name(walk)));
	struct hotspot_method method = { 0 };

	if (!class || !name || !read_lines(walk, layout, &method))
		return 0;
	method.file = read_file(walk, layout, holder, class);
	hotspot_tidy_class_name(class);
	method.name = xasprintf("%s.%s", class, name);
	id = add(methods, method);
	intmap_put(&methods->ids, hotspot_key(address, walk->check), id);
	return id;
}

uint32_t hotspot_method_at(struct hotspot_methods *methods, struct hotspot_walk *walk,
			   const struct hotspot_layout *layout, uint64_t address)
{
	return hotspot_read_method(walk, address) ? describe(methods, walk, layout, address) : 0;
}

/* A shallow check is not kept, since the next class at that address may have the same. */
uint32_t hotspot_method_checked(struct hotspot_methods *methods, struct hotspot_walk *walk,
				const struct hotspot_layout *layout, uint64_t address,
				uint32_t check)
{
	uint32_t id = intmap_get(&methods->ids, hotspot_key(address, check));

	if (id || !hotspot_read_method(walk, address))
		return id;
	return check == walk->check || check == hotspot_shallow_check(walk)
		       ? describe(methods, walk, layout, address)
		       : 0;
}

uint32_t hotspot_stub_named(struct hotspot_methods *methods, const char *name)
{
	uint32_t id = intmap_get(&methods->stubs, hash_text(name));

	if (!id) {
		id = add(methods, (struct hotspot_method){ .name = xstrdup(name) });
		intmap_put(&methods->stubs, hash_text(name), id);
	}
	return id;
}

/* The tables leave out StubCodeDesc: its next, group, name, in Java 8 an index, and its range. */
static uint64_t name_in_list(struct hotspot_walk *walk, const struct hotspot_layout *layout,
			     uint64_t list, uint64_t address)
{
	uint64_t entry = list ? hotspot_word(walk, list) : 0, words[6];
	const uint64_t *range = &words[layout->version == 8 ? 4 : 3];

	for (int i = 0; i < MAX_STUBS && entry; i++, entry = words[0]) {
		walker_read(&walk->base, words, (range + 2 - words) * sizeof(*words), entry);
		if (range[0] >= walk->blob && range[0] <= address && address < range[1] &&
		    range[1] <= walk->blob + walk->blob_size)
			return words[2];
	}
	return 0;
}

uint32_t hotspot_stub_of(struct hotspot_methods *methods, struct hotspot_walk *walk,
			 const struct hotspot_layout *layout, uint64_t list,
			 struct walked_frame note)
{
	uint64_t blob = note.key & ~HOTSPOT_KIND_MASK, address = blob + (uint32_t)note.place;
	uint32_t id = intmap_get(&methods->ids, hotspot_key(address, note.flags));

	if (id || !hotspot_find_blob(walk, blob) || walk->blob != blob)
		return id;
	uint64_t text = hotspot_pointer_field(walk, hotspot_offsets_of(walk)->name);
	AUTO_FREE char *name =
		(uint32_t)text == note.flags
			? hotspot_c_string(walk, name_in_list(walk, layout, list, address) ?: text)
			: NULL;

	if (!name || !*name)
		return 0;
	id = hotspot_stub_named(methods, name);
	methods->bytes += sizeof(struct intmap_slot);
	intmap_put(&methods->ids, hotspot_key(address, note.flags), id);
	return id;
}
