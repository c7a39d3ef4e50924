/* A program that we run for the user. It is held back until all is ready for it. */
#pragma once

#include <sys/types.h>

#include "os/signals.h"

struct child_options {
	char *const *argv;
	bool as_root;	       /* else as the user behind sudo */
	bool stdout_to_stderr; /* where stdout carries our own result */

	/* In a session of its own, it writes to `messages_fd`. It ends with the calling thread. */
	bool is_daemon;
	int messages_fd;

	/* Runs in the child, while that still has our rights. Returns 0 or a negative errno. */
	int (*enter)(void *context);
	void *context;
};

/* All zeros is no child. */
struct child {
	pid_t pid;
	const char *program;
	int pidfd;   /* readable once it has ended; -1 before Linux 5.3 */
	int gate_fd; /* -1 once it is released */
};

/* Forks. The child waits at a gate, and runs nothing until child_release(). */
int child_prepare(const struct child_options *options, struct child *child, struct error *err);

/* Returns once the program runs, or could not be run. */
int child_release(struct child *child, struct error *err);

bool child_has_ended(const struct child *child);

/* Sends on a signal that only we got. */
void child_pass_on(const struct child *child, struct stop_request request);

struct child_end {
	int status;	/* as a shell would give it */
	bool was_asked; /* a signal came while we waited */
};

/* Passes on signals until it ends. */
struct child_end child_wait(struct child *child, int signal_fd);

/* A child that was never released ends. One that was released goes on. */
void child_deinit(struct child *child);
