/* Finds the perf map and the jitdump file of a process, in its own namespaces, and follows them. */
#pragma once

#include "process/process.h"
#include "runtime/jit/table.h"

struct jit_file {
	int fd;		    /* -1 until it is found */
	uint64_t done;	    /* bytes that have been parsed */
	uint64_t tail_hash; /* of the bytes before `done`, to notice a rewrite */
};

struct jit_files {
	struct jit_table map_codes, dump_codes;
	char *problem; /* why a file is not used; else NULL */

	struct jit_file map, dump;
	struct jitdump_state dump_state;
	int tmp_fd;	  /* the process's /tmp, which outlasts it */
	uint32_t own_pid; /* in its own pid namespace */
	uint32_t tid;	  /* last sampled; 0 once it has ended */
	uid_t owner;
	uint64_t started_epoch_ns; /* 0 in another tool's recording */
	uint64_t read_ns;
};

/* `tid` is a thread of the process that is likely to be alive. */
void jit_files_init(struct jit_files *files, const struct process *process, uint32_t tid);

/* For a process in another tool's recording. With a pid of 0, nothing is sought. */
void jit_files_init_gone(struct jit_files *files, uint32_t pid);
void jit_files_deinit(struct jit_files *files);

/* Reads what is new. `process` is NULL once it has ended; that is the last time. */
void jit_files_update(struct jit_files *files, const struct process *process, uint32_t tid,
		      struct object_store *store);

/* The name of the code at an address at a time, or NULL. Equal names are equal pointers. */
const char *jit_files_name(const struct jit_files *files, uint64_t runtime_addr, uint64_t time_ns);
