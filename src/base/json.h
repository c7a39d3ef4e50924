/*
 * Writes JSON to a stream. Text that is not UTF-8 gets \xNN for its bad bytes, as in profiles.
 * Every character that could act on a terminal is written as an escape.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* It must not move between its init and its deinit. */
struct json {
	struct yajl_gen_t *generator;
	FILE *to;
	bool may_have_controls; /* whether the text that is being written needs a look */
};

/* Failures to write show in ferror(to). The nesting may be 127 deep. */
void json_init(struct json *json, FILE *to, bool is_indented);
void json_deinit(struct json *json);

/* `key` is the member's name inside an object, and NULL anywhere else. */
void json_begin_object(struct json *json, const char *key);
void json_end_object(struct json *json);
void json_begin_array(struct json *json, const char *key);
void json_end_array(struct json *json);

/* A NULL text, and a number that is not finite, are written as null. */
void json_text(struct json *json, const char *key, const char *text);
void json_integer(struct json *json, const char *key, int64_t number);
void json_number(struct json *json, const char *key, double number);
void json_bool(struct json *json, const char *key, bool value);

/* `value` is valid JSON already. */
void json_verbatim(struct json *json, const char *key, const char *value);

/* Writes number / 1000 exactly, as for microseconds from nanoseconds. */
void json_thousandths(struct json *json, const char *key, int64_t number);

/* The same as a text, which lies somewhere in `buffer`. */
#define JSON_THOUSANDTHS_SIZE 24
const char *json_spell_thousandths(int64_t number, char buffer[JSON_THOUSANDTHS_SIZE]);

/* A text as JSON, for what nests too deep to be written here. The caller frees it. */
char *json_quote(const char *text);
