/* Works out a frame from arm64 code without CFI, by following what it does to the registers. */
#include "unwind/code.h"

#include "base/intmap.h"
#include "unwind/arm64_decode.h"
#include "unwind/arm64_rule.h"

#define MAX_SCAN_STEPS 4096
#define MAX_OPEN_BRANCHES 64
#define SCAN_BLOCK_WORDS 256
#define MAX_PROLOGUE_DISTANCE 512 /* instructions */
#define MAX_SIZE_DISTANCE 8
#define FIRST_PRESERVED_REGISTER 19

/* A register's value, in terms of those at the address that the scan starts from. */
struct value {
	enum {
		UNKNOWN,
		CONSTANT,
		FROM_SP,
		FROM_FP,
		FROM_LINK
	} base : 8;
	bool loaded; /* from that address, instead of the address itself */
	int32_t offset;
};

static const struct value unknown = { .base = UNKNOWN }, first_fp = { .base = FROM_FP },
			  first_link = { .base = FROM_LINK };

/* What a path has stored, and so is not in memory yet. */
struct saved {
	struct value at, value;
};

struct path {
	uint64_t elf_vaddr;
	struct value registers[ARM64_NO_REGISTER + 1];
	struct saved fp, link;
	bool after_call, passed_call;
};

struct scan {
	const struct code_view *view;
	uint64_t goal; /* an address to stop at, or 0 */
	struct intmap visited;
	struct path branches[MAX_OPEN_BRANCHES];
	size_t branch_count;
	uint64_t block_vaddr;
	size_t block_size;
	uint32_t block[SCAN_BLOCK_WORDS];
};

static struct instruction fetch(struct scan *scan, uint64_t elf_vaddr)
{
	if (elf_vaddr - scan->block_vaddr >= scan->block_size) {
		scan->block_vaddr = elf_vaddr;
		scan->block_size = object_read(scan->view->object, elf_vaddr, scan->block,
					       sizeof(scan->block));
		scan->block_size -= scan->block_size % INSTRUCTION_SIZE;
	}
	return arm64_decode(
		scan->block_size ? scan->block[(elf_vaddr - scan->block_vaddr) / INSTRUCTION_SIZE]
				 : 0);
}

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

static struct value load(const struct path *path, struct value address)
{
	if ((address.base != FROM_SP && address.base != FROM_FP) || address.loaded)
		return unknown;
	if (is_same(address, path->fp.at))
		return path->fp.value;
	if (is_same(address, path->link.at))
		return path->link.value;
	return (struct value){ address.base, true, address.offset };
}

static void store(struct path *path, struct value address, uint8_t source)
{
	struct saved *saved = source == REGISTER_FP ? &path->fp : &path->link;

	if ((source == REGISTER_FP || source == REGISTER_LINK) && saved->at.base == UNKNOWN &&
	    !address.loaded)
		*saved = (struct saved){ address, path->registers[source] };
}

static struct value sum(const struct path *path, const struct instruction *in)
{
	struct value base = path->registers[in->base], second = path->registers[in->second];

	if (!in->sign)
		return plus(base, in->immediate);
	return second.base == CONSTANT ? plus(base, (int64_t)in->sign * second.offset) : unknown;
}

static void simulate(struct path *path, const struct instruction *in)
{
	struct value *registers = path->registers, base = registers[in->base];
	struct value first = plus(base, in->immediate), second = plus(first, 8);

	switch (in->operation) {
	case OP_CONSTANT:
		registers[in->target] = plus((struct value){ .base = CONSTANT }, in->immediate);
		break;
	case OP_ADD:
		registers[in->target] = sum(path, in);
		break;
	case OP_LOAD:
		registers[in->target] = load(path, first);
		registers[in->second] = load(path, second);
		break;
	case OP_STORE:
		store(path, first, in->target);
		store(path, second, in->second);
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

static struct rule rule_at_return(const struct path *path)
{
	struct value cfa = path->registers[REGISTER_SP], fp = path->registers[REGISTER_FP];
	struct value link = path->registers[REGISTER_LINK];

	if ((cfa.base != FROM_SP && cfa.base != FROM_FP) || cfa.loaded ||
	    (fp.loaded ? fp.base != cfa.base : !is_same(fp, first_fp)) ||
	    (link.loaded ? link.base != cfa.base : !is_same(link, first_link)))
		return (struct rule){ 0 };
	return guess((struct frame_shape){
		cfa.base == FROM_SP ? RULE_SP : RULE_FP, cfa.offset, link.loaded, fp.loaded,
		(int64_t)link.offset - cfa.offset, (int64_t)fp.offset - cfa.offset });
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

/* For a jump through a register. Returns whether it leaves the function. */
static bool leave(struct path *path, const struct instruction *in)
{
	/* What comes next is not reached this way, even if it is the goal. */
	path->elf_vaddr = 0;
	if (in->operation == OP_RETURN)
		path->registers[REGISTER_LINK] = path->registers[in->base];
	/* Veneers and tail calls go through these two. Otherwise it may be a switch. */
	return in->operation == OP_RETURN || in->base == 16 || in->base == 17;
}

/* Returns true at a return or a tail call. Branches not taken are left for later. */
static bool follow(struct scan *scan, struct path *path)
{
	const struct code_view *view = scan->view;

	while (scan->visited.count < MAX_SCAN_STEPS &&
	       !intmap_get(&scan->visited, path->elf_vaddr)) {
		intmap_put(&scan->visited, path->elf_vaddr, 1);
		if (path->elf_vaddr == scan->goal ||
		    view->cover(view->context, path->elf_vaddr) != CODE_BARE)
			return false;
		struct instruction in = fetch(scan, path->elf_vaddr);
		uint64_t target = path->elf_vaddr + in.immediate;

		if (in.operation == OP_DEAD_END || (path->after_call && looks_unreached(&in)))
			return false;
		path->elf_vaddr += INSTRUCTION_SIZE;
		path->after_call = in.operation == OP_CALL;
		path->passed_call |= path->after_call;
		if (in.operation == OP_RETURN ||
		    (in.operation == OP_JUMP && in.base != ARM64_NO_REGISTER))
			return leave(path, &in);
		if (in.operation == OP_JUMP) {
			path->elf_vaddr = target;
			if (view->cover(view->context, target) == CODE_FUNCTION_START)
				return true;
		} else if (in.operation == OP_BRANCH && scan->branch_count < MAX_OPEN_BRANCHES) {
			scan->branches[scan->branch_count] = *path;
			scan->branches[scan->branch_count++].elf_vaddr = target;
		} else {
			simulate(path, &in);
		}
	}
	return false;
}

static void start_scan(struct scan *scan, const struct code_view *view, uint64_t elf_vaddr,
		       uint64_t goal)
{
	scan->view = view;
	scan->goal = goal;
	scan->visited = (struct intmap){ 0 };
	scan->block_vaddr = scan->block_size = 0;
	scan->branch_count = elf_vaddr % INSTRUCTION_SIZE == 0;
	scan->branches[0] = (struct path){
		.elf_vaddr = elf_vaddr,
		.registers = { [REGISTER_FP] = first_fp,
			       [REGISTER_LINK] = first_link,
			       [REGISTER_SP].base = FROM_SP },
	};
}

struct rule code_find_return(const struct code_view *view, uint64_t elf_vaddr, bool *certain)
{
	struct rule found = { 0 };
	struct scan scan;
	uint64_t callee;

	start_scan(&scan, view, elf_vaddr, 0);
	if (code_follows_call(view->object, elf_vaddr, &callee)) {
		scan.branches[0].after_call = scan.branches[0].passed_call = true;
		scan.branches[0].registers[REGISTER_LINK] = unknown;
	}
	*certain = false;
	while (scan.branch_count && !*certain) {
		struct path path = scan.branches[--scan.branch_count];
		struct rule rule =
			follow(&scan, &path) ? rule_at_return(&path) : (struct rule){ 0 };

		if (rule.kind == RULE_NONE || (found.kind != RULE_NONE && path.passed_call))
			continue;
		found = rule;
		*certain = !path.passed_call;
	}
	intmap_deinit(&scan.visited);
	return found;
}

static bool holds(const struct saved *saved, struct value value)
{
	return saved->at.base == FROM_SP && is_same(saved->value, value);
}

static struct rule rule_at_goal(const struct path *path)
{
	const struct value *registers = path->registers;
	bool saves_link = holds(&path->link, first_link), saves_fp = holds(&path->fp, first_fp);
	bool has_link = is_same(registers[REGISTER_LINK], first_link),
	     has_fp = is_same(registers[REGISTER_FP], first_fp);
	/* With a frame pointer, the function is free to push as much as it likes, as V8's do. */
	bool from_fp = saves_fp && is_same(registers[REGISTER_FP], path->fp.at);
	struct value base = registers[from_fp ? REGISTER_FP : REGISTER_SP];

	if (base.base != FROM_SP || base.loaded || !(saves_link || has_link) ||
	    !(saves_fp || has_fp))
		return (struct rule){ 0 };
	return guess((struct frame_shape){ from_fp ? RULE_FP : RULE_SP, -(int64_t)base.offset,
					   !has_link, !has_fp, path->link.at.offset,
					   path->fp.at.offset });
}

static struct rule rule_from_prologue(const struct code_view *view, uint64_t start, uint64_t goal)
{
	struct rule rule = { 0 };
	struct scan scan;

	start_scan(&scan, view, start, goal);
	while (scan.branch_count && rule.kind == RULE_NONE) {
		struct path path = scan.branches[--scan.branch_count];

		follow(&scan, &path);
		if (path.elf_vaddr == goal)
			rule = rule_at_goal(&path);
	}
	intmap_deinit(&scan.visited);
	return rule;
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
			rule = rule_from_prologue(view, first + i * INSTRUCTION_SIZE, elf_vaddr);
	}
	return rule;
}
