#include "unwind/code.h"

#include <elf.h>

#include "base/intmap.h"
#include "unwind/x86_64_decode.h"

#define MAX_ENTRY_SIZE 128
#define MAX_PLT_SIZE (16 << 20)
#define MAX_SCAN_STEPS 4096
#define MAX_OPEN_BRANCHES 64
#define SCAN_BLOCK_SIZE 1024

enum opcode {
	OP_PUSH = 0x50,
	OP_POP = 0x58,
	OP_PUSH_DWORD = 0x68,
	OP_PUSH_BYTE = 0x6a,
	OP_ARITHMETIC_DWORD = 0x81,
	OP_ARITHMETIC_BYTE = 0x83,
	OP_MOVE_TO_RM = 0x89,
	OP_MOVE_TO_REG = 0x8b,
	OP_LEA = 0x8d,
	OP_POP_RM = 0x8f,
	OP_NOP = 0x90,
	OP_PUSH_FLAGS = 0x9c,
	OP_POP_FLAGS = 0x9d,
	OP_RETURN = 0xc3,
	OP_LEAVE = 0xc9,
	OP_BREAKPOINT = 0xcc,
	OP_CALL = 0xe8,
	OP_JUMP = 0xe9,
	OP_JUMP_SHORT = 0xeb,
	OP_HALT = 0xf4,
	OP_INDIRECT = 0xff,
	OP_SYSCALL = 0x0f05,
	OP_UD2 = 0x0f0b,
	OP_ENDBR = 0x0f1e,
	OP_LONG_NOP = 0x0f1f,
};

/* In these groups ModRM's `reg` picks the operation. */
enum {
	GROUP_ADD = 0,
	GROUP_SUB = 5,
	GROUP_CMP = 7
};
enum {
	GROUP_CALL = 2,
	GROUP_JUMP = 4,
	GROUP_PUSH = 6
};

static bool is_indirect(const struct instruction *in, int operation)
{
	return in->opcode == OP_INDIRECT && (in->reg & 7) == operation;
}

static bool is_call(const struct instruction *in)
{
	return in->opcode == OP_CALL || is_indirect(in, GROUP_CALL);
}

static bool is_jump(const struct instruction *in)
{
	return in->opcode == OP_JUMP || in->opcode == OP_JUMP_SHORT || is_indirect(in, GROUP_JUMP);
}

static bool is_branch(const struct instruction *in)
{
	return (in->opcode & ~15) == 0x70 || (in->opcode & ~15) == 0x0f80 ||
	       (in->opcode & ~3) == 0xe0;
}

static bool is_push(const struct instruction *in)
{
	return (in->opcode & ~7) == OP_PUSH || in->opcode == OP_PUSH_DWORD ||
	       in->opcode == OP_PUSH_BYTE || in->opcode == OP_PUSH_FLAGS ||
	       is_indirect(in, GROUP_PUSH);
}

static bool is_dead_end(const struct instruction *in)
{
	/* Also RET with an operand, ENTER, and the far returns. */
	static const uint16_t opcodes[] = { OP_BREAKPOINT, OP_HALT, OP_UD2, 0xc2,
					    0xc8,	   0xca,    0xcb,   0xcf };

	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++)
		if (in->opcode == opcodes[i])
			return true;
	return false;
}

static bool code_equals(const struct object *object, uint64_t elf_vaddr, const char *bytes,
			size_t size)
{
	char found[16];

	return object_read(object, elf_vaddr, found, size) == size && !memcmp(found, bytes, size);
}

#define CODE_EQUALS(object, elf_vaddr, bytes)                                                      \
	code_equals(object, elf_vaddr, bytes, sizeof(bytes) - 1)

bool code_is_native(const struct object *object)
{
	return object->machine == EM_X86_64 && object->is_64_bit;
}

bool code_follows_call(const struct object *object, uint64_t elf_vaddr, uint64_t *target)
{
	/* A direct call first, which the tail of no other call looks like. */
	static const uint8_t sizes[] = { 5, 2, 3, 4, 6, 7 };
	const struct segment *segment = object_segment_at(object, elf_vaddr - 1);
	uint8_t code[7];

	*target = 0;
	if (!segment)
		return false;
	size_t have = elf_vaddr - segment->elf_vaddr;

	have = have < sizeof(code) ? have : sizeof(code);
	if (object_read(object, elf_vaddr - have, code, have) != have)
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		struct instruction in;

		if (sizes[i] > have ||
		    !x86_decode((struct bytes){ code + have - sizes[i], sizes[i] }, &in) ||
		    in.size != sizes[i] || !is_call(&in))
			continue;
		if (in.opcode != OP_CALL)
			return true;
		if (object_segment_at(object, elf_vaddr + in.immediate)) {
			*target = elf_vaddr + in.immediate;
			return true;
		}
	}
	return false;
}

bool code_follows_system_call(const struct object *object, uint64_t elf_vaddr)
{
	return CODE_EQUALS(object, elf_vaddr - 2, "\x0f\x05");
}

/* mov $SYS_rt_sigreturn, %rax (or %eax); syscall */
bool code_is_signal_return(const struct object *object, uint64_t elf_vaddr)
{
	return CODE_EQUALS(object, elf_vaddr, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05") ||
	       CODE_EQUALS(object, elf_vaddr, "\xb8\x0f\0\0\0\x0f\x05");
}

size_t code_entry_size(const struct object *object)
{
	uint64_t first = object->entry;
	uint8_t code[MAX_ENTRY_SIZE];
	struct instruction in;

	if (CODE_EQUALS(object, first, "\xf3\x0f\x1e\xfa"))
		first += 4;
	/* A library's entry point is just its first code. This clears rbp, or passes on rsp. */
	if (!CODE_EQUALS(object, first, "\x31\xed") &&
	    !CODE_EQUALS(object, first, "\x48\x31\xed") &&
	    !CODE_EQUALS(object, first, "\x48\x89\xe7"))
		return 0;
	size_t size = object_read(object, object->entry, code, sizeof(code)), at = 0;

	while (x86_decode((struct bytes){ code + at, size - at }, &in) && in.opcode != OP_RETURN) {
		at += in.size;
		if (is_jump(&in) || is_dead_end(&in))
			break;
	}
	return at;
}

/* It loads the running g through %fs, and then compares it with m.gsignal, m.g0 and m.curg. */
struct go_offsets code_find_go_offsets(const struct object *object, uint64_t systemstack)
{
	enum { PREFIX_FS = 0x64, OP_COMPARE = 0x3b, OP_MOVE_IMMEDIATE = 0xc7, PAST_GSIGNAL = 128 };
	uint8_t code[128];
	size_t size = object_read(object, systemstack, code, sizeof(code));
	int64_t current = 0, loaded = 0;
	struct instruction in;

	for (size_t at = 0; x86_decode((struct bytes){ code + at, size - at }, &in); at += in.size) {
		if (code[at] == PREFIX_FS && !current)
			current = in.rm == X86_NO_BASE ? in.displacement : loaded;
		loaded = in.opcode == OP_MOVE_IMMEDIATE ? in.immediate : 0;
		if (in.opcode == OP_COMPARE && in.displacement >= PAST_GSIGNAL &&
		    in.displacement <= UINT16_MAX && current < 0 && current >= INT16_MIN)
			return (struct go_offsets){ (int16_t)current, in.displacement };
	}
	return (struct go_offsets){ 0 };
}

void code_describe_plt(const struct object *object, uint64_t start, uint64_t end, rule_spans *spans)
{
	size_t size = end - start < MAX_PLT_SIZE ? end - start : MAX_PLT_SIZE, at = 0;
	AUTO_FREE uint8_t *code = xmalloc(size);
	struct instruction in;

	size = object_read(object, start, code, size);
	/* Where the first stub pushes from the GOT straight away, the others have pushed before. */
	int32_t offset = CODE_EQUALS(object, start, "\xff\x35") ? 16 : 8, described = 0;

	for (; x86_decode((struct bytes){ code + at, size - at }, &in); at += in.size) {
		if (offset != described)
			vec_push(spans,
				 (struct rule_span){ start + at,
						     { .kind = RULE_SP, .offset = offset } });
		described = offset;
		if (is_push(&in))
			offset += 8;
		else if (is_jump(&in))
			offset = 8;
	}
	vec_push(spans, (struct rule_span){ .elf_vaddr = start + at });
}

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
		if (view->cover(view->context, path->elf_vaddr) != CODE_BARE ||
		    !fetch(scan, path->elf_vaddr, &in) || is_dead_end(&in) ||
		    (path->after_call && looks_unreached(&in)))
			return false;
		path->elf_vaddr += in.size;
		path->after_call = is_call(&in);
		path->passed_call |= path->after_call;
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
