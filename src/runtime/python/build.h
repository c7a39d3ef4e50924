/* What an object's symbols and data say about the CPython in it. */
#pragma once

#include "object/object.h"
#include "runtime/python/offsets.h"
#include "runtime/python/roles.h"

struct python_function {
	uint64_t start, end;
	enum python_role role;
};

/* Addresses are the object's own, and 0 where it has no such symbol. */
struct python_build {
	/* A program that is linked with libpython may have its own copies of these two. */
	uint64_t runtime, code_type;

	bool is_interpreter;
	char *path;
	char *problem; /* why its frames cannot be walked; else NULL, and the rest is set */
	struct python_offsets offsets;
	struct python_function evaluation;
	VEC(struct python_function) functions; /* sorted */
	struct python_function recent[512];    /* answers of python_build_role(), by a hash */
};

/* NULL for an object that has nothing of Python. It does not refer to the object. */
struct python_build *python_build_read(const struct object *object);
void python_build_free(struct python_build *build);

/* For the parts of the evaluation function that a stripped object does not name. */
void python_build_add_evaluation(struct python_build *build, uint64_t start, uint64_t end);

enum python_role python_build_role(struct python_build *build, uint64_t elf_vaddr);

/* Whether a file's name is that of an interpreter. Others can be one too. */
bool python_is_likely_path(const char *path);
