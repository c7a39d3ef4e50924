/* Where the user wants symbols to come from, and the messages about getting them. */
#pragma once

#include "symbol/binaries.h"
#include "symbol/object_notes.h"

/* All zeros is neither a cache nor a server. It must not move once it is opened. */
struct symbol_options {
	struct binary_sources sources;
	bool wants_debuginfod;
	const char *urls;
	struct debuginfod debuginfod;
};

/* Refuses what would only fail later. */
int symbols_open(struct symbol_options *options, bool writes_cache, struct error *err);
void symbols_deinit(struct symbol_options *options);

/* Gets the debug files that are missing, and says what went wrong with a server. */
void symbols_complete(struct symbol_options *options, struct binaries *binaries,
		      const struct profile *profile);

void symbols_say_server_problem(struct symbol_options *options);

/* Says what was stored and what was not. Returns whether all was. */
bool symbols_archive(const struct symbol_options *options, struct binaries *binaries,
		     const struct profile *profile);

void symbols_print_notes(const object_notes *notes, const struct profile *profile);
