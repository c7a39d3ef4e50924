/* Facts of arm64 that both unwinders need. */
#pragma once

#include "bpf/shared/tables.h"

#define ARCHITECTURE_NAME "aarch64" /* as uname has it */

/* DWARF register numbers. */
enum {
	REGISTER_RESULT = 0, /* of a system call */
	REGISTER_GO = 28,    /* the running `g`, in Go code */
	REGISTER_FP = 29,
	REGISTER_LINK = 30,
	REGISTER_SP = 31,
	REGISTER_IP = 32,
	REGISTER_COUNT,
};

/* perf's number for a register is its DWARF number. */
#define PERF_REGISTER(number) (number)

#define HAS_LINK_REGISTER

/* What a call writes its return address to, and so is lost to its caller. */
#define LINK_REGISTER_MASK (1ull << REGISTER_LINK)

/* Offsets from the stack pointer of a signal trampoline: a siginfo_t, then a ucontext_t. */
#define SIGNAL_CONTEXT(number) (312 + 8 * (number))

#define WALKS_I386 0

#define SYSTEM_CALL_SIZE 4

/* Of the stack pointer at a call. */
#define STACK_ALIGNMENT 16

/* A leaf may have no frame at all. */
#define MIN_FRAME_SIZE 0

/* The ABI has none, but Go keeps its caller's frame pointer below the stack pointer. */
#define RED_ZONE_SIZE 16

/* Pointer authentication signs a return address in the bits from the address space's end to here.
 */
#define SIGNATURE_END (1ull << 55)

static inline struct rule frame_pointer_rule(void)
{
	return (struct rule){ .guessed = 1, .kind = RULE_FP, .link = { 2, -1, 1, 1 } };
}

/* For a function that has not touched the stack. */
static inline struct rule leaf_rule(void)
{
	return (struct rule){ .guessed = 1, .kind = RULE_SP };
}

/*
 * A frame pointer may point anywhere in its frame, so a step by it gives only a lower bound of the
 * caller's stack pointer. User space looks whether the caller has a frame pointer to go by instead.
 */
static inline int is_doubtful_after_guess(struct rule rule)
{
	return rule.kind == RULE_SP && rule.link.saves_link && rule.link.saves_fp;
}
