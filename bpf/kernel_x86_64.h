/* A task's user registers, as the x86-64 kernel saves them. */
#pragma once

#include "kernel.h"
#include "records.h"

/* Both layouts are user-space ABI. */
struct user_regs {
	__u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
	__u64 orig_ax, ip, cs, flags, sp, ss;
};

struct bpf_perf_event_data {
	struct user_regs regs;
	__u64 sample_period;
	__u64 addr;
};

#define USER_32_BIT_CS 0x23
#define SYSCALL_CLONE 56
#define SYSCALL_CLONE3 435

static __always_inline int interrupted_user_mode(const struct bpf_perf_event_data *context)
{
	__u64 cs = context->regs.cs;

	/* The context allows only whole-word loads, which the compiler would narrow. */
	__asm__ volatile("" : "+r"(cs));
	return (cs & 3) != 0;
}

static __always_inline int is_32_bit(const struct user_regs *regs)
{
	return (regs->cs & 0xffff) == USER_32_BIT_CS;
}

/* Whether this is the child's side of a clone, on its way out of the kernel. */
static __always_inline int returns_from_clone(const struct user_regs *regs)
{
	return regs->ax == 0 && (regs->orig_ax == SYSCALL_CLONE || regs->orig_ax == SYSCALL_CLONE3);
}

static __always_inline __u64 thread_pointer(const struct task_struct *task)
{
	return task->thread.fsbase;
}

static __always_inline void store_registers(struct registers *to, const struct user_regs *regs)
{
	*to = (struct registers){
		.value = { regs->ax, regs->dx, regs->cx, regs->bx, regs->si, regs->di, regs->bp,
			   regs->sp, regs->r8, regs->r9, regs->r10, regs->r11, regs->r12, regs->r13,
			   regs->r14, regs->r15, regs->ip },
		.known = (1u << REGISTER_COUNT) - 1,
	};
}
