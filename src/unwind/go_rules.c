#include "unwind/go_rules.h"

#include "unwind/rule.h"

static bool is_named(const struct go_function *function, const char *name)
{
	return strcmp(function->name, name) == 0;
}

void go_rules_init(struct go_rules *rules, const struct object *object)
{
	uint64_t systemstack = 0, morestack = 0;
	struct go_function function;

	*rules = (struct go_rules){ 0 };
	go_table_read(object, &rules->table);
	for (uint32_t i = 0; i < rules->table.function_count && !(systemstack && morestack); i++) {
		if (!go_function_get(&rules->table, i, &function) ||
		    !(function.flags & GO_WRITES_SP))
			continue;
		if (is_named(&function, "runtime.systemstack"))
			systemstack = function.start;
		else if (is_named(&function, "runtime.morestack"))
			morestack = function.start;
	}
	if (systemstack)
		rules->offsets = code_find_go_offsets(object, systemstack, morestack);
}

/* Assembly may take more of the stack after its prologue, as it does to call C. */
static struct rule frame_rule(const struct go_rules *rules, const struct go_function *function,
			      int32_t stack_size, enum rule_kind kind)
{
	struct go_values sizes = go_values_start(&rules->table, function, function->stack_sizes);

	for (int i = 0; i < 2 && sizes.value <= 0; i++)
		go_values_next(&sizes);
	return rule_of_go_frame(stack_size, sizes.value, kind);
}

static struct rule back_to_goroutine(const struct go_rules *rules, enum rule_kind kind,
				     int32_t stack_size)
{
	if (!rules->offsets.goroutine || stack_size % 8 || stack_size / 8 > UINT8_MAX)
		return (struct rule){ .kind = RULE_STOP };
	return (struct rule){ .kind = kind, .fp_slot = stack_size / 8, .go = rules->offsets };
}

/* The runtime does its own work, and calls C, on a stack of the thread's. */
static struct rule stack_switch_rule(const struct go_rules *rules,
				     const struct go_function *function, int32_t stack_size)
{
	if (is_named(function, "runtime.systemstack") || is_named(function, "runtime.asmcgocall"))
		return stack_size || !LINK_REGISTER_MASK
			       ? back_to_goroutine(rules, RULE_GO_CALL, stack_size)
			       : rule_of_go_frame(0, 0, RULE_SP);
	if (is_named(function, "runtime.morestack"))
		return back_to_goroutine(rules, RULE_GO_GROW, stack_size);
	if (is_named(function, "runtime.cgocallback"))
		return stack_size ? back_to_goroutine(rules, RULE_GO_BACK, stack_size)
				  : rule_of_go_frame(0, 0, RULE_SP);
	/* The scheduler has left the goroutine behind, and a new thread never had one. */
	if (is_named(function, "runtime.mcall") || is_named(function, "runtime.clone"))
		return (struct rule){ .kind = RULE_ROOT };
	/* These call the vdso or C from a frame with a frame pointer. */
	if (is_named(function, "runtime.nanotime1") || is_named(function, "runtime.walltime") ||
	    is_named(function, "time.now") || is_named(function, "runtime.vgetrandom1"))
		return frame_rule(rules, function, stack_size, RULE_FP);
	return (struct rule){ .kind = RULE_STOP };
}

struct rule go_rule(const struct go_rules *rules, const struct go_function *function,
		    int32_t stack_size)
{
	if (stack_size < 0 || stack_size > INT32_MAX - 8)
		return (struct rule){ .kind = RULE_STOP };
	if (is_named(function, "runtime.sigreturn") ||
	    is_named(function, "runtime.sigreturn__sigaction"))
		return (struct rule){ .kind = RULE_SIGNAL };
	/* Go's own tracebacks stop at a signal handler. We can go on to what it interrupted. */
	if ((function->flags & GO_TOP_FRAME) && !is_named(function, "runtime.sigtramp"))
		return (struct rule){ .kind = RULE_ROOT };
	/* To inject a call of these, the runtime pushes the link register, and no table says so. */
	if (LINK_REGISTER_MASK &&
	    (is_named(function, "runtime.asyncPreempt") || is_named(function, "runtime.sigpanic") ||
	     is_named(function, "runtime.debugCallV2")))
		return (struct rule){ .kind = RULE_STOP };
	/* C calls this, and it saves the two registers at the top of its frame, as C would. */
	if (LINK_REGISTER_MASK && stack_size && is_named(function, "crosscall2"))
		return (struct rule){ .kind = RULE_SP, .link = { stack_size / 8, -1, 1, 1 } };
	if (function->flags & GO_WRITES_SP)
		return stack_switch_rule(rules, function, stack_size);
	return frame_rule(rules, function, stack_size, RULE_SP);
}
