#include "cli/option/config_file.h"

#include <errno.h>

#include "base/input.h"
#include "base/text.h"

#define BLANKS " \t"
#define COMMENT_SIGNS "#;"

static const struct quotes {
	const char *open, *close;
} all_quotes[] = { { "\"", "\"" }, { "'", "'" }, { "\u201c", "\u201d" }, { "\u2018", "\u2019" } };

/* Takes off its quotes or its comment, in place. NULL if a quote is not closed. */
static char *bare_value(char *text)
{
	for (const struct quotes *quotes = all_quotes; quotes < all_quotes + ARRAY_SIZE(all_quotes);
	     quotes++) {
		if (!text_starts_with(text, quotes->open))
			continue;
		text += strlen(quotes->open);
		char *end = strstr(text, quotes->close);
		const char *rest = end ? text_trim(end + strlen(quotes->close)) : NULL;

		if (!rest || (*rest && !strchr(COMMENT_SIGNS, *rest)))
			return NULL;
		*end = '\0';
		return text;
	}
	for (char *at = text; *at; at++) {
		if (strchr(COMMENT_SIGNS, *at) && (at == text || strchr(BLANKS, at[-1]))) {
			*at = '\0';
			break;
		}
	}
	return text_trim(text);
}

static int take_line(char *line, config_handler *handle, void *context, struct error *err)
{
	text_plain_spaces(line, strlen(line));
	char *key = text_trim(line);

	if (!*key || strchr(COMMENT_SIGNS, *key))
		return 0;
	key += strspn(key, "-");
	char *key_end = key + strcspn(key, BLANKS "=:");
	char *value = key_end + strspn(key_end, BLANKS);
	bool has_sign = *value == '=' || *value == ':';

	if (key_end == key)
		return error_set(err, -EINVAL, "it names no setting");
	value = bare_value(value + has_sign + strspn(value + has_sign, BLANKS));
	if (!value)
		return error_set(err, -EINVAL, "a quoted value must end with its quote");
	bool has_value = has_sign || *value;

	*key_end = '\0';
	for (char *at = key; (at = strchr(at, '_'));)
		*at = '-';
	return handle(context, key, has_value ? value : NULL, err);
}

int config_file_read(const char *path, config_handler *handle, void *context, struct error *err)
{
	AUTO(input_free) struct input *input = NULL;
	struct input_line line = { 0 };
	int rc = input_open(path, &input, err);

	while (rc == 0 && input_next_line(input, &line))
		if (take_line(line.text, handle, context, err) < 0)
			return error_set(err, -EINVAL, "%s, line %zu: %s", input_name(path),
					 line.number, err->text);
	rc = rc ?: input_status(input, err);
	return rc < 0 ? error_set(err, -EIO, "cannot read %s: %s", input_name(path), err->text) : 0;
}
