/* For code that both the BPF verifier and a host's compiler get. */
#pragma once

#include "bpf/shared/records.h"

#define MAX_FRAMES (MAX_KERNEL_FRAMES + MAX_USER_FRAMES)

#define WALK_INLINE static inline __attribute__((always_inline))

/* In BPF such a function is verified once, on its own. */
#ifdef __bpf__
#define WALK_GLOBAL __attribute__((noinline))
#else
#define WALK_GLOBAL static inline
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
