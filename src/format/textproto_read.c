/* The text is turned into the binary message, which pprof's own reader then checks. */
#include "format/textproto.h"

#include <ctype.h>
#include <errno.h>

#include "format/folded.h"
#include "format/head.h"
#include "format/pprof.h"
#include "format/pprof_messages.h"
#include "format/wire.h"

/* Profile, Sample, Label, and a text in that. The schema allows no more. */
#define LEVELS 4

struct parser {
	struct input *input;
	struct input_line line;
	const char *at;
	vec_u8 levels[LEVELS];
	struct error *err;
};

static void parser_deinit(struct parser *parser)
{
	for (size_t i = 0; i < LEVELS; i++)
		vec_free(&parser->levels[i]);
}

/* The next character that is no white space or comment; NUL at the end. */
static char peek(struct parser *parser)
{
	for (;;) {
		while (isspace((unsigned char)*parser->at))
			parser->at++;
		if (*parser->at && *parser->at != '#')
			return *parser->at;
		parser->at = "";
		if (!input_next_line(parser->input, &parser->line))
			return '\0';
		parser->at = parser->line.text;
	}
}

static bool accept(struct parser *parser, char wanted)
{
	if (peek(parser) != wanted)
		return false;
	parser->at++;
	return true;
}

static int expected(struct parser *parser, const char *what)
{
	if (!peek(parser))
		return error_set(parser->err, -EBADMSG, "it is cut short, before %s", what);
	return error_set(parser->err, -EBADMSG, "expected %s, and found \"%.24s\"", what,
			 parser->at);
}

static size_t word_length(const char *text)
{
	size_t length = 0;

	while (isalnum((unsigned char)text[length]) || text[length] == '_')
		length++;
	return length;
}

static const ProtobufCFieldDescriptor *find_field(const ProtobufCMessageDescriptor *type,
						  const char *name, size_t length)
{
	for (const ProtobufCFieldDescriptor *field = type->fields;
	     field < type->fields + type->n_fields; field++)
		if (*field->name == *name && !strncmp(field->name, name, length) &&
		    !field->name[length])
			return field;
	return NULL;
}

static int parse_bool(struct parser *parser, uint64_t *value)
{
	static const char *const words[] = { "false", "true", "False", "True", "f", "t", "0", "1" };
	size_t length = peek(parser) ? word_length(parser->at) : 0;

	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		if (strlen(words[i]) == length && !strncmp(parser->at, words[i], length)) {
			parser->at += length;
			*value = i % 2;
			return 0;
		}
	}
	return expected(parser, "true or false");
}

static int parse_integer(struct parser *parser, bool is_signed, uint64_t *value)
{
	bool is_negative = is_signed && accept(parser, '-');
	char *end;

	if (!isdigit((unsigned char)peek(parser)))
		return expected(parser, "a number");
	errno = 0;
	*value = strtoull(parser->at, &end, 0);
	if (errno || word_length(end) || *end == '.' ||
	    (is_signed && *value > (uint64_t)INT64_MAX + is_negative))
		return expected(parser, "a whole number of 64 bits");
	parser->at = end;
	*value = is_negative ? -*value : *value;
	return 0;
}

static uint32_t take_digits(struct parser *parser, int base, size_t max_count)
{
	size_t count = strspn(parser->at, base == 8 ? "01234567" : "0123456789abcdefABCDEF");
	char digits[9] = "";

	count = count < max_count ? count : max_count;
	memcpy(digits, parser->at, count);
	parser->at += count;
	return strtoul(digits, NULL, base);
}

static void put_code_point(struct parser *parser, uint32_t code, vec_u8 *text)
{
	if (code >= 0xd800 && code < 0xdc00 && text_starts_with(parser->at, "\\u")) {
		parser->at += 2;
		code = 0x10000 + ((code & 0x3ff) << 10) + (take_digits(parser, 16, 4) & 0x3ff);
	}
	unsigned more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

	vec_push(text, (more ? 0xff80u >> more : 0) | code >> 6 * more);
	while (more--)
		vec_push(text, 0x80 | (code >> 6 * more & 0x3f));
}

static int parse_escape(struct parser *parser, vec_u8 *text)
{
	static const char letters[] = "abfnrtv?\\'\"", meanings[] = "\a\b\f\n\r\t\v?\\'\"";
	char letter = *parser->at;
	const char *known = letter ? strchr(letters, letter) : NULL;
	bool is_hex = letter && strchr("xXuU", letter) && isxdigit((unsigned char)parser->at[1]);

	if (letter >= '0' && letter <= '7') {
		vec_push(text, take_digits(parser, 8, 3));
		return 0;
	}
	if (!known && !is_hex)
		return error_set(parser->err, -EBADMSG, "a text has an unknown escape");
	parser->at++;
	if (known)
		vec_push(text, meanings[known - letters]);
	else if (tolower(letter) == 'x')
		vec_push(text, take_digits(parser, 16, 2));
	else
		put_code_point(parser, take_digits(parser, 16, letter == 'u' ? 4 : 8), text);
	return 0;
}

/* Texts that follow one another are one. */
static int parse_text(struct parser *parser, vec_u8 *text)
{
	char quote = peek(parser);
	int rc = quote == '"' || quote == '\'' ? 0 : expected(parser, "a text in quotes");

	for (; !rc && (quote == '"' || quote == '\''); quote = peek(parser)) {
		for (parser->at++; !rc && *parser->at != quote;) {
			if (!*parser->at)
				return error_set(parser->err, -EBADMSG, "a text is cut short");
			if (*parser->at++ == '\\')
				rc = parse_escape(parser, text);
			else
				vec_push(text, parser->at[-1]);
		}
		if (rc)
			return rc;
		parser->at++;
	}
	return rc;
}

static int parse_fields(struct parser *parser, const ProtobufCMessageDescriptor *type, size_t level,
			char closer);

static int parse_message(struct parser *parser, const ProtobufCMessageDescriptor *type,
			 size_t level)
{
	if (accept(parser, '{'))
		return parse_fields(parser, type, level, '}');
	return accept(parser, '<') ? parse_fields(parser, type, level, '>') : expected(parser, "{");
}

static int parse_value(struct parser *parser, const ProtobufCFieldDescriptor *field, size_t level)
{
	vec_u8 *to = &parser->levels[level], *inner = &parser->levels[level + 1];
	uint64_t value = 0;
	int rc;

	inner->count = 0;
	if (field->type == PROTOBUF_C_TYPE_MESSAGE || field->type == PROTOBUF_C_TYPE_STRING) {
		rc = field->type == PROTOBUF_C_TYPE_STRING
			     ? parse_text(parser, inner)
			     : parse_message(parser, field->descriptor, level + 1);
		wire_put_bytes(to, field->id, inner->items, inner->count);
	} else {
		rc = field->type == PROTOBUF_C_TYPE_BOOL
			     ? parse_bool(parser, &value)
			     : parse_integer(parser, field->type == PROTOBUF_C_TYPE_INT64, &value);
		wire_put_varint(to, field->id << 3);
		wire_put_varint(to, value);
	}
	if (to->count > INPUT_MAX_WHOLE)
		return error_set(parser->err, -EFBIG, "its contents are over the limit of 1 GB");
	return rc;
}

static int parse_list(struct parser *parser, const ProtobufCFieldDescriptor *field, size_t level)
{
	int rc;

	if (accept(parser, ']'))
		return 0;
	do
		rc = parse_value(parser, field, level);
	while (!rc && accept(parser, ','));
	return rc ?: (accept(parser, ']') ? 0 : expected(parser, "]"));
}

static int parse_field(struct parser *parser, const ProtobufCMessageDescriptor *type, size_t level)
{
	size_t length = word_length(parser->at);
	const ProtobufCFieldDescriptor *field = find_field(type, parser->at, length);

	if (!field) {
		AUTO_FREE char *what = xasprintf("a field of %s", type->short_name);

		return expected(parser, what);
	}
	parser->at += length;
	if (!accept(parser, ':') && field->type != PROTOBUF_C_TYPE_MESSAGE)
		return expected(parser, ":");
	bool is_list = field->label == PROTOBUF_C_LABEL_REPEATED && accept(parser, '[');

	return (is_list ? parse_list : parse_value)(parser, field, level);
}

static int parse_fields(struct parser *parser, const ProtobufCMessageDescriptor *type, size_t level,
			char closer)
{
	while (peek(parser) != closer) {
		int rc = peek(parser) ? parse_field(parser, type, level) : expected(parser, "}");

		if (rc < 0)
			return rc;
		if (!accept(parser, ','))
			accept(parser, ';');
	}
	parser->at += closer != '\0';
	return 0;
}

int textproto_read(struct import *import, struct error *err)
{
	SCOPED(parser_deinit) struct parser parser = { import->input, .at = "", .err = err };
	int rc = parse_fields(&parser, &perftools__profiles__profile__descriptor, 0, '\0');

	if (rc < 0)
		return error_set(err, rc, "line %zu: %s", parser.line.number, err->text);
	return pprof_parse(import, (struct bytes){ parser.levels->items, parser.levels->count },
			   err);
}

/* Such as `function<void>;b 5`. Here, a number follows a colon or is in a list or a comment. */
static bool starts_like_folded(struct bytes head)
{
	SCOPED(text_list_deinit) text_list lines = { 0 };

	head_lines(head, 1, &lines);
	const char *line = lines.count ? lines.items[0] : "";
	const char *count = folded_find_count(line, strlen(line));

	if (!count || (strchr(line, '#') && strcspn(line, "#") < strcspn(line, ";")))
		return false;
	while (count > line && isblank((unsigned char)count[-1]))
		count--;
	return count > line && !strchr(":,[-", count[-1]);
}

bool textproto_matches(struct bytes head)
{
	head = head_skip_comments(head);
	AUTO_FREE char *start = xstrndup((const char *)head.data, head.size < 80 ? head.size : 80);
	const char *after = start + word_length(start);

	if (!find_field(&perftools__profiles__profile__descriptor, start, after - start))
		return false;
	after += strspn(after, " \t\r\n");
	if (*after == ':')
		after += 1 + strspn(after + 1, " \t\r\n");
	else if (*after != '{' && *after != '<')
		return false;
	return *after && strchr("{<[\"'-0123456789", *after) && !starts_like_folded(head);
}
