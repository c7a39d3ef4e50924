/* Unwind rules for Go code, from its own table. Go has no .eh_frame. */
#pragma once

#include "object/go_table.h"
#include "unwind/code.h"

/* All zeros for an object that is not Go. */
struct go_rules {
	struct go_table table;
	struct go_offsets offsets; /* zeros if they could not be found */
};

void go_rules_init(struct go_rules *rules, const struct object *object);

/* The rule where the function has `stack_size` bytes on the stack, beside what its call pushed. */
struct rule go_rule(const struct go_rules *rules, const struct go_function *function,
		    int32_t stack_size);
