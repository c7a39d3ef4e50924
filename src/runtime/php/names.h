/* Turns the walker's descriptions into names. */
#pragma once

#include "walker/watch.h"

void php_name_frame(struct bytes description, struct walked_frame frame, struct source_line *line);

/* As watch_take_record(), but it first reads the texts that the kernel could not. */
void php_take_record(void *state, const struct runtime_record *start);

/* For a frame with PHP_LINE_IS_UNREAD. It is 0 if it cannot be read now either. */
int32_t php_read_line(const struct watch *watch, uint32_t pid, struct walked_frame frame);
