/* What DWARF says of one function. For the worker only. */
#pragma once

#include <elfutils/libdw.h>

#include "base/pool.h"
#include "symbol/worker/protocol.h"

/* All zeros is an empty one. It owns the strings that it gives out. */
struct dwarf_names {
	struct pool strings;
	struct intmap by_entry;
	VEC(struct source_frame) functions;
};

void dwarf_names_deinit(struct dwarf_names *names);

/* `die` is a subprogram or an inlined call. The name is "" if it has none, and the line is 0. */
struct source_frame dwarf_names_function(struct dwarf_names *names, Dwarf_Die *die);

/* The whole path of a file that a unit names, or of the one that an attribute refers to. */
const char *dwarf_names_path(struct dwarf_names *names, Dwarf_Die *unit, const char *file);
const char *dwarf_names_file(struct dwarf_names *names, Dwarf_Die *die, unsigned attribute);

/* 0 if it is absent. */
uint32_t dwarf_number(Dwarf_Die *die, unsigned attribute);
