/*
 * The few kernel types that the program reads. Only the names count: libbpf finds each field in
 * the running kernel's BTF (CO-RE), so the build needs no kernel headers or BTF.
 */
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define PF_EXITING 0x00000004
#define PF_KTHREAD 0x00200000

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct pid_namespace;
struct completion;

struct upid {
	int nr;
	struct pid_namespace *ns;
};

struct pid {
	unsigned int level;
	struct upid numbers[1];
};

struct mm_struct {
	unsigned long exec_vm;
	unsigned long start_stack;
};

struct thread_struct {
	unsigned long fsbase;
};

struct task_struct {
	unsigned int flags;
	struct mm_struct *mm;
	unsigned in_execve : 1;
	int pid, tgid;
	struct task_struct *group_leader;
	struct pid *thread_pid;
	struct completion *vfork_done;
	__u64 start_time;
	char comm[16];
	unsigned long sas_ss_sp, sas_ss_size;
	__u64 self_exec_id;
	struct thread_struct thread;
};

#pragma clang attribute pop
