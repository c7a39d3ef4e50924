/* Where each version of CPython keeps the fields that a walk reads. */
#pragma once

#include <stdbool.h>

#include "base/cursor.h"
#include "bpf/runtime/python/shared.h"

#define PYTHON_OLDEST_MINOR 9
#define PYTHON_NEWEST_MINOR 15

/* More than any version's _Py_DebugOffsets, which starts _PyRuntime. */
#define PYTHON_DEBUG_OFFSETS_SIZE 2048

/* Takes the first bytes of _PyRuntime and of PyCode_Type. False for a build that is not known. */
bool python_offsets_of(unsigned minor_version, struct bytes runtime, struct bytes code_type,
		       struct python_offsets *offsets);
