/* What TensorBoard's folders hold beside the profiles. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

/*
 * TensorFlow's traces keep their time base in the name of an empty file nearby. Returns false if
 * the path is not in TensorBoard's layout, or there is no such file.
 */
bool tensorboard_time_base(const char *trace_path, int64_t *base_ns);

/* TensorBoard looks into a folder only if it has an event file. This one holds just a version. */
struct tensorboard_events {
	uint8_t bytes[40];
};

struct tensorboard_events tensorboard_events_at(time_t now);

/* Where they go, or NULL if the folder has such a file. The caller frees it. */
char *tensorboard_events_path(const char *logdir, time_t now);
