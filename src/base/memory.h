/* Allocation that aborts on failure, and release at the end of a scope. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

/* Sizes that come from input must be checked against a limit before they get here. */
void *xmalloc(size_t size);
void *xcalloc(size_t count, size_t size);
void *xreallocarray(void *memory, size_t count, size_t size);
char *xstrdup(const char *text);
char *xstrndup(const char *text, size_t length);
char *xasprintf(const char *format, ...) __attribute__((format(printf, 1, 2)));
char *xvasprintf(const char *format, va_list arguments) __attribute__((format(printf, 1, 0)));

FILE *xopen_memstream(char **text, size_t *size);

/*
 * For a command with work to save: the first allocation that fails gets this reserve, and from then
 * on memory is short. Releasing returns whether the reserve was still there.
 */
void memory_keep_reserve(size_t size);
bool memory_release_reserve(void);
bool memory_is_short(void);

/* DEFINE_AUTO(thing_free, struct thing *) allows `AUTO(thing_free) struct thing *t = ...`. */
#define DEFINE_AUTO(release, type)                                                                 \
	static inline __attribute__((unused)) void auto_##release(type *variable)                  \
	{                                                                                          \
		if (*variable)                                                                     \
			release(*variable);                                                        \
	}
#define AUTO(release) __attribute__((cleanup(auto_##release)))

/* For a struct held by value, whose release function takes its address. */
#define SCOPED(deinit) __attribute__((cleanup(deinit)))

void free_pointer_at(void *variable);
void close_fd_at(int *fd);
#define AUTO_FREE SCOPED(free_pointer_at)
#define AUTO_CLOSE SCOPED(close_fd_at)

/* Moves ownership out of a guarded variable. */
#define TAKE(pointer)                                                                              \
	({                                                                                         \
		__auto_type taken = (pointer);                                                     \
		(pointer) = NULL;                                                                  \
		taken;                                                                             \
	})

static inline int take_fd(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}
