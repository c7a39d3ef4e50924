/* pprof in protobuf's text format. */
#pragma once

#include "format/format.h"

bool textproto_matches(struct bytes head);
int textproto_read(struct import *import, struct error *err);
int textproto_write(const struct profile *profile, const struct measure *measure, FILE *to,
		    struct error *err);
