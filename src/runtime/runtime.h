/*
 * A language runtime gives a stack the frames that native unwinding cannot. Each folder here is
 * one, and defines its row, NAME_runtime. It may name the code that it generates, or place frames
 * from its BPF walker among the native ones, or both. All that it reads of a process is untrusted.
 */
#pragma once

#include "walker/host.h"

/* Names the frames in generated code for one profile. */
struct code_namer {
	void *(*open)(void *state, struct profile *profile);
	void (*close)(void *namer);
	/* An address can be other code at another time, so it is asked for each sample. */
	uint32_t (*location)(void *namer, struct process *process, const struct event *sample,
			     uint64_t runtime_addr);
	void (*end_batch)(void *namer);
	void (*finish)(void *namer, object_notes *notes);
};

/* How an interpreter's command line names its program. Lists are of words with spaces around each.
 */
struct command_syntax {
	const char *executable; /* the start of its name, which only a version may follow */
	const char *flags;	/* letters of options that have no value */
	const char *with_value; /* letters of those that have one, in the same word or the next */
	const char *attached;	/* likewise, but only in the same word */
	const char *long_flags, *long_with_value;
	const char *naming; /* options, such as -m, whose value is the program */
};

/* Each operation but the first two may be NULL. `state` is what open() has returned. */
struct runtime {
	const char *name;  /* its folder's. Placed frames get the mapping [NAME] */
	const char *title; /* as in "No TITLE frames" */
	void *(*open)(const struct runtime_host *host);
	void (*close)(void *state);

	void (*note_map)(void *state, struct process *process, const struct event *event);
	void (*note_fork)(void *state, uint32_t parent_pid, uint32_t pid);
	/* For a process that has ended, or is no longer what it was. */
	void (*forget)(void *state, uint32_t pid);
	void (*end_batch)(void *state);

	const struct command_syntax *syntax;
	/* Its own name for a sample's thread, which lasts until its next call; or NULL. */
	const char *(*name_thread)(void *state, const struct event *sample);

	const struct code_namer *namer;
	/*
	 * The rule that unwinds all code in a region that is backed by no object, if the region is
	 * its own; else RULE_NONE. It is asked often, for the regions of any process.
	 * With RULE_GENERATED, all callers have frames, and only the kernel follows a leaf's code.
	 */
	struct rule (*rule_for_code)(void *state, const struct process *process,
				     const struct region *region);
	/*
	 * Where that is RULE_COMPLEX, this takes each step of a walk in user space, and a stepper
	 * may do so in the kernel. Returns false if the frame is not its own.
	 */
	bool (*step)(void *state, const struct event *sample, struct frame_step *step);

	enum walker walker;
	const char *if_never_placed; /* the problem, if many walks of a program give no frame */
	void (*take_record)(void *state, const struct runtime_record *record);
	/* Returns false if the process does not run it. `placement` comes empty. */
	bool (*place)(void *state, const struct native_stack *stack, struct placement *placement);
	/* Returns false if this is a stand-in, for a key that it does not know yet. */
	bool (*describe)(void *state, struct placed_frame frame, struct source_line *line);
	/* Does its walker's work for a thread that is blocked. Returns the section's contents, or
	 * none. */
	struct bytes (*walk_blocked)(void *state, const struct event *sample,
				     uint64_t thread_pointer);
};

enum {
#define RUNTIME(name) RUNTIME_##name,
#include "runtimes.inc"
#undef RUNTIME
	RUNTIME_COUNT,
};

#define RUNTIME(name) extern const struct runtime name##_runtime;
#include "runtimes.inc"
#undef RUNTIME

extern const struct runtime *const runtimes[RUNTIME_COUNT];

/* Sets of runtimes have these bits. */
#define RUNTIME_BIT(name) (1u << RUNTIME_##name)

uint32_t runtimes_with_walkers(void);

/* The bits of the walkers of all runtimes but those in a set. */
uint32_t runtimes_walkers(uint32_t left_out);
