/* Finds the native functions that run Ruby code. A stripped build has no symbols for them. */
#pragma once

#include "walker/build.h"

/*
 * Gives vm_exec() and its parts ROLE_EVALUATION, and the interpreter's loop ROLE_CALL. Generated
 * code runs without that loop, but never without vm_exec(). Returns false if they are not found.
 * `loop` is the address of vm_exec_core(), or 0 if that has no symbol.
 */
bool ruby_find_evaluation(struct build *build, Elf *elf, struct unwind_info *info, uint64_t loop);
