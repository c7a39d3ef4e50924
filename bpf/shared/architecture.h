/* Chooses among the files that exist once for each architecture. */
#pragma once

/* The second is set for the BPF program, and lets any host compile and lint arm64's files. */
#if defined(__aarch64__) || defined(__TARGET_ARCH_arm64)
#include "bpf/shared/arm64.h"
#define KERNEL_FACTS "bpf/programs/kernel_arm64.h"
#define WALK_STEPS "bpf/unwind/walk_arm64.h"
#define DECODER "bpf/shared/arm64_decode.h"
#define FOLLOW_STEPS "bpf/follow/arm64.h"
#else
#include "bpf/shared/x86_64.h"
#define KERNEL_FACTS "bpf/programs/kernel_x86_64.h"
#define WALK_STEPS "bpf/unwind/walk_x86_64.h"
#define DECODER "bpf/shared/x86_64_decode.h"
#define FOLLOW_STEPS "bpf/follow/x86_64.h"
#endif
