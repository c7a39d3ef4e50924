/* Evaluates the DWARF expressions that CFI has. Any bytes are safe. */
#pragma once

#include "base/cursor.h"
#include "unwind/machine.h"

enum evaluation {
	EVALUATED,
	EVALUATION_LACKS_MEMORY,
	EVALUATION_FAILED,
};

/* `cfa`, unless NULL, is pushed first. */
enum evaluation expression_evaluate(struct bytes expression, const struct registers *registers,
				    const struct stack_copy *stack, const uint64_t *cfa,
				    uint64_t *result);
