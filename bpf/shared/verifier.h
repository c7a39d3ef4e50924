/* For code that both the BPF verifier and a host's compiler get. */
#pragma once

#include "bpf/shared/records.h"

#define MAX_FRAMES (MAX_KERNEL_FRAMES + MAX_USER_FRAMES)

#define WALK_INLINE static inline __attribute__((always_inline))

/*
 * The verifier checks such a function once, on its own, so it must test its pointers for NULL.
 * WALK_LOOP() calls a function until it returns 1, and is likewise checked for one turn.
 */
#ifdef __bpf__
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>
#define WALK_GLOBAL __attribute__((noinline))
#define WALK_LOOP(count, function, context) bpf_loop(count, function, context, 0)
/* clang would merge it with the strings, and then its BTF would be refused. */
#define WALK_TABLE __attribute__((section(".rodata")))
typedef __u64 unaligned_word;
#else
#define WALK_TABLE
#define WALK_GLOBAL static inline
#define WALK_LOOP(count, function, context)                                                        \
	for (__u32 each_turn = 0; each_turn < (count) && !function(each_turn, context); each_turn++)
typedef __u64 unaligned_word __attribute__((aligned(1), may_alias));
#endif

/* Keeps the compiler from dropping a bound that it can prove and the verifier cannot. */
#define OPAQUE(variable) __asm__ volatile("" : "+r"(variable))

/* All ones if a <= b, for values below 2^63. A branch would double the verifier's paths. */
WALK_INLINE __u64 mask_if_at_most(__u64 a, __u64 b)
{
	__s64 difference = (__s64)(a - b - 1);

	OPAQUE(difference);
	return difference >> 63;
}
