/* The compact rules of x86-64. */
#include "unwind/rule.h"

#include <dwarf.h>

static const struct rule complex_rule = { .kind = RULE_COMPLEX };

static bool fits(int64_t offset)
{
	return offset >= INT32_MIN && offset <= INT32_MAX;
}

/* Matches DW_OP_breg`base` OFFSET, followed by exactly `tail`. */
static bool matches(struct bytes expression, uint8_t base, const char *tail, int64_t *offset)
{
	struct cursor c = cursor_at(expression, 0);
	bool is_base = cursor_u8(&c) == DW_OP_breg0 + base;

	*offset = cursor_sleb(&c);
	size_t size = strlen(tail);

	return is_base && !c.failed && fits(*offset) && cursor_left(&c) == size &&
	       !memcmp(expression.data + c.at, tail, size);
}

#define DEREF "\x06"

/* The linker's: sp + 8 + (((ip & 15) >= THRESHOLD) << 3). Returns the threshold, or 0. */
static int plt_threshold(struct bytes expression)
{
	static const uint8_t head[] = {
		DW_OP_breg0 + REGISTER_SP, 8, DW_OP_breg0 + REGISTER_IP, 0, DW_OP_lit15, DW_OP_and
	};
	static const uint8_t tail[] = { DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus };

	if (expression.size != sizeof(head) + 1 + sizeof(tail) ||
	    memcmp(expression.data, head, sizeof(head)) != 0 ||
	    memcmp(expression.data + sizeof(head) + 1, tail, sizeof(tail)) != 0)
		return 0;
	int threshold = expression.data[sizeof(head)] - DW_OP_lit0;

	return threshold > 0 && threshold < 16 ? threshold : 0;
}

static struct rule or_complex(struct rule rule)
{
	return rule.kind == RULE_NONE ? complex_rule : rule;
}

/* [register + PLACE] + OFFSET, as in OpenSSL and OCaml, or [[register + PLACE] + 0] + OFFSET. */
static struct rule rule_by_loads(struct bytes expression)
{
	struct cursor c = cursor_at(expression, 0);
	uint32_t number = cursor_u8(&c) - DW_OP_breg0;
	int64_t place = cursor_sleb(&c);
	uint64_t offset = 0;
	int loads = 0;

	for (; loads < 2 && !offset && cursor_left(&c); loads++) {
		if (cursor_uint(&c, 2) != (DW_OP_deref | DW_OP_plus_uconst << 8))
			return complex_rule;
		offset = cursor_uleb(&c);
	}
	return !loads || c.failed || cursor_left(&c)
		       ? complex_rule
		       : or_complex(rule_by_register(number, loads, place, (int64_t)offset));
}

static struct rule compact_cfa(const struct cfi_rule *cfa)
{
	int64_t offset = cfa->offset;

	if (cfa->kind == CFI_IS_REGISTER && cfa->source == REGISTER_SP && offset > 0 &&
	    fits(offset))
		return (struct rule){ .kind = RULE_SP, .offset = (int32_t)offset };
	if (cfa->kind == CFI_IS_REGISTER && cfa->source == REGISTER_FP && fits(offset))
		return (struct rule){ .kind = RULE_FP, .offset = (int32_t)offset };
	if (cfa->kind == CFI_IS_REGISTER)
		return or_complex(rule_by_register(cfa->source, false, 0, offset));
	if (cfa->kind != CFI_IS_EXPRESSION)
		return complex_rule;
	if (matches(cfa->expression, REGISTER_FP, DEREF, &offset))
		return (struct rule){ .kind = RULE_AT_FP, .offset = (int32_t)offset };
	int threshold = plt_threshold(cfa->expression);

	return threshold ? (struct rule){ .kind = RULE_PLT, .offset = threshold }
			 : rule_by_loads(cfa->expression);
}

static bool is_saved_at(const struct cfi_rule *rule, uint8_t base, int64_t expected)
{
	int64_t offset;

	return rule->kind == CFI_AT_EXPRESSION && matches(rule->expression, base, "", &offset) &&
	       offset == expected;
}

struct rule rule_from_row(const struct cfi_row *row)
{
	const struct cfi_rule *ip = &row->rules.registers[REGISTER_IP];
	const struct cfi_rule *fp = &row->rules.registers[REGISTER_FP];

	if (ip->kind == CFI_UNDEFINED)
		return (struct rule){ .kind = RULE_ROOT };
	if (row->is_signal_frame)
		return is_saved_at(ip, REGISTER_SP, SIGNAL_CONTEXT_IP)
			       ? (struct rule){ .kind = RULE_SIGNAL }
			       : complex_rule;
	if (ip->kind != CFI_AT_CFA_OFFSET || ip->offset != -8 || !row_has_usual_sp(row))
		return complex_rule;
	struct rule rule = compact_cfa(&row->rules.cfa);

	if (rule.kind == RULE_AT_FP)
		return is_saved_at(fp, REGISTER_FP, 0) ? rule : complex_rule;
	if (fp->kind == CFI_UNCHANGED || rule.kind == RULE_COMPLEX)
		return rule;
	if (fp->kind != CFI_AT_CFA_OFFSET || fp->offset >= 0 || fp->offset < -8L * UINT8_MAX ||
	    fp->offset % 8)
		return complex_rule;
	rule.fp_slot = -fp->offset / 8;
	return rule;
}

void rule_describe_frame(struct rule rule, struct cfi_rules *rules)
{
	rules->cfa.offset = rule.offset;
	if (rule.kind == RULE_REGISTER)
		rules->cfa =
			(struct cfi_rule){ rule.by.loads ? CFI_IS_SAVED_POINTER : CFI_IS_REGISTER,
					   rule.by.number, 8L * rule.by.words,
					   .place = 8 * rule.by.place };
	/* With nothing on the stack, it has saved no register, and so left its caller's alone. */
	if (rule.kind == RULE_SP && rule.offset == 8)
		memset(rules->registers, 0, sizeof(rules->registers));
	rules->registers[REGISTER_IP] = cfi_saved_at(-8);
	if (rule.fp_slot)
		rules->registers[REGISTER_FP] = cfi_saved_at(-8L * rule.fp_slot);
}

void rule_describe_signal_frame(struct cfi_rules *rules)
{
	rules->registers[REGISTER_IP] = cfi_saved_at(SIGNAL_CONTEXT_IP);
	rules->registers[REGISTER_SP] = cfi_saved_at(SIGNAL_CONTEXT_SP);
	rules->registers[REGISTER_FP] = cfi_saved_at(SIGNAL_CONTEXT_FP);
}

struct rule rule_of_go_frame(int32_t stack_size, int32_t first_size, enum rule_kind kind)
{
	(void)first_size;
	if (!stack_size)
		return (struct rule){ .kind = RULE_SP, .offset = 8 };
	return (struct rule){ .kind = kind,
			      .fp_slot = 2,
			      .offset = kind == RULE_FP ? 16 : stack_size + 8 };
}
