/* Reads the instructions of an arm64 object. */
#pragma once

#include "bpf/shared/arm64_decode.h"
#include "object/object.h"

/* 0, which is no instruction, outside the object. */
uint32_t arm64_word_at(const struct object *object, uint64_t elf_vaddr);
