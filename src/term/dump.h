/* A thread dump as text, with equal stacks folded. */
#pragma once

#include "analysis/thread_dump.h"

void print_thread_dump(const struct thread_dump *dump, bool shows_interpreter_frames);
