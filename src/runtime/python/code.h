/* Reads the description of a code object. Its contents may be any bytes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/cursor.h"
#include "bpf/runtime/python/shared.h"

/* In UTF-8. The caller frees them. The name is a qualified one from 3.11 on. */
char *python_code_name(const struct python_code *code);
char *python_code_file(const struct python_code *code);

/* Of the instruction at a struct walked_frame's `place`; 0 if it has none. */
int64_t python_code_line(const struct python_code *code, int32_t place);

/* Whether it is the interpreter's own stand-in, which tracebacks leave out too. */
bool python_code_is_shim(const struct python_code *code);

/* The characters of a str, each of `width` bytes, as UTF-8. The caller frees it. */
char *python_decode(struct bytes text, size_t width);
