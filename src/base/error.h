/* Functions fail with a negative errno, and explain through their caller's buffer. */
#pragma once

#include <errno.h>
#include <string.h>

struct error {
	char text[1024];
};

/* This sets the text alone. Functions that fail use the macros below. */
void error_format(struct error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Yields `code`. The arguments may include err->text, to add context to an earlier message. */
#define error_set(err, code, ...)                                                                  \
	({                                                                                         \
		int error_code = (code);                                                           \
		error_format((err), __VA_ARGS__);                                                  \
		error_code;                                                                        \
	})

/* The description of an errno alone, for a caller that adds the context. Yields -number. */
#define error_set_bare(err, number) error_set(err, -(number), "%s", strerror(number))

/* Appends errno's description, and yields -errno. */
#define error_from_errno(err, ...)                                                                 \
	({                                                                                         \
		int error_number = errno;                                                          \
		error_format((err), __VA_ARGS__);                                                  \
		error_format((err), "%s: %s", (err)->text, strerror(error_number));                \
		error_number > 0 ? -error_number : -1;                                             \
	})
