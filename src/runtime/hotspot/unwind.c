#include "runtime/hotspot/unwind.h"

#include "bpf/runtime/hotspot/step.h"
#include "runtime/hotspot/memory.h"
#include "unwind/code.h"
#include "unwind/rule.h"

#define FRAMES_AHEAD 3	    /* that must be found after a step which may be wrong */
#define MAX_EXTRA_WORDS 384 /* that code may have pushed beside its frame */

long hotspot_read_stack(struct hotspot_walk *walk, __u64 *to, __u32 size, __u64 address)
{
	for (size_t i = 0; i < size / 8; i++) {
		uint64_t word = 0;

		/* Words below the stack pointer may be missing, and are of no interest. */
		if (!stack_copy_read(walk->copy, address + 8 * i, 8, &word) && i + 1 == size / 8)
			walk->lacks_stack = true;
		to[i] = word;
	}
	return 0;
}

struct position {
	uint64_t frame, sp, fp;
};

static struct position position_of(const struct hotspot_walk *walk)
{
	return (struct position){ walk->frame, walk->sp, walk->fp };
}

static enum hotspot_outcome step_from(struct hotspot_walk *walk, struct position from,
				      enum hotspot_kind callee)
{
	walk->frame = from.frame;
	walk->sp = from.sp;
	walk->fp = from.fp;
	walk->callee_kind = callee;
	return hotspot_step_frame(walk);
}

/* A wrong stack pointer all but never leads from one return address to the next. */
static bool leads_on(struct hotspot_walk *walk, struct position at, enum hotspot_kind callee)
{
	walk->registers.value[HOTSPOT_BYTECODE_REGISTER] = 0;
	for (int i = 0; i < FRAMES_AHEAD && hotspot_is_in_cache(walk, at.frame); i++) {
		enum hotspot_outcome outcome = step_from(walk, at, callee);

		if (outcome != HOTSPOT_STEPPED)
			return outcome == HOTSPOT_AT_BARRIER;
		at = position_of(walk);
		callee = walk->note.key & HOTSPOT_KIND_MASK;
	}
	return true;
}

/* The search for the caller of a frame whose usual step has failed. */
struct search {
	struct hotspot_walk *walk;
	const struct frame_step *step;
	struct position from, found;
	enum hotspot_kind kind;
	uint64_t blob, blob_size, frame_size;
};

static uint64_t stack_word(const struct search *search, uint64_t address)
{
	uint64_t word = 0;

	stack_copy_read(search->step->stack, address, 8, &word);
	return word;
}

static size_t read_code(const void *context, uint64_t address, void *buffer, size_t size)
{
	const struct search *search = context;
	uint64_t left = search->blob + search->blob_size - address;

	size = size < left ? size : left;
	return walker_read(&search->walk->base, buffer, size, address) ? 0 : size;
}

/* A jump out of the blob is a tail call. */
static enum code_cover cover(const void *context, uint64_t address)
{
	const struct search *search = context;

	return address - search->blob < search->blob_size ? CODE_WITHOUT_CFI : CODE_FUNCTION_START;
}

/* Follows the code to its return. */
static bool follow_code(struct search *search, struct position from, struct position *caller)
{
	struct code_view view = { .cover = cover, .read = read_code, .context = search };
	struct rule rule =
		scan_to_return(&view, from.frame & FRAME_ADDRESS, false, &(bool){ false });

	if (rule.kind == RULE_NONE)
		return false;
	struct cfi_row row = row_from_rule(rule);
	const struct cfi_rule *fp = &row.rules.registers[REGISTER_FP];
	const struct cfi_rule *ip = &row.rules.registers[REGISTER_IP];
	uint64_t top =
		(row.rules.cfa.source == REGISTER_SP ? from.sp : from.fp) + row.rules.cfa.offset;

	*caller = (struct position){ .sp = top, .fp = from.fp };
	if (fp->kind == CFI_AT_CFA_OFFSET)
		caller->fp = stack_word(search, top + fp->offset);
	if (ip->kind == CFI_AT_CFA_OFFSET)
		caller->frame = stack_word(search, top + ip->offset);
	else if (from.frame & FRAME_EXACT)
		registers_get(&search->step->registers, ip->source, &caller->frame);
	caller->frame = hotspot_strip(caller->frame);
	return top >= from.sp && caller->frame - 1 < FRAME_ADDRESS;
}

static bool try_caller(struct search *search, struct position caller)
{
	caller.frame = hotspot_strip(caller.frame);
	search->found = caller;
	return caller.sp - search->from.sp <= search->frame_size + 8ull * (MAX_EXTRA_WORDS + 1) &&
	       hotspot_is_in_cache(search->walk, caller.frame) &&
	       leads_on(search->walk, caller, search->kind);
}

static bool try_top(struct search *search, uint64_t top)
{
	return try_caller(search, (struct position){ stack_word(search, top - 8), top,
						     stack_word(search, top - 16) });
}

/* The stubs that native code calls are leaves. The native walk checks such a caller. */
static bool try_code(struct search *search)
{
	struct position *caller = &search->found;

	if (!follow_code(search, search->from, caller))
		return false;
	if (!hotspot_is_in_cache(search->walk, caller->frame))
		return search->kind == HOTSPOT_STUB && (search->from.frame & FRAME_EXACT);
	/* The caller may have pushed a stub's arguments beside its own frame. */
	return (search->kind == HOTSPOT_STUB &&
		hotspot_has_called(search->walk, caller->frame, search->blob, search->blob_size)) ||
	       leads_on(search->walk, *caller, search->kind);
}

/* Between two frames, as in an adapter, the return address and the stack pointer are on the move.
 */
static bool try_registers(struct search *search)
{
	static const unsigned return_registers[] = { HOTSPOT_RETURN_REGISTERS };
	static const unsigned sp_registers[] = { HOTSPOT_SP_REGISTERS };
	const __u64 *value = search->step->registers.value;
	uint64_t returns[ARRAY_SIZE(return_registers) + 1], sps[ARRAY_SIZE(sp_registers) + 2];
	uint64_t sp = search->from.sp;

	returns[0] = LINK_REGISTER_MASK ? 0 : stack_word(search, sp);
	for (size_t i = 0; i < ARRAY_SIZE(return_registers); i++)
		returns[i + 1] = value[return_registers[i]];
	for (size_t i = 0; i < ARRAY_SIZE(sp_registers); i++)
		sps[i] = value[sp_registers[i]];
	sps[ARRAY_SIZE(sps) - 2] = sp + MIN_FRAME_SIZE;
	sps[ARRAY_SIZE(sps) - 1] = sp;
	for (size_t i = 0; i < ARRAY_SIZE(returns); i++)
		for (size_t j = 0; j < ARRAY_SIZE(sps); j++)
			if (try_caller(search,
				       (struct position){ returns[i], sps[j], search->from.fp }))
				return true;
	return false;
}

/* An interpreted caller needs its frame pointer, which may be saved or may be as it was. */
static bool try_return_slot(struct search *search, uint64_t slot)
{
	return try_caller(search, (struct position){ stack_word(search, slot), slot + 8,
						     search->from.fp }) ||
	       try_top(search, slot + 8);
}

/* Old return addresses lie about in a stub's frame, so its own must follow a call to it. */
static bool try_stub(struct search *search)
{
	struct hotspot_walk *walk = search->walk;
	uint64_t sp = search->from.sp;

	for (uint64_t slot = sp; slot < sp + 8ull * MAX_EXTRA_WORDS; slot += 8) {
		uint64_t word = hotspot_strip(stack_word(search, slot));

		if (hotspot_is_in_cache(walk, word) &&
		    hotspot_has_called(walk, word, search->blob, search->blob_size) &&
		    try_return_slot(search, slot))
			return true;
	}
	/* It was jumped to, as for an exception. It may have aligned the stack for a call. */
	if (!LINK_REGISTER_MASK)
		return try_return_slot(search, sp) || try_return_slot(search, sp + 8);
	return try_caller(search,
			  (struct position){ hotspot_frameless_return(walk), sp, search->from.fp });
}

/* An adapter that calls the VM keeps its stack pointer in a register, on x86-64. */
static bool try_adapters_call(struct search *search)
{
	uint64_t sp;

	return search->kind == HOTSPOT_STUB && !LINK_REGISTER_MASK &&
	       registers_get(&search->step->registers, HOTSPOT_BYTECODE_REGISTER, &sp) &&
	       try_return_slot(search, sp);
}

static bool is_between_frames(struct search *search)
{
	struct hotspot_walk *walk = search->walk;
	uint64_t address = search->from.frame & FRAME_ADDRESS;

	if (hotspot_is_in_interpreter(walk, address))
		return true;
	return search->kind == HOTSPOT_STUB && hotspot_find_blob(walk, address) &&
	       hotspot_word(walk, hotspot_pointer_field(walk, hotspot_offsets_of(walk)->name)) ==
		       HOTSPOT_ADAPTERS;
}

static bool find_caller(struct search *search)
{
	struct hotspot_walk *walk = search->walk;
	bool is_exact = search->from.frame & FRAME_EXACT;
	uint64_t sp = search->from.sp;

	if (is_between_frames(search))
		return is_exact ? try_registers(search) : try_adapters_call(search);
	if (!hotspot_find_blob(walk, frame_lookup_address(search->from.frame)))
		return false;
	search->blob = walk->blob;
	search->blob_size = walk->blob_size;
	search->frame_size = hotspot_frame_size(walk);
	if (try_code(search))
		return true;
	if (search->kind == HOTSPOT_STUB)
		return try_stub(search);
	for (uint64_t extra = 0; extra <= MAX_EXTRA_WORDS; extra++)
		if (try_top(search, sp + search->frame_size + 8 * extra))
			return true;
	return false;
}

void hotspot_unwind(struct hotspot_walk *walk, struct frame_step *step, bool follows_own)
{
	struct registers *registers = &step->registers;
	struct search search = { walk, step,
				 .from = { step->frame, registers->value[REGISTER_SP],
					   registers->value[REGISTER_FP] } };
	enum hotspot_kind callee =
		follows_own ? walk->note.key & HOTSPOT_KIND_MASK : HOTSPOT_NOTHING;

	walk->copy = step->stack;
	walk->lacks_stack = false;
	walk->registers = step->frame & FRAME_EXACT ? *registers : (struct registers){ 0 };
	enum hotspot_outcome outcome = step_from(walk, search.from, callee);
	struct walked_frame note = walk->note;
	bool lacks_stack = walk->lacks_stack;

	search.kind = note.key & HOTSPOT_KIND_MASK;
	search.found = position_of(walk);
	/* Only a call to a Java method is sure to be made from a frame in its usual state. */
	if (outcome == HOTSPOT_STEPPED && (callee == HOTSPOT_NOTHING || callee == HOTSPOT_STUB) &&
	    !leads_on(walk, search.found, search.kind) && !walk->lacks_stack)
		outcome = HOTSPOT_IN_DOUBT;
	if (outcome == HOTSPOT_IN_DOUBT && find_caller(&search)) {
		outcome = HOTSPOT_STEPPED;
		search.found.frame |=
			hotspot_is_in_cache(walk, search.found.frame) ? 0 : FRAME_GUESSED;
	}
	walk->note = note;
	step->frame = outcome == HOTSPOT_STEPPED ? search.found.frame : 0;
	step->end = outcome == HOTSPOT_AT_BARRIER ? STACK_IN_HEAP
		    : lacks_stack		  ? STACK_NOT_COPIED
						  : STACK_NO_CFI;
	*registers = (struct registers){ 0 };
	registers_set(registers, REGISTER_IP, search.found.frame & FRAME_ADDRESS);
	registers_set(registers, REGISTER_SP, search.found.sp);
	registers_set(registers, REGISTER_FP, search.found.fp);
}
