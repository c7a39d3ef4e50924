/* What the interpreter's native functions are to a reader of Python stacks. */
#pragma once

#include "walker/build.h"

#define PYTHON_EVALUATION_FUNCTION "_PyEval_EvalFrameDefault"

enum role python_role_of(const char *symbol);
