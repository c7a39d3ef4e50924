/* The step in a process of 32-bit x86. Only user space takes it, so the whole stack is handed over.
 */
#pragma once

#include "unwind/unwinder.h"

/* The registers are where x86-64's are. It does not use the step's `index`. */
void i386_step(const struct address_space *space, struct frame_step *step);
