/*
 * A language runtime gives a stack the frames that native unwinding cannot. Each folder here is
 * one, and defines its row, NAME_runtime. It may name the code that it generates, or place frames
 * from its BPF walker among the native ones, or both. All that it reads of a process is untrusted.
 */
#pragma once

#include "event/event.h"
#include "symbol/object_notes.h"

/* The way to the walkers in the kernel. */
struct walker_link {
	uint32_t walkers;      /* a bit for each that runs */
	volatile __u64 *seeds; /* by walker */
	/* NULL ends the walks of a process. */
	void (*set_process)(void *context, uint32_t pid, const struct runtime_process *process);
	void *context;
};

/* What a recorder lends to its runtimes. */
struct runtime_host {
	struct object_store *objects;
	struct unwind_cache *unwind;
	const struct process_table *processes;
	const struct walker_link *kernel; /* NULL without the BPF sampler */
	uint32_t max_depth;
	bool shows_interpreter; /* keeps the runtime's own native frames */
	bool is_from_here;	/* in a replay: its processes ran on this machine */
};

/* A sample's user frames, leaf first. */
struct native_stack {
	const struct event *event;
	struct process *process;
	const vec_u64 *frames;
	size_t checked_count;	       /* those after them may be wrong */
	const vec_u32 *stack_pointers; /* the low halves, of the first frames */
	enum stack_end end;
};

/* With a key of 0, `position` is the index of a native frame. Else see describe(). */
struct placed_frame {
	uint64_t key;
	int64_t position;
};

/* What became of a sample in a runtime's process. The user is told of the sums. */
struct placement_outcome {
	const char *program; /* the runtime's file */
	const char *problem; /* why it gives no frames at all; or NULL */
	bool was_walked, has_frames;
	bool lacks_frames; /* where the native ones show that there should be some */
};

struct placement {
	VEC(struct placed_frame)
	frames; /* leaf first. They replace the checked ones, unless there is a problem */
	enum stack_end end;
	struct placement_outcome outcome;
	bool is_passing;       /* an equal sample may soon be placed otherwise */
	bool outdates_earlier; /* and so may those that were placed before */
};

/* The caller frees the texts. Without a name, the frame is left out. */
struct source_line {
	char *function, *file;
	int64_t start_line, line;
};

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
	 */
	struct rule (*rule_for_code)(void *state, const struct process *process,
				     const struct region *region);

	enum walker walker;
	const char *if_never_placed; /* the problem, if many walks of a program give no frame */
	void (*take_record)(void *state, const struct runtime_record *record);
	/* Returns false if the process does not run it. `placement` comes empty. */
	bool (*place)(void *state, const struct native_stack *stack, struct placement *placement);
	/* Returns false if this is a stand-in, for a key that it does not know yet. */
	bool (*describe)(void *state, struct placed_frame frame, struct source_line *line);
	/* Does its walker's work for a thread that is blocked. Returns the section's contents, or
	 * none. */
	struct bytes (*walk_blocked)(void *state, uint32_t pid, uint32_t tid,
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

/* Why the kernel does not run a walker; or NULL if it does. */
const char *walker_problem(const struct walker_link *kernel, enum walker walker);
