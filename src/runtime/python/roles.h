/* What the interpreter's native functions are to a reader of Python stacks. */
#pragma once

#define PYTHON_EVALUATION_FUNCTION "_PyEval_EvalFrameDefault"

/* The later a role, the less its frames tell, and the sooner they are hidden. */
enum python_role {
	PYTHON_ROLE_FOREIGN, /* not the interpreter's */
	PYTHON_ROLE_WORK,
	PYTHON_ROLE_UNNAMED, /* the interpreter's, but without a symbol */
	PYTHON_ROLE_CALL,    /* it only passes a call on */
	PYTHON_ROLE_EVALUATION,
};

enum python_role python_role_of(const char *symbol);
