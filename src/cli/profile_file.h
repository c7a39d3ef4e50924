/* Profiles by the paths that the user gave. Errors name the file. */
#pragma once

#include "base/output.h"
#include "profile/profile.h"

/* "-" is stdin. */
int profile_file_read(const char *path, struct profile **out, struct error *err);

/* Also refuses a terminal. */
int profile_file_open(const char *path, struct output **out, struct error *err);
int profile_file_write(const struct profile *profile, struct output *output, const char *path,
		       struct error *err);
