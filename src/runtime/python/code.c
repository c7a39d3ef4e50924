#include "runtime/python/code.h"

#include "base/cursor.h"
#include "base/memory.h"

#define CODE_UNIT_SIZE 2
#define NO_LINE_IN_3_10 (-128)
#define SHIM_TEXTS "__init____init__"

/* The kinds of an entry in a location table. Those below the first stay on their line. */
enum {
	ENTRY_ONE_LINE = 10, /* and the next two: so many lines on */
	ENTRY_NO_COLUMNS = 13,
	ENTRY_LONG,
	ENTRY_NO_LOCATION,
};

static const uint8_t *contents(const struct python_code *code)
{
	return (const uint8_t *)(code + 1);
}

/* Python reads the bytes of a path that are not UTF-8 as the surrogates from 0xdc80 on. */
static char *put_character(char *to, uint32_t character)
{
	if (character - 0xdc80 < 0x80 || character - 1 < 0x7f) {
		*to++ = (char)character;
		return to;
	}
	if (!character || character - 0xd800 < 0x800 || character > 0x10ffff)
		character = 0xfffd;
	int rest = 1 + (character >= 0x800) + (character >= 0x10000);

	*to++ = (char)(0xff80 >> rest | character >> 6 * rest);
	while (rest--)
		*to++ = (char)(0x80 | (character >> 6 * rest & 0x3f));
	return to;
}

char *python_decode(struct bytes text, size_t width)
{
	struct cursor c = cursor_at(text, 0);
	char *utf8 = xmalloc(3 * text.size + sizeof("...")), *end = utf8;

	while (width - 1 < sizeof(uint32_t) && cursor_left(&c) >= width)
		end = put_character(end, cursor_uint(&c, width));
	stpcpy(end, text.size < PYTHON_MAX_TEXT_SIZE ? "" : "...");
	return utf8;
}

char *python_code_name(const struct python_code *code)
{
	return python_decode((struct bytes){ contents(code), code->name_size }, code->name_width);
}

char *python_code_file(const struct python_code *code)
{
	return python_decode((struct bytes){ contents(code) + code->name_size, code->file_size },
			     code->file_width);
}

/* Each pair says where the next line starts. */
static int64_t line_in_3_9(struct cursor *c, int64_t line, int64_t offset)
{
	for (int64_t start = 0; cursor_left(c) >= 2;) {
		start += cursor_u8(c);
		if (start > offset)
			return line;
		line += cursor_int(c, 1);
	}
	return c->bytes.size < PYTHON_MAX_LINE_TABLE_SIZE ? line : 0;
}

/* Each pair is a range with its line. */
static int64_t line_in_3_10(struct cursor *c, int64_t line, int64_t offset)
{
	for (int64_t end = 0; cursor_left(c) >= 2;) {
		end += cursor_u8(c);
		int64_t change = cursor_int(c, 1);

		line += change == NO_LINE_IN_3_10 ? 0 : change;
		if (end > offset)
			return change == NO_LINE_IN_3_10 ? 0 : line;
	}
	return 0;
}

/* In groups of six bits, the lowest first. The lowest bit of all is the sign. */
static int64_t read_signed(struct cursor *c)
{
	uint64_t value = 0;

	for (unsigned shift = 0, byte = 0x40; (byte & 0x40) && shift < 36; shift += 6) {
		byte = cursor_u8(c);
		value |= (uint64_t)(byte & 0x3f) << shift;
	}
	return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

/* Only an entry's first byte has its top bit set. */
static int64_t line_in_locations(struct cursor *c, int64_t line, int64_t offset)
{
	for (int64_t end = 0; cursor_left(c);) {
		unsigned first = cursor_u8(c), kind = first >> 3 & 0xf;

		if (!(first & 0x80))
			continue;
		if (kind == ENTRY_NO_COLUMNS || kind == ENTRY_LONG)
			line += read_signed(c);
		else if (kind >= ENTRY_ONE_LINE && kind != ENTRY_NO_LOCATION)
			line += kind - ENTRY_ONE_LINE;
		end += CODE_UNIT_SIZE * ((int64_t)(first & 7) + 1);
		if (end > offset)
			return kind == ENTRY_NO_LOCATION || c->failed ? 0 : line;
	}
	return 0;
}

int64_t python_code_line(const struct python_code *code, int32_t place)
{
	struct bytes table = { contents(code) + code->name_size + code->file_size,
			       code->line_table_size };
	struct cursor c = cursor_at(table, 0);
	int64_t line;

	/* A frame that has not begun is one instruction before its first. */
	if (place < 0)
		line = place >= -CODE_UNIT_SIZE ? code->first_line : 0;
	else if (code->minor_version == 9)
		line = line_in_3_9(&c, code->first_line, place);
	else if (code->minor_version == 10)
		line = line_in_3_10(&c, code->first_line, (int64_t)place * CODE_UNIT_SIZE);
	else
		line = line_in_locations(&c, code->first_line, place);
	return line > 0 ? line : 0;
}

bool python_code_is_shim(const struct python_code *code)
{
	return !code->first_line && code->name_size + code->file_size == strlen(SHIM_TEXTS) &&
	       !memcmp(contents(code), SHIM_TEXTS, strlen(SHIM_TEXTS));
}
