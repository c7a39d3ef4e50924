/* The operations among a trace's slices, and the gaps between them, as samples. */
#pragma once

#include "format/import.h"

/* Does nothing to a profile that has no such slices. */
int gpu_trace_add_samples(struct import *import, struct error *err);
