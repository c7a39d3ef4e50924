/* Servers move their code to anonymous huge pages, at the same address, to spare the TLB. */
#pragma once

#include "process/process.h"

/*
 * If an anonymous region holds an object's code where that object has it, returns the object, and
 * the file offset of the region's start. Else NULL.
 */
struct object *moved_text_find(const struct region *region, uint32_t pid, uint32_t tid,
			       struct object_store *store, uint64_t *file_offset);
