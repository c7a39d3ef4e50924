/* Recognises the few sequences of arm64 code that have a meaning for the stack. */
#include "unwind/code.h"

#include <elf.h>

#include "unwind/arm64_decode.h"
#include "unwind/arm64_rule.h"

#define NOP 0xd503201f
#define SYSTEM_CALL 0xd4000001
#define SET_CALL_NUMBER(number) (0xd2800008 | (number) << 5) /* mov x8, #number */
#define WIDE 0x80000000					     /* else that is w8 */
#define CALL_EXIT 93
#define CALL_SIGNAL_RETURN 139
#define CALL_CLONE 220
#define CALL_CLONE3 435

#define MAX_ENTRY_SIZE 128
#define MAX_PLT_SIZE (16 << 20)
#define MAX_PROLOGUE_WORDS 256
#define MAX_STALE_DISTANCE 128
#define MAX_GO_ACCESS_DISTANCE 256

static struct instruction instruction_at(const struct object *object, uint64_t elf_vaddr)
{
	return arm64_decode(arm64_word_at(object, elf_vaddr));
}

/* A function may start with a landing pad, or with a NOP in its place. */
static uint64_t past_hint(const struct object *object, uint64_t elf_vaddr)
{
	return instruction_at(object, elf_vaddr).operation == OP_HINT ? elf_vaddr + INSTRUCTION_SIZE
								      : elf_vaddr;
}

static bool makes_system_call(const struct object *object, uint64_t elf_vaddr, uint32_t number)
{
	return (arm64_word_at(object, elf_vaddr) | WIDE) == SET_CALL_NUMBER(number) &&
	       arm64_word_at(object, elf_vaddr + INSTRUCTION_SIZE) == SYSTEM_CALL;
}

bool code_is_native(const struct object *object)
{
	return object->machine == EM_AARCH64 && object->is_64_bit;
}

/* glibc's _dl_runtime_resolve leaves out what the PLT pushed. It starts with stp x8, x9. */
bool code_has_wrong_cfi(const struct object *object, uint64_t function)
{
	return arm64_word_at(object, past_hint(object, function)) == 0xa9b327e8;
}

static bool changes(const struct instruction *in, uint32_t number)
{
	if (in->advance && in->base == number)
		return true;
	return in->operation != OP_STORE &&
	       (in->target == number || (in->operation != OP_ADD && in->second == number));
}

/* clang before 15 describes a prologue only once it is over, and no epilogue. */
void code_find_stale_cfi(const struct object *object, const struct cfi_row *row, uint64_t start,
			 uint64_t end, vec_u64 *addresses)
{
	uint32_t base = row->rules.cfa.source, code[MAX_PROLOGUE_WORDS];
	uint64_t at = start > row->start + MAX_STALE_DISTANCE ? start - MAX_STALE_DISTANCE
							      : row->start,
		 until = 0;

	if (row->rules.cfa.kind != CFI_IS_REGISTER ||
	    (base != REGISTER_SP && base != REGISTER_FP) ||
	    row->rules.registers[REGISTER_IP].kind == CFI_UNDEFINED ||
	    row->end - row->start <= INSTRUCTION_SIZE)
		return;
	for (size_t next = 0, count = 0; at < end; at += INSTRUCTION_SIZE) {
		if (next == count) {
			next = 0;
			count = object_read(object, at, code,
					    end - at < sizeof(code) ? end - at : sizeof(code)) /
				INSTRUCTION_SIZE;
		}
		if (!count)
			return;
		struct instruction in = arm64_decode(code[next++]);

		if (at < until && at >= start && in.operation != OP_CALL)
			vec_push(addresses, at);
		if (in.operation == OP_CALL || in.operation == OP_JUMP ||
		    in.operation == OP_RETURN || in.operation == OP_DEAD_END)
			until = 0;
		else if (changes(&in, base))
			until = at + MAX_STALE_DISTANCE;
	}
}

bool code_follows_call(const struct object *object, uint64_t elf_vaddr, uint64_t *target)
{
	uint64_t call = elf_vaddr - INSTRUCTION_SIZE;
	struct instruction in = instruction_at(object, call);

	*target = in.operation == OP_CALL && in.base == ARM64_NO_REGISTER ? call + in.immediate : 0;
	return in.operation == OP_CALL;
}

bool code_follows_system_call(const struct object *object, uint64_t elf_vaddr)
{
	return arm64_word_at(object, elf_vaddr - INSTRUCTION_SIZE) == SYSTEM_CALL;
}

bool code_is_indirect_jump(const struct object *object, uint64_t elf_vaddr)
{
	struct instruction in = instruction_at(object, elf_vaddr);

	return in.operation == OP_JUMP && in.base != ARM64_NO_REGISTER;
}

/* The vdso's trampoline has no CFI on arm64, so each of its instructions is recognised here. */
bool code_is_signal_return(const struct object *object, uint64_t elf_vaddr)
{
	uint32_t word = arm64_word_at(object, elf_vaddr);
	struct instruction in = arm64_decode(word);
	/* Where a function follows at once, its link register leads back to the trampoline. */
	bool starts_function = (in.operation == OP_HINT && word != NOP) || in.base == REGISTER_SP;

	for (uint64_t back = 0; back <= (starts_function ? 1 : 2); back++)
		if (makes_system_call(object, elf_vaddr - back * INSTRUCTION_SIZE,
				      CALL_SIGNAL_RETURN))
			return true;
	return false;
}

/* The child tests its result, and branches off. Until then its CFI is the parent's. */
bool code_is_new_thread(const struct object *object, uint64_t elf_vaddr,
			const struct registers *registers)
{
	uint64_t result, stack, number;

	/* fork() passes no stack. For clone3(), which it does not use, x1 is a size. */
	return registers_get(registers, 0, &result) && !result &&
	       registers_get(registers, 1, &stack) && stack &&
	       registers_get(registers, 8, &number) &&
	       (number == CALL_CLONE || number == CALL_CLONE3) &&
	       (code_follows_system_call(object, elf_vaddr) ||
		code_follows_system_call(object, elf_vaddr - INSTRUCTION_SIZE));
}

/* mov x0, x19; cbnz x0, setcontext */
bool code_is_fiber_end(const struct object *object, uint64_t elf_vaddr, bool starts_function)
{
	uint64_t first = past_hint(object, elf_vaddr);

	/* Boost's is after a return: mov x0, 0; bl _exit */
	if (instruction_at(object, elf_vaddr - INSTRUCTION_SIZE).operation == OP_RETURN &&
	    arm64_word_at(object, first) == 0xd2800000 &&
	    instruction_at(object, first + INSTRUCTION_SIZE).operation == OP_CALL)
		return true;
	return starts_function && arm64_word_at(object, first) == 0xaa1303e0 &&
	       (arm64_word_at(object, first + INSTRUCTION_SIZE) & 0xfe00001f) == 0xb4000000;
}

bool code_is_thread_end(const struct object *object, uint64_t elf_vaddr)
{
	return instruction_at(object, elf_vaddr - INSTRUCTION_SIZE).operation == OP_CALL &&
	       makes_system_call(object, elf_vaddr, CALL_EXIT);
}

/* The prologue saves x29 and x30 at some offset from sp, and then points x29 there. */
static bool has_frame_pointer(const struct object *object, uint64_t function, uint64_t elf_vaddr)
{
	uint32_t code[MAX_PROLOGUE_WORDS];
	size_t size = elf_vaddr - function < sizeof(code) ? elf_vaddr - function : sizeof(code);
	size_t count = object_read(object, function, code, size) / INSTRUCTION_SIZE;
	int64_t saved_at = -1;

	for (size_t i = 0; i < count; i++) {
		struct instruction in = arm64_decode(code[i]);

		if (in.target != REGISTER_FP || in.base != REGISTER_SP)
			continue;
		if (in.operation == OP_STORE)
			saved_at = in.immediate - in.advance;
		else if (in.operation == OP_ADD)
			return !in.sign && in.immediate == saved_at;
	}
	return false;
}

void code_prefer_frame_pointer(const struct object *object, uint64_t function, uint64_t elf_vaddr,
			       struct cfi_row *row)
{
	if (has_frame_pointer(object, function, elf_vaddr))
		row->rules.cfa =
			(struct cfi_rule){ CFI_IS_REGISTER, REGISTER_FP,
					   .offset = -row->rules.registers[REGISTER_FP].offset };
}

size_t code_entry_size(const struct object *object)
{
	uint64_t at = past_hint(object, object->entry);
	struct instruction in = instruction_at(object, at);
	bool clears_fp = in.operation == OP_CONSTANT && in.target == REGISTER_FP && !in.immediate;
	bool passes_sp = in.operation == OP_ADD && in.target == 0 && in.base == REGISTER_SP;

	/* A library's entry point need not be start-up code. */
	if (!clears_fp && !passes_sp)
		return 0;
	for (; at < object->entry + MAX_ENTRY_SIZE; at += INSTRUCTION_SIZE) {
		in = instruction_at(object, at);
		if (in.operation == OP_RETURN)
			break;
		if (in.operation == OP_JUMP || in.operation == OP_DEAD_END)
			return at + INSTRUCTION_SIZE - object->entry;
	}
	return at - object->entry;
}

/* The offset of the first access of its kind near a function's start; else 0. */
static uint16_t find_offset(const struct object *object, uint64_t function, struct instruction like)
{
	for (uint64_t at = function; at < function + MAX_GO_ACCESS_DISTANCE;
	     at += INSTRUCTION_SIZE) {
		struct instruction in = instruction_at(object, at);

		if (in.operation == like.operation && in.base == like.base &&
		    in.target == like.target && in.immediate > 0 && in.immediate <= UINT16_MAX)
			return in.immediate;
	}
	return 0;
}

/* systemstack has m in x4 and loads m.curg into x6. morestack is given the link register in x3. */
struct go_offsets code_find_go_offsets(const struct object *object, uint64_t systemstack,
				       uint64_t morestack)
{
	struct go_offsets offsets = {
		.saved_link = find_offset(object, morestack,
					  (struct instruction){ OP_STORE, 3, .base = REGISTER_GO }),
		.goroutine = find_offset(object, systemstack,
					 (struct instruction){ OP_LOAD, 6, .base = 4 }),
	};

	return offsets.saved_link ? offsets : (struct go_offsets){ 0 };
}

/* Stubs leave the link register alone. The first, and the one for TLS, push two words. */
void code_describe_plt(const struct object *object, uint64_t start, uint64_t end, rule_spans *spans)
{
	size_t size = end - start < MAX_PLT_SIZE ? end - start : MAX_PLT_SIZE;
	AUTO_FREE uint32_t *code = xmalloc(size);
	size_t count = object_read(object, start, code, size) / INSTRUCTION_SIZE;
	int64_t depth = 0, described = -1;

	for (size_t i = 0; i < count; i++) {
		struct instruction in = arm64_decode(code[i]);

		if (depth != described)
			vec_push(spans, (struct rule_span){ start + i * INSTRUCTION_SIZE,
							    rule_from_shape((struct frame_shape){
								    RULE_SP, .size = depth }) });
		described = depth;
		if (in.operation == OP_STORE && in.base == REGISTER_SP && in.advance == -16)
			depth = 16;
		else if (in.operation == OP_JUMP)
			depth = 0;
	}
	vec_push(spans, (struct rule_span){ .elf_vaddr = start + count * INSTRUCTION_SIZE });
}
