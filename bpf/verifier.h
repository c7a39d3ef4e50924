/* For code that both the BPF verifier and a host's compiler get. */
#pragma once

#include "records.h"

#define MAX_FRAMES (MAX_KERNEL_FRAMES + MAX_USER_FRAMES)

#define WALK_INLINE static inline __attribute__((always_inline))

/* Keeps the compiler from dropping a bound that it can prove and the verifier cannot. */
#define OPAQUE(variable) __asm__ volatile("" : "+r"(variable))
