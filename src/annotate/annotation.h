/*
 * One function's lines or instructions, with amounts. annotation_build() needs only the profile.
 * The other steps are optional, and read files that the profile names. Any thread may use its own.
 */
#pragma once

#include "analysis/query.h"
#include "analysis/table/function_files.h"
#include "annotate/source_file.h"
#include "profile/frames.h"
#include "symbol/binaries.h"

struct annotated_weight {
	int64_t self;	    /* in samples whose leaf it is */
	int64_t total;	    /* in samples that have it anywhere, counted once each */
	const char *callee; /* where most of the difference is, or NULL */
};

struct annotated_line {
	uint32_t file; /* an index of the files */
	uint32_t line; /* 0 if unknown */
	struct annotated_weight weight;
	bool is_start; /* of the function */
};

struct annotated_file {
	const char *name; /* as the profile has it; "" if unknown */
	uint32_t mapping; /* of some code from it */
	int64_t total;
	struct source_file source; /* empty until it is read */
	char *note;		   /* why it has no text, or why the text may not fit; or NULL */
};

struct instruction {
	uint64_t elf_vaddr;
	const char *text;
	const char *target;  /* the function that it calls or jumps to, or NULL */
	const char *inlined; /* the innermost function that was inlined there, or NULL */
	uint32_t file, line; /* as for a line. They are the function's own, and not of `inlined` */
	struct annotated_weight weight;
	bool follows_gap; /* some before it are left out */
};

/* A stretch of code: the function, a part that the compiler split off, or one that inlined it. */
struct code_block {
	const char *symbol, *object;
	VEC(struct instruction) instructions;
};

/* All zeros is an empty one. The profile and the query's lists must outlive it. */
struct annotation {
	const char *function, *only_file;
	struct annotated_weight weight;
	int64_t profile_total;
	VEC(struct annotated_file) files;
	VEC(struct annotated_line) lines; /* those of the heaviest file first */
	VEC(struct code_block) blocks;	  /* heaviest first */
	text_list notes;		  /* on instructions that are missing */

	const struct profile *profile;
	struct view_query query;
	struct frame_table frames; /* has all texts */
	struct intmap file_numbers;
	struct function_files function_files;
};

/*
 * Finds the lines that have samples, of the functions with exactly this name, inlined or not.
 * `file` is NULL for those of any file. There are no lines if no sample has such a function.
 */
int annotation_build(const struct profile *profile, const struct view_query *query,
		     const char *name, const char *file, struct annotation *annotation,
		     struct error *err);
void annotation_deinit(struct annotation *annotation);

/* Fails if it finds none, and says why. Call it before annotation_add_source(). */
int annotation_add_instructions(struct annotation *annotation, const struct binary_sources *sources,
				struct error *err);

/*
 * Reads the files as source_file_read() does, and adds the function's lines that have no samples.
 * Whoever gets the result gets a part of those files.
 */
void annotation_add_source(struct annotation *annotation, const struct source_folders *folders);

/* NULL if it was not read. */
const char *annotation_line_text(const struct annotation *annotation, uint32_t file, uint32_t line);

/*
 * {function, self, total, sample_type, unit, profile_total, files: [{file, path, note}], lines:
 * [{file, line, self, total, callee, text}]}. With instructions also {notes, instructions:
 * [{symbol, object, address, instruction, target, inlined, follows_gap, file, line, self, total,
 * callee, text}]}.
 */
void annotation_write_json(const struct annotation *annotation, FILE *to);
