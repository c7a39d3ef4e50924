#include "base/json.h"

#include <math.h>
#include <yajl/yajl_gen.h>

#include "base/text.h"

/* yajl escapes only C0. It never parts the bytes of a character. */
static void print(void *context, const char *text, size_t length)
{
	const struct json *json = context;

	if (!json->may_have_controls) {
		fwrite_unlocked(text, 1, length, json->to);
		return;
	}
	for (size_t at = 0; at < length;) {
		uint32_t code;
		size_t size = (uint8_t)text[at] < 0x7f ? 0 : text_control_at(text + at, &code);

		if (size)
			fprintf(json->to, "\\u%04x", code);
		else
			putc_unlocked(text[at], json->to);
		at += size ?: 1;
	}
}

void json_init(struct json *json, FILE *to, bool is_indented)
{
	*json = (struct json){ .generator = yajl_gen_alloc(NULL), .to = to };
	if (!json->generator)
		abort();
	yajl_gen_config(json->generator, yajl_gen_print_callback, print, json);
	yajl_gen_config(json->generator, yajl_gen_beautify, is_indented);
	yajl_gen_config(json->generator, yajl_gen_indent_string, "  ");
}

void json_deinit(struct json *json)
{
	if (json->generator)
		yajl_gen_free(TAKE(json->generator));
}

static void put_text(struct json *json, const char *text)
{
	size_t plain = 0;

	while (text[plain] && (uint8_t)text[plain] < 0x7f)
		plain++;
	if (!text[plain]) {
		yajl_gen_string(json->generator, (const unsigned char *)text, plain);
		return;
	}
	AUTO_FREE char *valid = text_to_utf8(text);

	json->may_have_controls = true;
	yajl_gen_string(json->generator, (const unsigned char *)valid, strlen(valid));
	json->may_have_controls = false;
}

static yajl_gen after_key(struct json *json, const char *key)
{
	if (key)
		put_text(json, key);
	return json->generator;
}

void json_begin_object(struct json *json, const char *key)
{
	yajl_gen_map_open(after_key(json, key));
}

void json_end_object(struct json *json)
{
	yajl_gen_map_close(json->generator);
}

void json_begin_array(struct json *json, const char *key)
{
	yajl_gen_array_open(after_key(json, key));
}

void json_end_array(struct json *json)
{
	yajl_gen_array_close(json->generator);
}

void json_text(struct json *json, const char *key, const char *text)
{
	after_key(json, key);
	if (text)
		put_text(json, text);
	else
		yajl_gen_null(json->generator);
}

void json_integer(struct json *json, const char *key, int64_t number)
{
	yajl_gen_integer(after_key(json, key), number);
}

void json_number(struct json *json, const char *key, double number)
{
	char text[32];

	if (!isfinite(number))
		return json_text(json, key, NULL);
	/* yajl's own 20 digits would turn 0.1 into 0.10000000000000000555. */
	snprintf(text, sizeof(text), "%.15g", number);
	if (strtod(text, NULL) != number)
		snprintf(text, sizeof(text), "%.17g", number);
	json_verbatim(json, key, text);
}

void json_bool(struct json *json, const char *key, bool value)
{
	yajl_gen_bool(after_key(json, key), value);
}

void json_verbatim(struct json *json, const char *key, const char *value)
{
	yajl_gen_number(after_key(json, key), value, strlen(value));
}

const char *json_spell_thousandths(int64_t number, char buffer[JSON_THOUSANDTHS_SIZE])
{
	uint64_t left = number < 0 ? -(uint64_t)number : (uint64_t)number;
	char *end = buffer + JSON_THOUSANDTHS_SIZE - 1, *at = end;

	*end = '\0';
	for (int place = 0; place < 3; place++, left /= 10)
		if (left % 10 || at < end)
			*--at = (char)('0' + left % 10);
	if (at < end)
		*--at = '.';
	do
		*--at = (char)('0' + left % 10);
	while (left /= 10);
	if (number < 0)
		*--at = '-';
	return at;
}

void json_thousandths(struct json *json, const char *key, int64_t number)
{
	char buffer[JSON_THOUSANDTHS_SIZE];

	json_verbatim(json, key, json_spell_thousandths(number, buffer));
}

char *json_quote(const char *text)
{
	char *quoted = NULL;
	size_t size;
	FILE *to = xopen_memstream(&quoted, &size);
	struct json json;

	json_init(&json, to, false);
	json_text(&json, NULL, text);
	json_deinit(&json);
	fclose(to);
	return xreallocarray(quoted, size + 1, 1);
}
