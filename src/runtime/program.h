/* What people call a process: its script, module, jar or main class, or else its executable. */
#pragma once

#include "base/cursor.h"

/* Both return a base name, which the caller frees. No other argument can get into it. */
char *program_in_arguments(const char *executable, struct bytes arguments);
char *program_of_process(uint32_t pid, uint32_t tid, const char *executable);
