/*
 * What all fuzz targets share. A target is a file fuzz_NAME.c that defines fuzz_one(). Its seeds
 * are the files in seeds/NAME, and those that make_seeds.py makes.
 */
#pragma once

#include "base/cursor.h"
#include "object/object.h"

void fuzz_one(struct bytes input);

/* Ends the run as a finding. */
#define require(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
__attribute__((noreturn)) void fuzz_fail(const char *file, int line, const char *condition);

/* A copy that ends at the first NUL. The caller frees it. */
char *fuzz_text(struct bytes input);

/* Cuts off and returns all from the first `marker` on; nothing if there is none. */
struct bytes fuzz_cut(struct bytes *input, const char *marker);

/* Reads a string to its end, so that a stray pointer shows. It may be NULL. */
void fuzz_touch(const char *text);

/* An anonymous file, for what takes a descriptor or a path. */
struct fuzz_file {
	int fd;
	char path[32];
};

struct fuzz_file fuzz_file_of(struct bytes contents);
void fuzz_file_close(struct fuzz_file *file);

/* NULL unless the input is an ELF file. */
struct object *fuzz_object(struct bytes input);

/* A stream that throws everything away. It is never closed. */
FILE *fuzz_sink(void);

/*
 * Runs a command of ctprof's, with the words up to a NULL, and returns its exit status. What it
 * prints must not be able to act on a terminal.
 */
struct command;
int fuzz_command(const struct command *command, const char *const *words);

/*
 * An input may name any path, and none of the machine's files is opened for it. These stand in:
 * the contents of every file that ctprof seeks, and all that every symbol worker answers.
 */
extern struct bytes fuzz_sought_file, fuzz_worker_answers;

/* Reads a profile in the format that it seems to be, and in these; then writes and shows it. */
void fuzz_profile(struct bytes input, const char *const *format_names);

/* Makes the kernel's rules for an object's code, and walks stacks through it. */
void fuzz_unwinding(const struct object *object);
