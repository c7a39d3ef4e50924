/* Confines the worker: no privileges, bounded resources, and next to no system calls. */
#pragma once

#include <stddef.h>

#include "base/error.h"

/* Afterwards, opening a path asks the parent over WORKER_BROKER. */
int sandbox_enter(struct error *err);

/* Until the next call, opening any path gives this file instead. -1 ends that. */
void sandbox_substitute_file(int fd);

/* Tells the parent that the last file was the right one, by an empty request with no answer. */
void sandbox_confirm_file(void);

/*
 * The parent's side. Returns the path that is asked for, to free, or NULL if the worker is gone.
 * A relative one is from the object's folder.
 * The answer is an fd_message.
 */
char *sandbox_receive_request(int broker_fd);
