/* Confines the worker: no privileges, bounded resources, and next to no system calls. */
#pragma once

#include "base/error.h"

/* The first part alone, for a child that is about to exec. Returns -1 with errno set. */
int sandbox_drop_privileges(void);

/* Afterwards, opening a path asks the parent over WORKER_BROKER. */
int sandbox_enter(struct error *err);

/* Until the next call, opening any path gives this file instead. -1 ends that. */
void sandbox_substitute_file(int fd);

/* Tells the parent that the last file was the right one, by an empty request with no answer. */
void sandbox_confirm_file(void);
