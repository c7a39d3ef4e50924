/*
 * A file or pipe as people have it: gzipped or not, and if it is text, with any byte order mark and
 * line ends. Readers see its contents only. A failure looks like the end, and sticks.
 */
#pragma once

#include "base/cursor.h"
#include "base/error.h"
#include "base/memory.h"

#define INPUT_HEAD_SIZE ((size_t)1 << 20)
#define INPUT_MAX_LINE ((size_t)64 << 20)
#define INPUT_MAX_WHOLE ((size_t)1 << 30)

struct input;

/* "-" is stdin. */
int input_open(const char *path, struct input **out, struct error *err);
void input_free(struct input *input);
DEFINE_AUTO(input_free, struct input *)

/* What to call a path in a message. */
static inline const char *input_name(const char *path)
{
	return strcmp(path, "-") != 0 ? path : "stdin";
}

/* NULL for stdin. */
const char *input_path(const struct input *input);

/* 0, or the failure that ended it early. That is the cause of whatever a reader then says. */
int input_status(const struct input *input, struct error *err);

/* Fails for a decompression bomb. The sizes are those so far. */
int input_check_ratio(uint64_t packed_size, uint64_t size, struct error *err);

/* What these return is valid until the next of them is called. */

/* The next INPUT_HEAD_SIZE bytes or more, or all that is left. It consumes nothing. */
struct bytes input_peek(struct input *input);

/* The same, with `size` bytes or more. Later peeks get them too. */
struct bytes input_peek_far(struct input *input, size_t size);

/* The next bytes; none at the end. */
struct bytes input_block(struct input *input);

/* All that is left, up to INPUT_MAX_WHOLE. */
struct bytes input_whole(struct input *input);

struct input_line {
	char *text; /* without its line end; the caller may change it */
	size_t length;
	size_t number; /* from 1 */
	bool is_ended; /* false for a last line without a line end */
};

/* Returns false at the end. `line` starts as all zeros. A NUL byte is a failure. */
bool input_next_line(struct input *input, struct input_line *line);

/*
 * For an input of which nothing is consumed yet: a seekable descriptor of all its contents, at
 * offset 0, or a negative errno. A plain file is not copied. The caller closes it.
 */
int input_seekable_fd(struct input *input, struct error *err);
