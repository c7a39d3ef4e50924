/* Finds the interpreters in processes, tells the kernel of them, and keeps what it describes. */
#pragma once

#include "runtime/python/build.h"
#include "runtime/python/codes.h"
#include "runtime/python/interleave.h"
#include "runtime/python/reader.h"
#include "runtime/python/threads.h"
#include "runtime/runtime.h"

struct python_interpreter {
	struct python_build *build;
	uint64_t bias;		       /* from the build's addresses to the process's */
	struct python_process process; /* of no use if the build has a problem */
	uint64_t published_ns;
	bool has_rival; /* its process has mapped another too */
};

/* The state of this runtime. */
struct python_watch {
	const struct runtime_host *host;
	struct intmap builds;	    /* by a hash of their objects */
	struct intmap others;	    /* the same, for objects without Python */
	struct intmap interpreters; /* by pid */
	struct python_codes codes;
	struct python_threads threads;

	/* Of blocked threads, which come process by process. */
	struct python_reader *reader;
	uint32_t reader_pid;

	/* Scratch. */
	VEC(struct python_native) natives;
	struct python_mixed mixed;
};

/* The interpreter in a sample's process, or NULL. Sets what `placement` says of other samples. */
const struct python_interpreter *python_watch_sample(struct python_watch *watch,
						     const struct native_stack *stack,
						     struct placement *placement);

/* The row's operations of these names. */
bool python_place(void *state, const struct native_stack *stack, struct placement *placement);
bool python_describe_frame(void *state, struct placed_frame frame, struct source_line *line);
