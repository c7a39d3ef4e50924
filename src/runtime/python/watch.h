/* Finds the interpreters in processes, tells the kernel of them, and keeps what it describes. */
#pragma once

#include "event/event.h"
#include "runtime/python/build.h"
#include "runtime/python/codes.h"
#include "unwind/tables.h"

struct python_interpreter {
	struct python_build *build;
	uint64_t bias;		       /* from the build's addresses to the process's */
	struct python_process process; /* of no use if the build has a problem */
	uint64_t published_ns;
	bool has_rival; /* its process has mapped another too */
};

/* Set the first three, and the rest to zeros. */
struct python_watch {
	const struct table_memory *kernel; /* NULL where it cannot walk Python frames */
	struct object_store *objects;
	struct unwind_cache *unwind;

	struct intmap builds;	    /* by a hash of their objects */
	struct intmap others;	    /* the same, for objects without Python */
	struct intmap interpreters; /* by pid */
	struct python_codes codes;
};

void python_watch_deinit(struct python_watch *watch);

/* These are for the events of their names. */
void python_watch_map(struct python_watch *watch, struct process *process,
		      const struct event *event);
void python_watch_fork(struct python_watch *watch, uint32_t parent_pid, uint32_t pid);
void python_watch_code(struct python_watch *watch, const struct python_code_record *record);

/* For a process that has ended, or is no longer what it was. */
void python_watch_forget(struct python_watch *watch, uint32_t pid);

/* The interpreter in the process of a sample with these user frames, or NULL. */
const struct python_interpreter *python_watch_sample(struct python_watch *watch,
						     struct process *process,
						     const struct event *event,
						     const vec_u64 *frames);
