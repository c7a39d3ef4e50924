/* Where each thread was at the end of a profile that has times and waits. */
#pragma once

#include "analysis/wait/site.h"
#include "profile/frames.h"
#include "profile/task.h"

enum thread_state {
	THREAD_RUNNING, /* on a CPU, or waiting for one */
	THREAD_BLOCKED,
	THREAD_UNKNOWN, /* it has no stack */
};

const char *thread_state_name(enum thread_state state);

/* Interned by its bytes. Its texts are those of the dump's frame table. */
struct dump_frame {
	uint32_t name, file, line;
	enum frame_kind kind; /* of its location */
};

struct dumped_thread {
	struct task task;
	uint32_t program; /* a string of the profile */
	const char *rank; /* or "" */
	enum thread_state state;
	uint32_t stack;	 /* in the profile */
	uint32_t frames; /* in the dump's `stacks` */
};

/* Threads of one state with equal user stacks, in one system call. */
struct thread_group {
	VEC(const struct dumped_thread *) threads;
	struct wait_site site;
	bool has_main_thread;
};

struct thread_dump {
	const struct profile *profile;
	VEC(struct dumped_thread) threads; /* by rank, pid and tid */
	VEC(struct thread_group) groups;   /* main threads first, and then the smallest */
	size_t process_count;
	struct pool stacks;
	struct frame_table frames;
	struct wait_finder finder;
};

/* `left_out` is a pid, and stacks under `hooks_root` are passed over. */
void thread_dump_build(const struct profile *profile, int64_t left_out, const char *hooks_root,
		       struct thread_dump *dump);
void thread_dump_deinit(struct thread_dump *dump);

/* Leaf first. */
const struct dump_frame *thread_dump_frames(const struct thread_dump *dump,
					    const struct dumped_thread *thread, size_t *count);

void thread_dump_write_json(const struct thread_dump *dump, FILE *to);
