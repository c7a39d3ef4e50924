#include "unwind/i386.h"

#include "unwind/expression.h"
#include "unwind/rule.h"

#define WORD_SIZE 4

/* Its DWARF numbers. */
enum {
	ESP = 4,
	EBP = 5,
	EIP = 8,
};

/* x86-64's numbers for the same registers. */
static const uint8_t wide_numbers[EIP + 1] = { 0, 2, 1, 3, 7, 6, 4, 5, 16 };

struct narrow {
	const struct address_space *space;
	const struct stack_copy *stack;
	struct registers registers;
};

static bool evaluate(const struct narrow *frame, const struct cfi_rule *rule, const uint64_t *cfa,
		     uint64_t *value)
{
	bool is_known = false;

	if (rule->kind == CFI_IS_REGISTER) {
		is_known = registers_get(&frame->registers, rule->source, value);
		*value += rule->offset;
	} else if (cfa && (rule->kind == CFI_AT_CFA_OFFSET || rule->kind == CFI_IS_CFA_OFFSET)) {
		is_known = true;
		*value = *cfa + rule->offset;
	} else if (rule->kind == CFI_AT_EXPRESSION || rule->kind == CFI_IS_EXPRESSION) {
		is_known = expression_evaluate(rule->expression, &frame->registers, frame->stack,
					       cfa, value) == EVALUATED;
	}
	*value = (uint32_t)*value;
	if (is_known && (rule->kind == CFI_AT_CFA_OFFSET || rule->kind == CFI_AT_EXPRESSION))
		return stack_copy_read(frame->stack, *value, WORD_SIZE, value);
	return is_known;
}

static struct code_place locate(const struct narrow *frame, uint64_t address)
{
	return frame->space->locate(frame->space->context, address);
}

static bool returns_to_object(const struct narrow *frame, uint64_t address)
{
	struct code_place place = locate(frame, address - 1);
	uint64_t target;

	return place.kind == PLACE_OBJECT &&
	       code_follows_call(unwind_info_object(place.info), place.elf_vaddr + 1, &target);
}

/* Returns whether the rules lead up the stack, to a plausible caller. */
static bool apply(const struct narrow *frame, const struct cfi_rules *rules,
		  struct registers *caller)
{
	uint64_t cfa = 0, value = 0;

	*caller = frame->registers;
	if (!evaluate(frame, &rules->cfa, NULL, &cfa) || cfa <= frame->registers.value[ESP])
		return false;
	for (unsigned i = 0; i <= EIP; i++) {
		const struct cfi_rule *rule = &rules->registers[i];

		if (i != EIP &&
		    (rule->kind == CFI_UNCHANGED || (rule->kind == CFI_AT_CFA_OFFSET &&
						     cfa + rule->offset < frame->stack->lowest)))
			continue;
		caller->known &= ~(1ull << i);
		if (evaluate(frame, rule, &cfa, &value))
			registers_set(caller, i, value);
	}
	registers_set(caller, ESP, cfa);
	if (!registers_get(caller, EIP, &value))
		return false;
	struct code_place place = locate(frame, value - 1);

	return place.kind == PLACE_OBJECT ? returns_to_object(frame, value)
					  : place.kind != PLACE_UNMAPPED;
}

/* For a frame whose lowest word, at this register, is its caller's frame pointer. */
static struct cfi_rules frame_above(uint32_t base, int64_t words)
{
	struct cfi_rules rules = { .cfa = { CFI_IS_REGISTER, base, .offset = WORD_SIZE * words } };

	rules.registers[EBP] = cfi_saved_at(-WORD_SIZE * words);
	rules.registers[EIP] = cfi_saved_at(-WORD_SIZE);
	return rules;
}

/* By the frame pointer, unless there are signs that the function has not set it up. */
static bool guess(const struct narrow *frame, struct code_place place, bool is_exact,
		  struct registers *caller)
{
	uint64_t sp = frame->registers.value[ESP], fp = frame->registers.value[EBP], word;
	/* The vdso, of which we have no copy, enters the kernel with ebp, edx and ecx pushed. */
	struct cfi_rules in_system_call = frame_above(ESP, 4), usual = frame_above(EBP, 2);

	if (is_exact && place.kind == PLACE_UNREADABLE &&
	    stack_copy_read(frame->stack, sp, WORD_SIZE, &word) && word == fp &&
	    apply(frame, &in_system_call, caller))
		return true;
	for (uint64_t at = sp; is_exact && at < sp + UINT64_C(2) * WORD_SIZE && at < fp;
	     at += WORD_SIZE)
		if (stack_copy_read(frame->stack, at, WORD_SIZE, &word) &&
		    returns_to_object(frame, word))
			return false;
	if (!apply(frame, &usual, caller))
		return false;
	struct code_place next = locate(frame, caller->value[EIP] - 1);

	return next.kind != PLACE_OBJECT ||
	       !unwind_info_callee_has_cfi(next.info, next.elf_vaddr + 1);
}

static enum stack_end find_caller(const struct narrow *frame, uint64_t address,
				  struct registers *caller)
{
	struct code_place place = locate(frame, frame_lookup_address(address));
	struct cfi_row row;

	if (place.kind != PLACE_OBJECT ||
	    unwind_info_row(place.info, place.elf_vaddr, &row) != ROW_FOUND)
		return guess(frame, place, address & FRAME_EXACT, caller) ? STACK_END_COUNT
									  : STACK_32_BIT;
	if (row.rules.registers[EIP].kind == CFI_UNDEFINED ||
	    unwind_info_function_start(place.info, place.elf_vaddr) ==
		    unwind_info_object(place.info)->entry)
		return STACK_WHOLE;
	return apply(frame, &row.rules, caller) ? STACK_END_COUNT : STACK_32_BIT;
}

void i386_step(const struct address_space *space, struct frame_step *step)
{
	struct narrow frame = { space, .stack = step->stack };
	struct registers caller;
	uint64_t value;

	for (unsigned i = 0; i <= EIP; i++)
		if (registers_get(&step->registers, wide_numbers[i], &value))
			registers_set(&frame.registers, i, (uint32_t)value);
	step->end = find_caller(&frame, step->frame, &caller);
	step->frame = step->registers.known = 0;
	if (step->end != STACK_END_COUNT)
		return;
	for (unsigned i = 0; i <= EIP; i++)
		if (registers_get(&caller, i, &value))
			registers_set(&step->registers, wide_numbers[i], value);
	step->frame = caller.value[EIP];
}
