/* What the commands that deal in names share: where symbols come from, and what is said of them. */
#pragma once

#include "symbol/binaries.h"
#include "symbol/object_notes.h"

#define SYMBOL_OPTIONS_HELP                                                                        \
	"      --debuginfod[=URL] download missing debug files, from URL or DEBUGINFOD_URLS\n"

/* The values of the long options; a command's own follow. */
enum {
	OPTION_BINARY_CACHE = 256,
	OPTION_DEBUGINFOD,
	OPTION_FIRST_FREE,
};

#define SYMBOL_OPTIONS                                                                             \
	{ "binary-cache", required_argument, NULL, OPTION_BINARY_CACHE },                          \
	{                                                                                          \
		"debuginfod", optional_argument, NULL, OPTION_DEBUGINFOD                           \
	}

/* All zeros is neither a cache nor a server. It must not move once it is opened. */
struct symbol_options {
	struct binary_sources sources;
	bool wants_debuginfod;
	const char *urls;
	struct debuginfod debuginfod;
};

/* For either option; the value is in optarg. Fails for wrong usage. */
int symbols_take_option(struct symbol_options *options, int option, struct error *err);

/* Refuses what would only fail later. */
int symbols_open(struct symbol_options *options, bool writes_cache, struct error *err);
void symbols_deinit(struct symbol_options *options);

/* Gets the debug files that are missing, and says what went wrong with a server. */
void symbols_complete(struct symbol_options *options, struct binaries *binaries,
		      const struct profile *profile);

void symbols_say_server_problem(struct symbol_options *options);

/* Says what was stored and what was not. Returns the exit status. */
int symbols_archive(const struct symbol_options *options, struct binaries *binaries,
		    const struct profile *profile);

void symbols_print_notes(const object_notes *notes, const struct profile *profile);
