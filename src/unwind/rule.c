#include "unwind/rule.h"

struct cfi_row row_from_rule(struct rule rule)
{
	struct cfi_row row = { .is_signal_frame = rule.kind == RULE_SIGNAL };

	row.rules.cfa = (struct cfi_rule){
		.kind = CFI_IS_REGISTER,
		.source = rule.kind == RULE_FP ? REGISTER_FP : REGISTER_SP,
	};
	/* A compact rule does not say where the other registers were saved. */
	for (int i = 0; i < REGISTER_COUNT; i++)
		if (i != REGISTER_SP && i != REGISTER_FP)
			row.rules.registers[i].kind = CFI_UNDEFINED;
	if (rule.kind == RULE_SIGNAL)
		rule_describe_signal_frame(&row.rules);
	else if (rule.kind != RULE_ROOT)
		rule_describe_frame(rule, &row.rules);
	return row;
}
