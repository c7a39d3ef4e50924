/* Facts of x86-64 that both unwinders need. */
#pragma once

/* DWARF register numbers. */
enum {
	REGISTER_RESULT = 0, /* of a system call */
	REGISTER_FP = 6,
	REGISTER_SP = 7,
	REGISTER_IP = 16,
	REGISTER_COUNT,
};

/* Offsets in the ucontext_t at the stack pointer of a signal trampoline. */
#define SIGNAL_CONTEXT_FP 120
#define SIGNAL_CONTEXT_SP 160
#define SIGNAL_CONTEXT_IP 168

#define SYSTEM_CALL_SIZE 2

/* Of the stack pointer at a call. */
#define STACK_ALIGNMENT 16

/* What a function may use below its stack pointer. */
#define RED_ZONE_SIZE 128
