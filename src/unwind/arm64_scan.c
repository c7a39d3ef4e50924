/* What arm64 instructions do to the registers, for the scan of code without CFI. */
#include "unwind/scan.h"

#include "unwind/arm64_rule.h"

#define MAX_PROLOGUE_DISTANCE 512 /* instructions */
#define MAX_SIZE_DISTANCE 8
#define FIRST_PRESERVED_REGISTER 19

static const struct value unknown = { .base = UNKNOWN }, first_fp = { .base = FROM_FP },
			  first_link = { .base = FROM_LINK };

static bool is_same(struct value a, struct value b)
{
	return a.base != UNKNOWN && a.base == b.base && a.loaded == b.loaded &&
	       a.offset == b.offset;
}

static struct value plus(struct value value, int64_t offset)
{
	int64_t sum = value.offset + offset;

	if (!offset)
		return value;
	return value.loaded || sum != (int32_t)sum
		       ? unknown
		       : (struct value){ value.base, false, (int32_t)sum };
}

static struct value load(const struct scan_state *state, struct value address)
{
	if ((address.base != FROM_SP && address.base != FROM_FP) || address.loaded)
		return unknown;
	if (is_same(address, state->fp.at))
		return state->fp.value;
	if (is_same(address, state->link.at))
		return state->link.value;
	return (struct value){ address.base, true, address.offset };
}

static void store(struct scan_state *state, struct value address, uint8_t source)
{
	struct saved *saved = source == REGISTER_FP ? &state->fp : &state->link;

	if ((source == REGISTER_FP || source == REGISTER_LINK) && saved->at.base == UNKNOWN &&
	    !address.loaded)
		*saved = (struct saved){ address, state->registers[source] };
}

static struct value sum(const struct scan_state *state, const struct instruction *in)
{
	struct value base = state->registers[in->base], second = state->registers[in->second];

	if (!in->sign)
		return plus(base, in->immediate);
	return second.base == CONSTANT ? plus(base, (int64_t)in->sign * second.offset) : unknown;
}

static void simulate(struct scan_state *state, const struct instruction *in)
{
	struct value *registers = state->registers, base = registers[in->base];
	struct value first = plus(base, in->immediate), second = plus(first, 8);

	switch (in->operation) {
	case OP_CONSTANT:
		registers[in->target] = plus((struct value){ .base = CONSTANT }, in->immediate);
		break;
	case OP_ADD:
		registers[in->target] = sum(state, in);
		break;
	case OP_LOAD:
		registers[in->target] = load(state, first);
		registers[in->second] = load(state, second);
		break;
	case OP_STORE:
		store(state, first, in->target);
		store(state, second, in->second);
		break;
	case OP_CALL:
		for (int i = 0; i < FIRST_PRESERVED_REGISTER; i++)
			registers[i] = unknown;
		registers[REGISTER_LINK] = unknown;
		break;
	default:
		registers[in->target] = registers[in->second] = unknown;
	}
	if (in->advance)
		registers[in->base] = plus(base, in->advance);
	registers[ARM64_NO_REGISTER] = unknown;
}

static struct rule guess(struct frame_shape shape)
{
	struct rule rule = rule_from_shape(shape);

	rule.guessed = 1;
	return rule.kind == RULE_COMPLEX ? (struct rule){ 0 } : rule;
}

struct rule scan_rule_at_start(const struct scan_path *path)
{
	const struct scan_state *state = &path->state;
	struct value cfa = state->registers[REGISTER_SP], fp = state->registers[REGISTER_FP];
	struct value link = state->registers[REGISTER_LINK];

	if ((cfa.base != FROM_SP && cfa.base != FROM_FP) || cfa.loaded ||
	    (fp.loaded ? fp.base != cfa.base : !is_same(fp, first_fp)) ||
	    (link.loaded ? link.base != cfa.base : !is_same(link, first_link)))
		return (struct rule){ 0 };
	return guess((struct frame_shape){
		cfa.base == FROM_SP ? RULE_SP : RULE_FP, cfa.offset, link.loaded, fp.loaded,
		(int64_t)link.offset - cfa.offset, (int64_t)fp.offset - cfa.offset });
}

bool scan_keeps_rule(const struct scan_path *path, struct rule rule)
{
	const struct value *registers = path->state.registers;

	return (rule.kind == RULE_FP ||
		is_same(registers[REGISTER_SP], (struct value){ .base = FROM_SP })) &&
	       ((rule.kind == RULE_SP && rule.link.saves_fp) ||
		is_same(registers[REGISTER_FP], first_fp)) &&
	       (rule.link.saves_link || is_same(registers[REGISTER_LINK], first_link));
}

static bool opens_frame(const struct instruction *in)
{
	return in->base == REGISTER_SP &&
	       (in->advance < 0 ||
		(in->operation == OP_ADD && in->target == REGISTER_SP && in->immediate < 0));
}

/* After a call that never returns comes padding, or the next function. */
static bool looks_unreached(const struct instruction *in)
{
	return in->operation == OP_HINT || opens_frame(in);
}

struct scan_state scan_first_state(bool after_call)
{
	struct scan_state state = { 0 };

	state.registers[REGISTER_SP].base = FROM_SP;
	state.registers[REGISTER_FP] = first_fp;
	state.registers[REGISTER_LINK] = after_call ? unknown : first_link;
	return state;
}

enum scan_flow scan_step(struct scan_path *path, struct bytes code, uint64_t *target)
{
	struct cursor c = cursor_at(code, 0);
	struct instruction in = arm64_decode(cursor_u32(&c));

	if (path->elf_vaddr % INSTRUCTION_SIZE || in.operation == OP_DEAD_END ||
	    (path->after_call && looks_unreached(&in)))
		return FLOW_STOP;
	*target = path->elf_vaddr + in.immediate;
	path->elf_vaddr += INSTRUCTION_SIZE;
	switch (in.operation) {
	case OP_RETURN:
		path->state.registers[REGISTER_LINK] = path->state.registers[in.base];
		return FLOW_LEAVE;
	case OP_JUMP:
		if (in.base == ARM64_NO_REGISTER)
			return FLOW_JUMP;
		/* Veneers and tail calls go through x16 and x17. */
		return in.base == 16 || in.base == 17 ? FLOW_LEAVE : FLOW_UNKNOWN;
	case OP_BRANCH:
		return FLOW_BRANCH;
	default:
		simulate(&path->state, &in);
		return in.operation == OP_CALL ? FLOW_CALL : FLOW_NEXT;
	}
}

static bool holds(const struct saved *saved, struct value value)
{
	return saved->at.base == FROM_SP && is_same(saved->value, value);
}

struct rule scan_rule_at_end(const struct scan_path *path)
{
	const struct scan_state *state = &path->state;
	const struct value *registers = state->registers;
	bool saves_link = holds(&state->link, first_link), saves_fp = holds(&state->fp, first_fp);
	bool has_link = is_same(registers[REGISTER_LINK], first_link),
	     has_fp = is_same(registers[REGISTER_FP], first_fp);
	/* With a frame pointer, the function is free to push as much as it likes, as V8's do. */
	bool from_fp = saves_fp && is_same(registers[REGISTER_FP], state->fp.at);
	struct value base = registers[from_fp ? REGISTER_FP : REGISTER_SP];

	if (base.base != FROM_SP || base.loaded || !(saves_link || has_link) ||
	    !(saves_fp || has_fp))
		return (struct rule){ 0 };
	return guess((struct frame_shape){ from_fp ? RULE_FP : RULE_SP, -(int64_t)base.offset,
					   !has_link, !has_fp, state->link.at.offset,
					   state->fp.at.offset });
}

/* A large frame's size goes into a register, shortly before it is taken off the stack pointer. */
static bool sizes_frame(const struct instruction *in, const uint32_t next[MAX_SIZE_DISTANCE])
{
	for (size_t i = 0; in->operation == OP_CONSTANT && i < MAX_SIZE_DISTANCE; i++) {
		struct instruction use = arm64_decode(next[i]);

		if (use.sign < 0 && use.target == REGISTER_SP && use.second == in->target)
			return true;
	}
	return false;
}

/*
 * The furthest candidate is the right one. A nearer one is the middle of the prologue, and the
 * code of an earlier function leads here only by a tail call, which leaves the stack as it was.
 */
struct rule code_find_prologue(const struct code_view *view, uint64_t elf_vaddr)
{
	const struct segment *segment = object_code_at(view->object, elf_vaddr - 1);
	uint32_t code[MAX_PROLOGUE_DISTANCE + MAX_SIZE_DISTANCE] = { 0 };
	struct rule rule = { 0 };

	if (!segment)
		return rule;
	size_t count = (elf_vaddr - segment->elf_vaddr) / INSTRUCTION_SIZE;

	count = count < MAX_PROLOGUE_DISTANCE ? count : MAX_PROLOGUE_DISTANCE;
	uint64_t first = elf_vaddr - count * INSTRUCTION_SIZE;

	if (object_read(view->object, first, code, sizeof(code)) < elf_vaddr - first)
		return rule;
	for (size_t i = 0; i < count && rule.kind == RULE_NONE; i++) {
		struct instruction in = arm64_decode(code[i]);

		if (opens_frame(&in) || sizes_frame(&in, code + i + 1))
			rule = scan_from_prologue(view, first + i * INSTRUCTION_SIZE, elf_vaddr);
	}
	return rule;
}
