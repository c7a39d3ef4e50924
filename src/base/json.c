#include "base/json.h"

#include <math.h>
#include <yajl/yajl_gen.h>

#include "base/text.h"

static void print(void *to, const char *text, size_t length)
{
	fwrite_unlocked(text, 1, length, to);
}

void json_init(struct json *json, FILE *to, bool is_indented)
{
	json->generator = yajl_gen_alloc(NULL);
	if (!json->generator)
		abort();
	yajl_gen_config(json->generator, yajl_gen_print_callback, print, to);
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
	AUTO_FREE char *valid = text_to_utf8(text);

	yajl_gen_string(json->generator, (const unsigned char *)valid, strlen(valid));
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

	after_key(json, key);
	if (!isfinite(number)) {
		yajl_gen_null(json->generator);
		return;
	}
	/* yajl's own 20 digits would turn 0.1 into 0.10000000000000000555. */
	snprintf(text, sizeof(text), "%.15g", number);
	if (strtod(text, NULL) != number)
		snprintf(text, sizeof(text), "%.17g", number);
	yajl_gen_number(json->generator, text, strlen(text));
}

void json_bool(struct json *json, const char *key, bool value)
{
	yajl_gen_bool(after_key(json, key), value);
}
