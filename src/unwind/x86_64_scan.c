/* What x86-64 instructions do to the stack, for the scan of code without CFI. */
#include "unwind/scan.h"

#define MAX_PROLOGUE_DISTANCE 2048

static const struct value unknown = { .base = UNKNOWN };

static struct value plus(struct value value, int64_t offset)
{
	return value.loaded ? unknown : (struct value){ value.base, value.offset + offset, false };
}

static struct value load(const struct scan_state *state, struct value address)
{
	if (address.base == UNKNOWN || address.loaded)
		return unknown;
	if (address.base == state->pushed_at.base && address.offset == state->pushed_at.offset)
		return state->pushed_fp;
	return (struct value){ address.base, address.offset, true };
}

static struct value read_register(const struct scan_state *state, uint8_t number)
{
	if (number == X86_RSP)
		return state->sp;
	return number == X86_RBP ? state->fp : unknown;
}

static void write_register(struct scan_state *state, uint8_t number, struct value value)
{
	if (number == X86_RSP)
		state->sp = value;
	else if (number == X86_RBP)
		state->fp = value;
}

static void store(struct scan_state *state, struct value address, uint8_t source)
{
	if (source == X86_RBP && state->pushed_at.base == UNKNOWN && !address.loaded) {
		state->pushed_at = address;
		state->pushed_fp = state->fp;
	}
}

static void pop(struct scan_state *state, uint8_t target)
{
	struct value popped = load(state, state->sp);

	state->sp = plus(state->sp, 8);
	write_register(state, target, popped);
}

static struct value result(const struct scan_state *state, const struct instruction *in)
{
	struct value operand = read_register(state, in->rm);
	bool arithmetic = in->opcode == OP_ARITHMETIC_DWORD || in->opcode == OP_ARITHMETIC_BYTE;

	if (!in->is_wide)
		return unknown;
	if (arithmetic && (in->reg & 7) == GROUP_ADD)
		return plus(operand, in->immediate);
	if (arithmetic && (in->reg & 7) == GROUP_SUB)
		return plus(operand, -in->immediate);
	if (in->opcode == OP_MOVE_TO_RM)
		return read_register(state, in->reg);
	if (in->opcode == OP_LEA)
		return plus(operand, in->displacement);
	if (in->opcode == OP_MOVE_TO_REG)
		return in->is_memory ? load(state, plus(operand, in->displacement)) : operand;
	return unknown;
}

static void simulate(struct scan_state *state, const struct instruction *in)
{
	if (is_push(in)) {
		state->sp = plus(state->sp, -8);
		if ((in->opcode & ~7) == OP_PUSH)
			store(state, state->sp, in->reg);
	} else if ((in->opcode & ~7) == OP_POP) {
		pop(state, in->reg);
	} else if (in->opcode == OP_POP_RM || in->opcode == OP_POP_FLAGS) {
		pop(state, X86_NO_BASE);
	} else if (in->opcode == OP_LEAVE) {
		state->sp = state->fp;
		pop(state, X86_RBP);
	} else if (in->opcode == OP_MOVE_TO_RM && in->is_memory) {
		store(state, plus(read_register(state, in->rm), in->displacement), in->reg);
	} else {
		write_register(state, x86_destination(in), result(state, in));
	}
}

struct rule scan_rule_at_start(const struct scan_path *path)
{
	const struct scan_state *state = &path->state;
	struct value cfa = plus(state->sp, 8), fp = state->fp;
	int64_t below = cfa.offset - fp.offset;
	struct rule rule = { .guessed = 1, .kind = cfa.base == FROM_SP ? RULE_SP : RULE_FP };

	if (cfa.base == UNKNOWN || cfa.offset < 8 || cfa.offset > INT32_MAX)
		return (struct rule){ 0 };
	rule.offset = (int32_t)cfa.offset;
	if (fp.base == FROM_FP && !fp.offset && !fp.loaded)
		return rule;
	if (!fp.loaded || fp.base != cfa.base || below <= 8 || below % 8 || below / 8 > UINT8_MAX)
		return (struct rule){ 0 };
	rule.fp_slot = below / 8;
	return rule;
}

/* After a call that never returns comes padding, or the next function. */
static bool looks_unreached(const struct instruction *in)
{
	return in->opcode == OP_NOP || in->opcode == OP_LONG_NOP || in->opcode == OP_ENDBR ||
	       (in->opcode & ~7) == OP_PUSH;
}

struct scan_state scan_first_state(bool after_call)
{
	(void)after_call;
	return (struct scan_state){ .sp.base = FROM_SP, .fp.base = FROM_FP };
}

enum scan_flow scan_step(struct scan_path *path, struct bytes code, uint64_t *target)
{
	struct instruction in;

	if (!x86_decode(code, &in) || is_dead_end(&in) ||
	    (path->after_call && looks_unreached(&in)))
		return FLOW_STOP;
	path->elf_vaddr += in.size;
	if (in.opcode == OP_RETURN)
		return FLOW_LEAVE;
	/* Through the GOT, it is a tail call. */
	if (is_indirect(&in, GROUP_JUMP))
		return in.rm == X86_RIP ? FLOW_LEAVE : FLOW_UNKNOWN;
	if (is_jump(&in) || is_branch(&in)) {
		*target = path->elf_vaddr + in.immediate;
		return is_jump(&in) ? FLOW_JUMP : FLOW_BRANCH;
	}
	simulate(&path->state, &in);
	return is_call(&in) ? FLOW_CALL : FLOW_NEXT;
}

struct rule scan_rule_at_end(const struct scan_path *path)
{
	const struct scan_state *state = &path->state;
	/* With a frame pointer, the function is free to push as much as it likes, as V8's do. */
	bool from_sp = state->pushed_at.base != FROM_SP || state->fp.base != FROM_SP ||
		       state->fp.loaded || state->fp.offset != state->pushed_at.offset;
	struct value base = from_sp ? state->sp : state->fp;
	int64_t offset = 8 - base.offset, below = 8 - state->pushed_at.offset;
	struct rule rule = { .guessed = 1, .kind = from_sp ? RULE_SP : RULE_FP };

	/* The ABI has the stack aligned at every call. */
	if (base.base != FROM_SP || base.loaded || offset < 8 || offset > INT32_MAX ||
	    (path->after_call && offset % 16))
		return (struct rule){ 0 };
	rule.offset = (int32_t)offset;
	if (state->pushed_at.base == FROM_SP && below > 8 && below % 8 == 0 &&
	    below / 8 <= UINT8_MAX)
		rule.fp_slot = below / 8;
	return rule;
}

/* It saves rbx, rbp or one of r12 to r15, or makes room. */
static bool opens_frame(const struct instruction *in)
{
	const unsigned preserved = 1 << 3 | 1 << X86_RBP | 0xf000;

	if ((in->opcode & ~7) == OP_PUSH)
		return (preserved >> in->reg & 1) && in->size == 1 + (in->reg >= 8);
	return (in->opcode == OP_ARITHMETIC_BYTE || in->opcode == OP_ARITHMETIC_DWORD) &&
	       in->is_wide && (in->reg & 7) == GROUP_SUB && x86_destination(in) == X86_RSP &&
	       in->immediate > 0;
}

/*
 * The furthest candidate is the right one. A nearer one is the middle of the prologue, and the
 * code of an earlier function leads here only by a tail call, which leaves the stack as it was.
 */
struct rule code_find_prologue(const struct code_view *view, uint64_t elf_vaddr)
{
	const struct segment *segment = object_code_at(view->object, elf_vaddr - 1);
	uint8_t code[MAX_PROLOGUE_DISTANCE];
	struct rule rule = { 0 };
	struct instruction in;

	if (!segment)
		return rule;
	size_t size = elf_vaddr - segment->elf_vaddr;

	size = size < sizeof(code) ? size : sizeof(code);
	if (object_read(view->object, elf_vaddr - size, code, size) != size)
		return rule;
	for (size_t at = 0; at < size && rule.kind == RULE_NONE; at++) {
		if (x86_decode((struct bytes){ code + at, size - at }, &in) && opens_frame(&in))
			rule = scan_from_prologue(view, elf_vaddr - size + at, elf_vaddr);
	}
	return rule;
}
