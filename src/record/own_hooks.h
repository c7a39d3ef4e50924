/* Time in ctprof's own hooks is no work of the code that they interrupt. */
#pragma once

#include "record/kernel_frames.h"
#include "sampler/sampler.h"

#define OWN_HOOKS_ROOT "[ctprof]"

/* Cuts the stacks that are inside a hook at its entry, and puts them under OWN_HOOKS_ROOT. */
void own_hooks_set_apart(const struct own_hooks *hooks, const struct kernel_frames *frames,
			 const struct kallsyms *kallsyms);
