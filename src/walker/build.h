/* What an object's symbols say about the interpreter in it. */
#pragma once

#include "object/defined_symbols.h"
#include "unwind/info.h"

/*
 * What a native function is to a reader of the runtime's stacks. The later a role, the less its
 * frames tell, and the sooner they are hidden.
 */
enum role {
	ROLE_FOREIGN, /* not the interpreter's */
	ROLE_WORK,
	ROLE_UNNAMED,	 /* the interpreter's, but without a symbol */
	ROLE_CALL,	 /* it only passes a call on */
	ROLE_EVALUATION, /* it runs the runtime's frames, which take its place */
};

struct role_range {
	uint64_t start, end;
	enum role role;
};

/* The first field of a runtime's own struct. Addresses are the object's own. */
struct build {
	bool is_interpreter; /* else it only holds copies of an interpreter's variables */
	char *path;
	char *problem; /* why its frames cannot be walked; or NULL */
	VEC(struct role_range) functions;
	size_t sorted_count;
	struct role_range recent[512]; /* answers of build_role(), by a hash */
};

/* It frees the runtime's whole struct. */
void build_free(struct build *build);
DEFINE_AUTO(build_free, struct build *)

/* Of aliases, the later role holds. */
void build_add_function(struct build *build, uint64_t start, uint64_t end, enum role role);

/* Gives a function's role to the parts that the compiler has moved out of it, named or not. */
void build_add_split_parts(struct build *build, struct unwind_info *info,
			   struct role_range function);

enum role build_role(struct build *build, uint64_t elf_vaddr);
