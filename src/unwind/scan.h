/*
 * Works out a frame from code without CFI, by following the paths through it. scan.c explores the
 * paths, and the architecture's *_scan.c knows what each instruction does.
 */
#pragma once

#include "unwind/code.h"

#if defined(__aarch64__) || defined(__TARGET_ARCH_arm64)
#include "unwind/arm64_scan.h"
#else
#include "unwind/x86_64_scan.h"
#endif

/* One way through the code, as far as it has been followed. */
struct scan_path {
	uint64_t elf_vaddr; /* of the next instruction */
	struct scan_state state;
	bool after_call;  /* the last instruction was a call */
	bool passed_call; /* any was */
};

/* Where an instruction leads. */
enum scan_flow {
	FLOW_STOP, /* nowhere: it is invalid, it traps, or it seems never to be reached */
	FLOW_NEXT,
	FLOW_CALL,
	FLOW_BRANCH, /* to its target, on a condition */
	FLOW_JUMP,
	FLOW_LEAVE,   /* out of the function: a return, or a tail call through a register */
	FLOW_UNKNOWN, /* through a register, and perhaps within the function, as in a switch */
};

/* The rule at `goal`, if the code leads there from a function's start; else RULE_NONE. */
struct rule scan_from_prologue(const struct code_view *view, uint64_t start, uint64_t goal);

/* Whether the code can lead from one address to another, if every call returns. */
bool scan_reaches(const struct code_view *view, uint64_t start, uint64_t goal);

/* Each architecture implements the rest. */

struct scan_state scan_first_state(bool after_call);

/*
 * Carries out the instruction at the start of `code`, and moves the path past it unless it gives
 * FLOW_STOP. Sets `target` for FLOW_BRANCH and FLOW_JUMP.
 */
enum scan_flow scan_step(struct scan_path *path, struct bytes code, uint64_t *target);

/* The rule at a path's start, now that it has left the function; else RULE_NONE. */
struct rule scan_rule_at_start(const struct scan_path *path);

/* Whether a rule for a path's start is as good at its end. */
bool scan_keeps_rule(const struct scan_path *path, struct rule rule);

/* The rule at a path's end, if it began at the function's start; else RULE_NONE. */
struct rule scan_rule_at_end(const struct scan_path *path);
