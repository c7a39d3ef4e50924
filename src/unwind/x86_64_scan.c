/* What x86-64 instructions do to the stack, for the scan of code without CFI. */
#include "unwind/scan.h"

#define MAX_PROLOGUE_DISTANCE 2048

static const struct value unknown = { .base = UNKNOWN };

static bool is_same(struct value a, struct value b)
{
	return a.base != UNKNOWN && a.base == b.base && a.loads == b.loads &&
	       !memcmp(a.offsets, b.offsets, sizeof(a.offsets));
}

static struct value first_value(uint8_t number)
{
	return (struct value){ .base = number };
}

static bool is_on_stack(struct value value)
{
	return value.base == X86_RSP && !value.loads;
}

static struct value plus(struct value value, int64_t offset)
{
	return __builtin_add_overflow(value.offsets[value.loads], offset,
				      &value.offsets[value.loads])
		       ? unknown
		       : value;
}

static struct value load(const struct scan_state *state, struct value address)
{
	for (size_t i = 0; i < state->store_count; i++)
		if (is_same(state->stores[i].at, address))
			return state->stores[i].value;
	if (address.base >= UNKNOWN || address.loads == MAX_LOADS)
		return unknown;
	address.loads++;
	return address;
}

static struct value read_register(const struct scan_state *state, uint8_t number)
{
	return number < X86_NO_BASE ? state->registers[number] : unknown;
}

static void write_register(struct scan_state *state, uint8_t number, struct value value)
{
	if (number < X86_NO_BASE)
		state->registers[number] = value;
}

static void store(struct scan_state *state, struct value address, struct value value)
{
	size_t i = 0;

	while (i < state->store_count && !is_same(state->stores[i].at, address))
		i++;
	if (i == MAX_STORES || address.base == UNKNOWN)
		return;
	state->stores[i].at = address;
	state->stores[i].value = value;
	state->store_count += i == state->store_count;
}

static void pop(struct scan_state *state, uint8_t target)
{
	struct value *sp = &state->registers[X86_RSP], popped = load(state, *sp);

	*sp = plus(*sp, 8);
	write_register(state, target, popped);
}

static struct value result(struct scan_state *state, const struct instruction *in)
{
	struct value operand = read_register(state, in->rm);
	bool arithmetic = in->opcode == OP_ARITHMETIC_DWORD || in->opcode == OP_ARITHMETIC_BYTE;

	if (!in->is_wide)
		return unknown;
	if (arithmetic && (in->reg & 7) == GROUP_ADD)
		return plus(operand, in->immediate);
	if (arithmetic && (in->reg & 7) == GROUP_SUB)
		return plus(operand, -in->immediate);
	if (arithmetic && x86_destination(in) == X86_RSP && !state->is_aligned) {
		state->is_aligned = true;
		return first_value(ALIGNED);
	}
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
	struct value *sp = &state->registers[X86_RSP];

	if (is_push(in)) {
		*sp = plus(*sp, -8);
		if ((in->opcode & ~7) == OP_PUSH)
			store(state, *sp, state->registers[in->reg]);
	} else if ((in->opcode & ~7) == OP_POP) {
		pop(state, in->reg);
	} else if (in->opcode == OP_POP_RM || in->opcode == OP_POP_FLAGS) {
		pop(state, X86_NO_BASE);
	} else if (in->opcode == OP_LEAVE) {
		*sp = state->registers[X86_RBP];
		pop(state, X86_RBP);
	} else if (in->opcode == OP_MOVE_TO_RM && in->is_memory) {
		if (in->is_wide && (in->rm == X86_RSP || in->rm == X86_RBP))
			store(state, plus(state->registers[in->rm], in->displacement),
			      state->registers[in->reg]);
	} else {
		write_register(state, x86_destination(in), result(state, in));
	}
}

static struct rule rule_for_cfa(struct value cfa)
{
	int32_t offset = cfa.offsets[cfa.loads];

	if (cfa.base >= UNKNOWN || cfa.loads > 1 || offset < 8)
		return (struct rule){ 0 };
	if (!cfa.loads && (cfa.base == X86_RSP || cfa.base == X86_RBP))
		return (struct rule){ .kind = cfa.base == X86_RSP ? RULE_SP : RULE_FP,
				      .offset = offset };
	return rule_by_register(X86_DWARF_NUMBER(cfa.base), cfa.loads, cfa.offsets[0], offset);
}

struct rule scan_rule_at_start(const struct scan_path *path)
{
	struct value cfa = plus(path->state.registers[X86_RSP], 8);
	struct value fp = path->state.registers[X86_RBP];
	struct rule rule = rule_for_cfa(cfa);
	int64_t below = (int64_t)cfa.offsets[cfa.loads] - fp.offsets[cfa.loads];

	/* It returns to an address that is in some register, as V8's shared prologue does. */
	if (is_on_stack(cfa) && cfa.offsets[0] < 8 && !path->passed_call)
		return (struct rule){ .kind = RULE_STOP };
	if (rule.kind == RULE_NONE)
		return rule;
	rule.guessed = 1;
	/* A subroutine of assembly may overwrite rbp, which its caller has then saved. */
	if (is_same(fp, first_value(X86_RBP)) ||
	    (rule.kind == RULE_SP && rule.offset == 8 && !path->passed_call))
		return rule;
	if (below <= 8 || below % 8 || below / 8 > UINT8_MAX ||
	    !is_same(fp, load(&(struct scan_state){ 0 }, plus(cfa, -below))))
		return (struct rule){ 0 };
	rule.fp_slot = below / 8;
	return rule;
}

bool scan_keeps_rule(const struct scan_path *path, struct rule rule)
{
	uint8_t base = rule.kind == RULE_FP ? X86_RBP : X86_RSP;

	for (uint8_t i = 0; rule.kind == RULE_REGISTER && i < X86_NO_BASE; i++)
		if (X86_DWARF_NUMBER(i) == rule.by.number)
			base = i;
	return is_same(path->state.registers[base], first_value(base)) &&
	       (rule.fp_slot || (rule.kind == RULE_SP && rule.offset == 8) ||
		is_same(path->state.registers[X86_RBP], first_value(X86_RBP)));
}

/* After a call that never returns comes padding, or the next function. */
static bool looks_unreached(const struct instruction *in)
{
	return in->opcode == OP_NOP || in->opcode == OP_LONG_NOP || in->opcode == OP_ENDBR ||
	       (in->opcode & ~7) == OP_PUSH;
}

struct scan_state scan_first_state(bool after_call)
{
	struct scan_state state = { 0 };

	(void)after_call;
	for (uint8_t i = 0; i < X86_NO_BASE; i++)
		state.registers[i] = first_value(i);
	return state;
}

enum scan_flow scan_step(struct scan_path *path, struct bytes code, uint64_t *target)
{
	struct instruction in;

	if (!x86_decode(code, &in) || is_dead_end(&in) ||
	    (path->after_call && looks_unreached(&in)))
		return FLOW_STOP;
	path->elf_vaddr += in.size;
	if (is_near_return(&in))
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
	struct value saved_at = unknown;

	for (size_t i = state->store_count; i-- > 0;)
		if (is_same(state->stores[i].value, first_value(X86_RBP)) &&
		    is_on_stack(state->stores[i].at))
			saved_at = state->stores[i].at;
	/* With a frame pointer, the function is free to push as much as it likes, as V8's do. */
	bool from_sp = !is_same(state->registers[X86_RBP], saved_at);
	struct value base = state->registers[from_sp ? X86_RSP : X86_RBP];
	int64_t offset = INT64_C(8) - base.offsets[0], below = INT64_C(8) - saved_at.offsets[0];
	struct rule rule = { .guessed = 1, .kind = from_sp ? RULE_SP : RULE_FP };

	/* The ABI has the stack aligned at every call. */
	if (!is_on_stack(base) || offset < 8 || offset > INT32_MAX ||
	    (path->after_call && offset % 16))
		return (struct rule){ 0 };
	rule.offset = (int32_t)offset;
	if (below > 8 && below % 8 == 0 && below / 8 <= UINT8_MAX)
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
