/* Facts of x86-64 that both unwinders need. */
#pragma once

#include "bpf/shared/tables.h"

#define ARCHITECTURE_NAME "x86_64" /* as uname has it */

/* DWARF register numbers. */
enum {
	REGISTER_RESULT = 0, /* of a system call */
	REGISTER_FP = 6,
	REGISTER_SP = 7,
	REGISTER_IP = 16,
	REGISTER_COUNT,
};

/* perf's number for a register, by its DWARF number. */
#define PERF_REGISTER(number)                                                                      \
	((const unsigned char[]){ 0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23,          \
				  8 }[number])

/* A call leaves its return address on the stack, and in no register. */
#define LINK_REGISTER_MASK 0ull

/* Offsets in the ucontext_t at the stack pointer of a signal trampoline. */
#define SIGNAL_CONTEXT_FP 120
#define SIGNAL_CONTEXT_SP 160
#define SIGNAL_CONTEXT_IP 168

/* In user space only. */
#define WALKS_I386 1

#define SYSTEM_CALL_SIZE 2

/* Of the stack pointer at a call. */
#define STACK_ALIGNMENT 16

#define MIN_FRAME_SIZE 8

/* Return addresses are not signed. */
#define SIGNATURE_END 0

/* What a function may use below its stack pointer. */
#define RED_ZONE_SIZE 128

static inline struct rule frame_pointer_rule(void)
{
	return (struct rule){ .guessed = 1, .kind = RULE_FP, .fp_slot = 2, .offset = 16 };
}

/* For a function that has not touched the stack. */
static inline struct rule leaf_rule(void)
{
	return (struct rule){ .guessed = 1, .kind = RULE_SP, .offset = 8 };
}

/* In bytes. RULE_NONE if they do not fit. */
static inline struct rule rule_by_register(__u32 number, int loads, __s64 place, __s64 offset)
{
	struct register_frame by = { number, loads, loads ? place / 8 : 0, offset / 8 };

	if (by.number != number || 8ll * by.words != offset || (loads && 8ll * by.place != place))
		return (struct rule){ .kind = RULE_NONE };
	return (struct rule){ .kind = RULE_REGISTER, .by = by };
}

/* A step by the frame pointer gives the caller's stack pointer exactly. */
static inline int is_doubtful_after_guess(struct rule rule)
{
	(void)rule;
	return 0;
}
