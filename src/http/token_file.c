#include "http/token_file.h"

#include <ctype.h>
#include <errno.h>

#include "base/input.h"
#include "base/text.h"

/* Servers refuse much longer headers. */
#define MAX_LENGTH 8192

static int check(const char *text, bool is_first, struct error *err)
{
	if (!is_first)
		return error_set(err, -EINVAL, "it must hold one line, and has more");
	if (strlen(text) > MAX_LENGTH)
		return error_set(err, -EINVAL, "it is longer than %d bytes", MAX_LENGTH);
	for (; *text; text++)
		if (iscntrl((unsigned char)*text))
			return error_set(err, -EINVAL, "it holds a control character");
	return 0;
}

static int read_line(struct input *input, char **token, struct error *err)
{
	AUTO_FREE char *found = NULL;
	struct input_line line = { 0 };
	int rc = 0;

	while (rc == 0 && input_next_line(input, &line)) {
		const char *text = text_trim(line.text);

		if (*text && (rc = check(text, !found, err)) == 0 && !found)
			found = xstrdup(text);
	}
	if (rc == 0)
		rc = input_status(input, err);
	if (rc < 0)
		return rc;
	if (!found)
		return error_set(err, -EINVAL, "it is empty");
	*token = TAKE(found);
	return 0;
}

int http_token_read(const char *path, char **token, struct error *err)
{
	AUTO(input_free) struct input *input = NULL;
	int rc = input_open(path, &input, err);

	if (rc == 0)
		rc = read_line(input, token, err);
	if (rc < 0)
		return error_set(err, rc, "cannot take a secret from %s: %s", input_name(path),
				 err->text);
	return 0;
}
