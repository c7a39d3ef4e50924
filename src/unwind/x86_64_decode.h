/* Decodes x86-64 code that may end anywhere. */
#pragma once

#include <string.h>

#include "base/cursor.h"
#include "bpf/shared/x86_64_decode.h"

bool x86_decode(struct bytes code, struct instruction *instruction);
