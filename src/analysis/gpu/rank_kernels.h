/* Compares ranks by their collective kernels. */
#pragma once

#include "analysis/gpu/ranks.h"

/*
 * Sets the table's method and what that tells of each rank, unless fewer than two ranks have such
 * kernels. Where it could match them, it also decides on the straggler.
 */
void ranks_compare_kernels(struct rank_table *table);
