/* TensorFlow's traces keep their time base in the name of an empty file nearby. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Returns false if the path is not in TensorBoard's layout, or there is no such file. */
bool tensorboard_time_base(const char *trace_path, int64_t *base_ns);
