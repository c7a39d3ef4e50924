/* speedscope's own format, which py-spy, rbspy, pyinstrument and dotnet-trace write. */
#pragma once

#include "base/json_read.h"
#include "format/format.h"

/*
 * What the format has no place for goes into members of this name, which speedscope ignores: the
 * file's sample type, a profile's labels, and a frame's object.
 */
#define SPEEDSCOPE_EXTRA "ctprof"

bool speedscope_matches(struct bytes head);
int speedscope_read(struct import *import, struct error *err);

/* For a document whose first bytes did not tell. */
bool speedscope_is_json(struct json_ref top);
int speedscope_from_json(struct import *import, struct json_ref top, struct error *err);

int speedscope_write(const struct profile *profile, const struct measure *measure, FILE *to,
		     struct error *err);
