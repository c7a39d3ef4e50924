/* Lines of KEY = VALUE. A colon or a space may stand for the =, and # starts a comment. */
#pragma once

#include "base/error.h"

/* The key is not empty, and has no leading dashes, and - for _. `value` is NULL for a key alone. */
typedef int config_handler(void *context, const char *key, const char *value, struct error *err);

/* Errors name the file and the line. It is -EINVAL where a line is at fault. */
int config_file_read(const char *path, config_handler *handle, void *context, struct error *err);
