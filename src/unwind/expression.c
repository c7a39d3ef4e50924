#include "unwind/expression.h"

#include <dwarf.h>

#define MAX_OPERANDS 64
#define MAX_STEPS 1024

struct evaluator {
	struct cursor code; /* fails on any error */
	const struct registers *registers;
	const struct stack_copy *stack;
	uint64_t operands[MAX_OPERANDS];
	size_t depth;
	bool lacks_memory;
};

static void push(struct evaluator *e, uint64_t value)
{
	if (e->depth == MAX_OPERANDS)
		cursor_fail(&e->code);
	else
		e->operands[e->depth++] = value;
}

static uint64_t peek(struct evaluator *e, size_t below_top)
{
	if (below_top < e->depth)
		return e->operands[e->depth - 1 - below_top];
	cursor_fail(&e->code);
	return 0;
}

static uint64_t pop(struct evaluator *e)
{
	uint64_t value = peek(e, 0);

	e->depth -= e->depth > 0;
	return value;
}

static uint64_t register_plus_offset(struct evaluator *e, uint64_t number)
{
	uint64_t offset = cursor_sleb(&e->code), value = 0;

	if (!registers_get(e->registers, number, &value))
		cursor_fail(&e->code);
	return value + offset;
}

static uint64_t dereference(struct evaluator *e, size_t size)
{
	uint64_t address = pop(e), value = 0;

	if (e->code.failed || size > sizeof(value)) {
		cursor_fail(&e->code);
	} else if (!stack_copy_read(e->stack, address, size, &value)) {
		e->lacks_memory = true;
		cursor_fail(&e->code);
	}
	return value;
}

static uint64_t combine(struct evaluator *e, uint8_t op)
{
	uint64_t b = pop(e), a = pop(e);
	int64_t signed_a = (int64_t)a, signed_b = (int64_t)b;

	switch (op) {
	case DW_OP_and:
		return a & b;
	case DW_OP_or:
		return a | b;
	case DW_OP_xor:
		return a ^ b;
	case DW_OP_plus:
		return a + b;
	case DW_OP_minus:
		return a - b;
	case DW_OP_mul:
		return a * b;
	case DW_OP_shl:
		return b < 64 ? a << b : 0;
	case DW_OP_shr:
		return b < 64 ? a >> b : 0;
	case DW_OP_shra:
		return signed_a >> (b < 64 ? b : 63);
	case DW_OP_eq:
		return a == b;
	case DW_OP_ne:
		return a != b;
	case DW_OP_lt:
		return signed_a < signed_b;
	case DW_OP_le:
		return signed_a <= signed_b;
	case DW_OP_gt:
		return signed_a > signed_b;
	case DW_OP_ge:
		return signed_a >= signed_b;
	default:
		break;
	}
	if (op == DW_OP_mod && b)
		return a % b;
	if (op == DW_OP_div && b)
		return signed_b == -1 ? -a : (uint64_t)(signed_a / signed_b);
	cursor_fail(&e->code);
	return 0;
}

/* For the operations that push one value. */
static uint64_t compute(struct evaluator *e, uint8_t op)
{
	struct cursor *c = &e->code;

	switch (op) {
	case DW_OP_lit0 ... DW_OP_lit31:
		return op - DW_OP_lit0;
	case DW_OP_const1u ... DW_OP_const8s: {
		size_t index = op - DW_OP_const1u, size = (size_t)1 << index / 2;

		return index % 2 ? (uint64_t)cursor_int(c, size) : cursor_uint(c, size);
	}
	case DW_OP_constu:
		return cursor_uleb(c);
	case DW_OP_consts:
		return cursor_sleb(c);
	case DW_OP_breg0 ... DW_OP_breg31:
		return register_plus_offset(e, op - DW_OP_breg0);
	case DW_OP_bregx:
		return register_plus_offset(e, cursor_uleb(c));
	case DW_OP_dup:
		return peek(e, 0);
	case DW_OP_over:
		return peek(e, 1);
	case DW_OP_pick:
		return peek(e, cursor_u8(c));
	case DW_OP_deref:
		return dereference(e, 8);
	case DW_OP_deref_size:
		return dereference(e, cursor_u8(c));
	case DW_OP_plus_uconst:
		return pop(e) + cursor_uleb(c);
	case DW_OP_neg:
		return -pop(e);
	case DW_OP_not:
		return ~pop(e);
	case DW_OP_abs:
		return (int64_t)peek(e, 0) < 0 ? -pop(e) : pop(e);
	default:
		return combine(e, op);
	}
}

static void execute(struct evaluator *e, uint8_t op)
{
	if (op == DW_OP_skip || op == DW_OP_bra) {
		int64_t distance = cursor_int(&e->code, 2);

		if ((op == DW_OP_skip || pop(e)) && !e->code.failed)
			e->code = cursor_at(e->code.bytes, e->code.at + distance);
	} else if (op == DW_OP_swap || op == DW_OP_rot) {
		uint64_t top = pop(e), second = pop(e), third = op == DW_OP_rot ? pop(e) : 0;

		push(e, top);
		if (op == DW_OP_rot)
			push(e, third);
		push(e, second);
	} else if (op == DW_OP_drop) {
		pop(e);
	} else if (op != DW_OP_nop) {
		push(e, compute(e, op));
	}
}

enum evaluation expression_evaluate(struct bytes expression, const struct registers *registers,
				    const struct stack_copy *stack, const uint64_t *cfa,
				    uint64_t *result)
{
	struct evaluator e = { cursor_at(expression, 0), registers, stack, .depth = 0 };

	if (cfa)
		push(&e, *cfa);
	for (int steps = 0; cursor_left(&e.code); steps++) {
		if (steps == MAX_STEPS)
			return EVALUATION_FAILED;
		execute(&e, cursor_u8(&e.code));
	}
	*result = pop(&e);
	if (e.lacks_memory)
		return EVALUATION_LACKS_MEMORY;
	return e.code.failed ? EVALUATION_FAILED : EVALUATED;
}
