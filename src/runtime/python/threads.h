/* The names that the module `threading` has for the threads of a process. */
#pragma once

#include "walker/reader.h"
#include "walker/thread_names.h"

void python_read_thread_names(struct walker_state *state, const struct name_reading *reading);
