#include "runtime/jit/table.h"

#include <ctype.h>

#define PAGE_SHIFT 12
#define MAX_CODE_SIZE (64 << 20)
#define MAX_LINKS (4 << 20)
#define MAX_NAME_SIZE 4096
#define MAX_NAME_BYTES ((size_t)128 << 20)
#define MAX_LINKS_SEARCHED 16384

/* Code takes a link for each page. Without this bound, a few short lines could cost us 200 MB. */
#define FREE_LINKS (128 << 10)
#define LINKS_PER_CODE 16

#define DUMP_MAGIC 0x4a695444
#define DUMP_HEADER_SIZE 40
#define DUMP_FOREIGN_CLOCK 1
#define RECORD_HEADER_SIZE 16
#define RECORD_FIELDS_SIZE 48

enum {
	RECORD_LOAD,
	RECORD_MOVE
};

void jit_table_deinit(struct jit_table *table)
{
	pool_deinit(&table->names);
	vec_free(&table->codes);
	vec_free(&table->links);
	intmap_deinit(&table->newest_by_page);
}

static uint32_t add_name(struct jit_table *table, const void *name, size_t size)
{
	size = strnlen(name, size < MAX_NAME_SIZE ? size : MAX_NAME_SIZE);
	uint32_t known = pool_count(&table->names);
	uint32_t id = table->is_full ? 0 : pool_intern(&table->names, name, size);

	table->name_bytes += id > known ? size : 0;
	table->is_full |= table->name_bytes > MAX_NAME_BYTES;
	return id;
}

static void add_code(struct jit_table *table, struct jit_code code)
{
	if (!code.name || code.end <= code.start || code.end - code.start > MAX_CODE_SIZE ||
	    table->is_full)
		return;
	vec_push(&table->codes, code);
	for (uint64_t page = code.start >> PAGE_SHIFT; page <= (code.end - 1) >> PAGE_SHIFT;
	     page++) {
		vec_push(&table->links,
			 (struct jit_link){ table->codes.count,
					    intmap_get(&table->newest_by_page, page) });
		intmap_put(&table->newest_by_page, page, table->links.count);
	}
	table->is_full = table->links.count > MAX_LINKS ||
			 table->links.count > FREE_LINKS + LINKS_PER_CODE * table->codes.count;
}

uint32_t jit_table_find(const struct jit_table *table, uint64_t runtime_addr, uint64_t time_ns)
{
	uint32_t link = intmap_get(&table->newest_by_page, runtime_addr >> PAGE_SHIFT);
	uint32_t later = 0, unsure = 0;

	/* A full table has missed code, which may have replaced any that it has. */
	if (table->is_full)
		return 0;
	for (int i = 0; link && i < MAX_LINKS_SEARCHED; i++) {
		uint32_t id = table->links.items[link - 1].code;
		const struct jit_code *code = &table->codes.items[id - 1];

		link = table->links.items[link - 1].older;
		if (runtime_addr < code->start || runtime_addr >= code->end)
			continue;
		/* If either of two codes may have been there at that time, it gets no name. */
		if (unsure && code->name != table->codes.items[unsure - 1].name)
			return 0;
		if (code->time_ns <= time_ns && code->surely_ns <= time_ns)
			return id;
		if (code->time_ns <= time_ns)
			unsure = id;
		/* The JVM writes its map when asked, long after it made the code. */
		later = code->is_timed ? 0 : id;
	}
	return link ? 0 : later;
}

const char *jit_table_name(const struct jit_table *table, uint32_t code)
{
	return pool_text(&table->names, table->codes.items[code - 1].name);
}

static uint64_t read_hex(struct cursor *c)
{
	const uint8_t *text = c->bytes.data;
	uint64_t value = 0;

	while (cursor_left(c) && isblank(text[c->at]))
		c->at++;
	if (cursor_left(c) > 2 && text[c->at] == '0' && text[c->at + 1] == 'x')
		c->at += 2;
	size_t first = c->at;

	for (; cursor_left(c) && isxdigit(text[c->at]); c->at++)
		value = value << 4 | ((text[c->at] & 15) + (isdigit(text[c->at]) ? 0 : 9));
	if (c->at == first || c->at - first > 16 || !cursor_left(c) || !isblank(text[c->at]))
		cursor_fail(c);
	while (cursor_left(c) && isblank(text[c->at]))
		c->at++;
	return value;
}

size_t jit_parse_perf_map(struct jit_table *table, struct bytes text, uint64_t time_ns,
			  uint64_t surely_ns)
{
	size_t done = 0;

	for (const uint8_t *end;
	     done < text.size && (end = memchr(text.data + done, '\n', text.size - done));
	     done = end + 1 - text.data) {
		struct bytes line = { text.data + done, end - (text.data + done) };

		line.size -= line.size && end[-1] == '\r';
		struct cursor c = cursor_at(line, 0);
		struct jit_code code = { .start = read_hex(&c),
					 .time_ns = time_ns,
					 .surely_ns = surely_ns };

		code.end = code.start + read_hex(&c);
		if (c.failed)
			continue;
		code.name = add_name(table, line.data + c.at, cursor_left(&c));
		add_code(table, code);
	}
	return done;
}

/* `c` is past the record's header, and ends where it does or where the bytes do. */
static void take_record(struct jit_table *table, uint32_t type, struct cursor *c,
			struct jit_code code)
{
	cursor_take(c, 16); /* the pid, the tid and an address of no use to us */
	uint64_t old_start = type == RECORD_MOVE ? cursor_u64(c) : 0;

	code.start = cursor_u64(c);
	code.end = code.start + cursor_u64(c);
	cursor_u64(c); /* the code's index */
	if (c->failed)
		return;
	if (type == RECORD_LOAD) {
		code.name = add_name(table, c->bytes.data + c->at, cursor_left(c));
	} else {
		uint32_t moved = jit_table_find(table, old_start, UINT64_MAX);

		code.name = moved ? table->codes.items[moved - 1].name : 0;
	}
	add_code(table, code);
}

static uint64_t take_header(struct jitdump_state *state, struct bytes bytes)
{
	struct cursor c = cursor_at(bytes, 0);
	uint32_t magic = cursor_u32(&c);

	cursor_u32(&c); /* the version */
	uint32_t size = cursor_u32(&c);

	cursor_take(&c, 20); /* the machine, padding, the pid and a time */
	state->has_foreign_clock |= cursor_u64(&c) & DUMP_FOREIGN_CLOCK;
	if (c.failed)
		return 0;
	state->has_header = true;
	state->is_damaged = magic != DUMP_MAGIC || size < DUMP_HEADER_SIZE;
	return size;
}

uint64_t jit_parse_dump(struct jit_table *table, struct jitdump_state *state, struct bytes bytes,
			uint64_t time_ns, uint64_t surely_ns)
{
	uint64_t done = state->has_header ? 0 : take_header(state, bytes);

	while (state->has_header && !state->is_damaged) {
		struct cursor c = cursor_at(bytes, done);
		uint32_t type = cursor_u32(&c), size = cursor_u32(&c);
		struct jit_code code = { .time_ns = cursor_u64(&c) - state->clock_offset_ns,
					 .is_timed = true };
		const uint32_t enough = RECORD_HEADER_SIZE + RECORD_FIELDS_SIZE + MAX_NAME_SIZE;
		uint32_t needed = size < enough ? size : enough;

		if (c.failed || needed > bytes.size - done)
			break;
		state->is_damaged = size < RECORD_HEADER_SIZE;
		if (state->has_foreign_clock || code.time_ns < state->first_ns ||
		    code.time_ns > state->last_ns)
			code = (struct jit_code){ .time_ns = time_ns, .surely_ns = surely_ns };
		c.bytes.size = done + needed;
		if (!state->is_damaged && (type == RECORD_LOAD || type == RECORD_MOVE))
			take_record(table, type, &c, code);
		done += size;
	}
	return done;
}
