#include "unwind/arm64_rule.h"

#include "unwind/rule.h"

#define MAX_FRAME_SIZE (INT64_C(8) << 22)

static const struct rule complex_rule = { .kind = RULE_COMPLEX };

/* clang saves the two registers near the top of a frame of any size, and gcc near its bottom. */
struct rule rule_from_shape(struct frame_shape shape)
{
	struct rule rule = { .kind = shape.kind };

	if (shape.size < 0 || shape.size >= MAX_FRAME_SIZE || shape.size % 8)
		return complex_rule;
	rule.link = (struct link_frame){ shape.size / 8, 0, shape.saves_link, shape.saves_fp };
	if (!shape.saves_link && !shape.saves_fp)
		return rule;
	int64_t at = shape.saves_link ? shape.link_at : (int64_t)((uint64_t)shape.fp_at + 8);

	if (at > 0 || at < -shape.size || at % 8 || (shape.saves_fp && shape.fp_at != at - 8))
		return complex_rule;
	int64_t slot = at < 0 && at / 8 >= INT8_MIN ? at / 8 : (shape.size + at) / 8;

	rule.link.slot = (int32_t)slot;
	return slot > INT8_MAX ? complex_rule : rule;
}

struct rule rule_from_row(const struct cfi_row *row)
{
	const struct cfi_rule *cfa = &row->rules.cfa, *ip = &row->rules.registers[REGISTER_IP];
	const struct cfi_rule *fp = &row->rules.registers[REGISTER_FP];
	struct frame_shape shape = {
		.kind = cfa->source == REGISTER_FP ? RULE_FP : RULE_SP,
		.size = cfa->offset,
		.saves_link = ip->kind == CFI_AT_CFA_OFFSET,
		.saves_fp = fp->kind == CFI_AT_CFA_OFFSET,
		.link_at = ip->offset,
		.fp_at = fp->offset,
	};
	bool is_in_link = ip->kind == CFI_IS_REGISTER && ip->source == REGISTER_LINK;

	if (ip->kind == CFI_UNDEFINED)
		return (struct rule){ .kind = RULE_ROOT };
	if (row->is_signal_frame || !row_has_usual_sp(row) || cfa->kind != CFI_IS_REGISTER ||
	    (cfa->source != REGISTER_SP && cfa->source != REGISTER_FP) ||
	    !(shape.saves_link || is_in_link) || !(shape.saves_fp || fp->kind == CFI_UNCHANGED))
		return complex_rule;
	return rule_from_shape(shape);
}

void rule_describe_frame(struct rule rule, struct cfi_rules *rules)
{
	int64_t size = INT64_C(8) * rule.link.words;
	int64_t at = INT64_C(8) * rule.link.slot - (rule.link.slot < 0 ? 0 : size);

	rules->cfa.offset = size;
	rules->registers[REGISTER_IP] =
		rule.link.saves_link
			? cfi_saved_at(at)
			: (struct cfi_rule){ CFI_IS_REGISTER, .source = REGISTER_LINK };
	if (rule.link.saves_fp)
		rules->registers[REGISTER_FP] = cfi_saved_at(at - 8);
}

void rule_describe_signal_frame(struct cfi_rules *rules)
{
	for (int i = 0; i < REGISTER_COUNT; i++)
		rules->registers[i] = cfi_saved_at(SIGNAL_CONTEXT(i));
}

/* The prologue leaves the return address at sp, and the caller's frame pointer below that. */
struct rule rule_of_go_frame(int32_t stack_size, int32_t first_size, enum rule_kind kind)
{
	int64_t link_at = -(int64_t)first_size;

	if (!stack_size)
		return (struct rule){ .kind = RULE_SP };
	struct rule rule = rule_from_shape(
		(struct frame_shape){ kind, kind == RULE_FP ? 8 - link_at : stack_size, true, true,
				      link_at, link_at - 8 });

	return rule.kind == RULE_COMPLEX ? (struct rule){ .kind = RULE_STOP } : rule;
}
