/* Puts PHP's frames in place of the native ones that run them. */
#pragma once

#include "walker/watch.h"

/* Whether it is opcache's buffer for its JIT, the only shared memory that PHP executes. */
bool php_is_jit_region(const struct region *region);

/* Each frame with PHP_ENTRY stands for the next evaluation frame. It also changes roles. */
void php_group_by_entries(const struct mix *mix, frame_groups *groups);

void php_prepare_mix(const struct interpreter *interpreter, const struct native_stack *stack,
		     struct mix *mix);

/* As watch_place(), but it also corrects the lines. */
bool php_place(void *state, const struct native_stack *stack, struct placement *placement);
