/*
 * What machine code says about the stack, for code that has no CFI and for checking return
 * addresses. Each architecture implements this in files of its own.
 */
#pragma once

#include <elf.h>

#include "bpf/shared/architecture.h"
#include "object/object.h"
#include "unwind/cfi.h"
#include "unwind/machine.h"

/* What each address that code_find_stale_cfi() lists stands for: the least size of an instruction.
 */
#define STALE_INSTRUCTION_SIZE (LINK_REGISTER_MASK ? 4 : 1)

/* From `elf_vaddr` up to the next one, `rule` holds. */
struct rule_span {
	uint64_t elf_vaddr;
	struct rule rule;
};

typedef VEC(struct rule_span) rule_spans;

enum code_cover {
	CODE_WITHOUT_CFI,
	CODE_FUNCTION_START, /* of a function with CFI, or of a PLT stub */
	CODE_WITH_CFI,
};

struct code_view {
	const struct object *object;
	enum code_cover (*cover)(const void *context, uint64_t elf_vaddr);
	const void *context;
	/* For code in no object. As object_read(). */
	size_t (*read)(const void *context, uint64_t address, void *buffer, size_t size);
};

bool code_is_native(const struct object *object);

static inline bool code_is_i386(const struct object *object)
{
	return WALKS_I386 && object->machine == EM_386;
}

/* Whether the function at this address is known to have wrong CFI, and code that we can follow. */
bool code_has_wrong_cfi(const struct object *object, uint64_t function);

/*
 * Appends the instructions in [start, end) at which a row is stale: the code has changed the frame,
 * and the CFI does not say so yet. None is a call, so they matter only to an interrupted frame.
 */
void code_find_stale_cfi(const struct object *object, const struct cfi_row *row, uint64_t start,
			 uint64_t end, vec_u64 *addresses);

/* Whether a call ends at this address. `target` is that of a direct call, else 0. */
bool code_follows_call(const struct object *object, uint64_t elf_vaddr, uint64_t *target);
bool code_follows_system_call(const struct object *object, uint64_t elf_vaddr);
bool code_is_indirect_jump(const struct object *object, uint64_t elf_vaddr);
bool code_is_signal_return(const struct object *object, uint64_t elf_vaddr);

/* Whether a thread that is interrupted here has just come out of clone(), on a new stack. */
bool code_is_new_thread(const struct object *object, uint64_t elf_vaddr,
			const struct registers *registers);

/* Whether this is where makecontext() or Boost.Context has a fiber's function return to. */
bool code_is_fiber_end(const struct object *object, uint64_t elf_vaddr, bool starts_function);

/* Whether this is where a thread's function returns to, in a clone() without CFI. */
bool code_is_thread_end(const struct object *object, uint64_t elf_vaddr);

/*
 * Rewrites the row of a caller whose stack pointer is in doubt, so that it goes by the frame
 * pointer, if the function has one: see is_doubtful_after_guess().
 */
void code_prefer_frame_pointer(const struct object *object, uint64_t function, uint64_t elf_vaddr,
			       struct cfi_row *row);

/* The size of the start-up code at the object's entry point; 0 if that is no such code. */
size_t code_entry_size(const struct object *object);

/* The offsets vary with Go's version and the linker, so they are read from these two functions. */
struct go_offsets code_find_go_offsets(const struct object *object, uint64_t systemstack,
				       uint64_t morestack);

/* Appends rules for a PLT, where the linker gives it no CFI. */
void code_describe_plt(const struct object *object, uint64_t start, uint64_t end,
		       rule_spans *spans);

/*
 * Follows the code from an address to its function's return, and works out where the return
 * address lies: RULE_NONE if it cannot, and RULE_STOP if it is not on the stack. The result is
 * `certain` unless the way led past a call, which may never return.
 */
struct rule code_find_return(const struct code_view *view, uint64_t elf_vaddr, bool *certain);
struct rule scan_to_return(const struct code_view *view, uint64_t address, bool after_call,
			   bool *certain);

/* Appends the addresses that the code comes to next, for as long as a rule stays true. */
void code_find_same_rule(const struct code_view *view, uint64_t elf_vaddr, struct rule rule,
			 vec_u64 *addresses);

/*
 * For an address where code_find_return() fails: looks backwards for a prologue that leads here.
 * The result is never certain.
 */
struct rule code_find_prologue(const struct code_view *view, uint64_t elf_vaddr);
