/* The text of `perf script`, in any choice of its usual fields. */
#pragma once

#include "format/format.h"

bool perf_script_matches(struct bytes head);
int perf_script_read(struct import *import, struct error *err);
