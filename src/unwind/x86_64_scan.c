/* Works out a frame from x86-64 code without CFI, by following what it does to the stack. */
#include "unwind/code.h"

#include "base/intmap.h"
#include "unwind/x86_64_opcodes.h"

#define MAX_SCAN_STEPS 4096
#define MAX_OPEN_BRANCHES 64
#define SCAN_BLOCK_SIZE 1024
#define MAX_PROLOGUE_DISTANCE 2048

/* A register's value, in terms of those at the address that the scan starts from. */
struct value {
	enum {
		UNKNOWN,
		FROM_SP,
		FROM_FP
	} base;
	int64_t offset;
	bool loaded; /* from that address, instead of the address itself */
};

static const struct value unknown = { .base = UNKNOWN };

struct path {
	uint64_t elf_vaddr;
	struct value sp, fp;
	struct value pushed_fp, pushed_at; /* by this path, so not in memory yet */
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
	uint8_t block[SCAN_BLOCK_SIZE];
};

static bool fetch(struct scan *scan, uint64_t elf_vaddr, struct instruction *in)
{
	uint64_t at = elf_vaddr - scan->block_vaddr;

	if (at >= scan->block_size || at + MAX_INSTRUCTION_SIZE > scan->block_size) {
		scan->block_vaddr = elf_vaddr;
		scan->block_size =
			object_read(scan->view->object, elf_vaddr, scan->block, SCAN_BLOCK_SIZE);
		at = 0;
	}
	return x86_decode((struct bytes){ scan->block + at, scan->block_size - at }, in);
}

static struct value plus(struct value value, int64_t offset)
{
	return value.loaded ? unknown : (struct value){ value.base, value.offset + offset, false };
}

static struct value load(const struct path *path, struct value address)
{
	if (address.base == UNKNOWN || address.loaded)
		return unknown;
	if (address.base == path->pushed_at.base && address.offset == path->pushed_at.offset)
		return path->pushed_fp;
	return (struct value){ address.base, address.offset, true };
}

static struct value read_register(const struct path *path, uint8_t number)
{
	if (number == X86_RSP)
		return path->sp;
	return number == X86_RBP ? path->fp : unknown;
}

static void write_register(struct path *path, uint8_t number, struct value value)
{
	if (number == X86_RSP)
		path->sp = value;
	else if (number == X86_RBP)
		path->fp = value;
}

static void store(struct path *path, struct value address, uint8_t source)
{
	if (source == X86_RBP && path->pushed_at.base == UNKNOWN && !address.loaded) {
		path->pushed_at = address;
		path->pushed_fp = path->fp;
	}
}

static void pop(struct path *path, uint8_t target)
{
	struct value popped = load(path, path->sp);

	path->sp = plus(path->sp, 8);
	write_register(path, target, popped);
}

/* The general register that an instruction overwrites, for the common ones; else X86_NO_BASE. */
static uint8_t destination(const struct instruction *in)
{
	uint8_t rm = in->is_memory ? X86_NO_BASE : in->rm;

	/* ADD, OR, ADC, SBB, AND, SUB and XOR, in both directions. */
	if (in->opcode < 0x38 && (in->opcode & 5) == 1)
		return in->opcode & 2 ? in->reg : rm;
	switch (in->opcode) {
	case OP_ARITHMETIC_DWORD:
	case OP_ARITHMETIC_BYTE:
		return (in->reg & 7) == GROUP_CMP ? X86_NO_BASE : rm;
	case 0x87: /* XCHG */
		return rm == X86_RSP || rm == X86_RBP ? rm : in->reg;
	case OP_MOVE_TO_RM:
	case 0xc1: /* shifts */
	case 0xc7: /* MOV of an immediate */
	case 0xd1:
	case 0xd3:
		return rm;
	case OP_MOVE_TO_REG:
	case OP_LEA:
	case 0x63:		/* MOVSXD */
	case 0x91 ... 0x97:	/* XCHG with rax */
	case 0xb8 ... 0xbf:	/* MOV of an immediate */
	case 0x0f40 ... 0x0f4f: /* CMOV */
		return in->reg;
	default:
		return X86_NO_BASE;
	}
}

static struct value result(const struct path *path, const struct instruction *in)
{
	struct value operand = read_register(path, in->rm);
	bool arithmetic = in->opcode == OP_ARITHMETIC_DWORD || in->opcode == OP_ARITHMETIC_BYTE;

	if (!in->is_wide)
		return unknown;
	if (arithmetic && (in->reg & 7) == GROUP_ADD)
		return plus(operand, in->immediate);
	if (arithmetic && (in->reg & 7) == GROUP_SUB)
		return plus(operand, -in->immediate);
	if (in->opcode == OP_MOVE_TO_RM)
		return read_register(path, in->reg);
	if (in->opcode == OP_LEA)
		return plus(operand, in->displacement);
	if (in->opcode == OP_MOVE_TO_REG)
		return in->is_memory ? load(path, plus(operand, in->displacement)) : operand;
	return unknown;
}

static void simulate(struct path *path, const struct instruction *in)
{
	if (is_push(in)) {
		path->sp = plus(path->sp, -8);
		if ((in->opcode & ~7) == OP_PUSH)
			store(path, path->sp, in->reg);
	} else if ((in->opcode & ~7) == OP_POP) {
		pop(path, in->reg);
	} else if (in->opcode == OP_POP_RM || in->opcode == OP_POP_FLAGS) {
		pop(path, X86_NO_BASE);
	} else if (in->opcode == OP_LEAVE) {
		path->sp = path->fp;
		pop(path, X86_RBP);
	} else if (in->opcode == OP_MOVE_TO_RM && in->is_memory) {
		store(path, plus(read_register(path, in->rm), in->displacement), in->reg);
	} else {
		write_register(path, destination(in), result(path, in));
	}
}

static struct rule rule_at_return(const struct path *path)
{
	struct value cfa = plus(path->sp, 8), fp = path->fp;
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

/* Returns true at a return or a tail call. Branches not taken are left for later. */
static bool follow(struct scan *scan, struct path *path)
{
	const struct code_view *view = scan->view;
	struct instruction in;

	while (scan->visited.count < MAX_SCAN_STEPS &&
	       !intmap_get(&scan->visited, path->elf_vaddr)) {
		intmap_put(&scan->visited, path->elf_vaddr, 1);
		if (path->elf_vaddr == scan->goal ||
		    view->cover(view->context, path->elf_vaddr) != CODE_BARE ||
		    !fetch(scan, path->elf_vaddr, &in) || is_dead_end(&in) ||
		    (path->after_call && looks_unreached(&in)))
			return false;
		path->elf_vaddr += in.size;
		path->after_call = is_call(&in);
		path->passed_call |= path->after_call;
		/* What comes next is not reached this way, even if it is the goal. */
		if (in.opcode == OP_RETURN || is_indirect(&in, GROUP_JUMP))
			path->elf_vaddr = 0;
		if (in.opcode == OP_RETURN)
			return true;
		/* Through the GOT it is a tail call; otherwise it may be a switch. */
		if (is_indirect(&in, GROUP_JUMP))
			return in.rm == X86_RIP;
		if (is_jump(&in)) {
			path->elf_vaddr += in.immediate;
			if (view->cover(view->context, path->elf_vaddr) == CODE_FUNCTION_START)
				return true;
		} else if (is_branch(&in) && scan->branch_count < MAX_OPEN_BRANCHES) {
			scan->branches[scan->branch_count] = *path;
			scan->branches[scan->branch_count++].elf_vaddr += in.immediate;
		} else {
			simulate(path, &in);
		}
	}
	return false;
}

struct rule code_find_return(const struct code_view *view, uint64_t elf_vaddr, bool *certain)
{
	struct scan scan = { .view = view, .branch_count = 1 };
	struct rule found = { 0 };

	uint64_t callee;

	scan.branches[0] = (struct path){
		.elf_vaddr = elf_vaddr,
		.sp.base = FROM_SP,
		.fp.base = FROM_FP,
		.after_call = code_follows_call(view->object, elf_vaddr, &callee),
	};
	scan.branches[0].passed_call = scan.branches[0].after_call;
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

static struct rule rule_at_goal(const struct path *path)
{
	/* With a frame pointer, the function is free to push as much as it likes, as V8's do. */
	bool from_sp = path->pushed_at.base != FROM_SP || path->fp.base != FROM_SP ||
		       path->fp.loaded || path->fp.offset != path->pushed_at.offset;
	struct value base = from_sp ? path->sp : path->fp;
	int64_t offset = 8 - base.offset, below = 8 - path->pushed_at.offset;
	struct rule rule = { .guessed = 1, .kind = from_sp ? RULE_SP : RULE_FP };

	/* The ABI has the stack aligned at every call. */
	if (base.base != FROM_SP || base.loaded || offset < 8 || offset > INT32_MAX ||
	    (path->after_call && offset % 16))
		return (struct rule){ 0 };
	rule.offset = (int32_t)offset;
	if (path->pushed_at.base == FROM_SP && below > 8 && below % 8 == 0 &&
	    below / 8 <= UINT8_MAX)
		rule.fp_slot = below / 8;
	return rule;
}

static struct rule rule_from_prologue(const struct code_view *view, uint64_t start, uint64_t goal)
{
	struct scan scan = { .view = view, .goal = goal, .branch_count = 1 };
	struct rule rule = { 0 };

	scan.branches[0] =
		(struct path){ .elf_vaddr = start, .sp.base = FROM_SP, .fp.base = FROM_FP };
	while (scan.branch_count && rule.kind == RULE_NONE) {
		struct path path = scan.branches[--scan.branch_count];

		follow(&scan, &path);
		if (path.elf_vaddr == goal)
			rule = rule_at_goal(&path);
	}
	intmap_deinit(&scan.visited);
	return rule;
}

/* It saves rbx, rbp or one of r12 to r15, or makes room. */
static bool opens_frame(const struct instruction *in)
{
	const unsigned preserved = 1 << 3 | 1 << X86_RBP | 0xf000;

	if ((in->opcode & ~7) == OP_PUSH)
		return (preserved >> in->reg & 1) && in->size == 1 + (in->reg >= 8);
	return (in->opcode == OP_ARITHMETIC_BYTE || in->opcode == OP_ARITHMETIC_DWORD) &&
	       in->is_wide && (in->reg & 7) == GROUP_SUB && destination(in) == X86_RSP &&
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
			rule = rule_from_prologue(view, elf_vaddr - size + at, elf_vaddr);
	}
	return rule;
}
