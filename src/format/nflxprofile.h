/* nflxprofile, the format of FlameScope. */
#pragma once

#include "format/format.h"
#include "nflxprofile.pb-c.h"

bool nflxprofile_matches(struct bytes head);
int nflxprofile_read(struct import *import, struct error *err);
int nflxprofile_write(const struct profile *profile, const struct measure *measure, FILE *to,
		      struct error *err);

/* What is written for a pid, tid or CPU that is not known. */
#define NFLXPROFILE_NO_ID UINT32_MAX
