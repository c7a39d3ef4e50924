/* What people call a process: its script, module, jar or main class, or else its executable. */
#pragma once

#include "base/cursor.h"

struct process;

/* Both return a base name, which the caller frees. No other argument can get into it. */
char *program_in_arguments(const char *executable, struct bytes arguments);
char *program_of_process(uint32_t pid, uint32_t tid, const char *executable);

/*
 * The index of the runtime that is asked first about a process, which may be NULL: the one that its
 * executable is named for. So Python keeps its frames when it loads a JVM.
 */
size_t program_first_runtime(const struct process *process);
