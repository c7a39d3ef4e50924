/* How the functions of two profiles pair, for a page that has no server to ask. */
#pragma once

#include "web/dataset.h"

/*
 * For each flavor, writes {main, base}: two lists of [name, file, file of its row]. They have the
 * functions whose row in a comparison is under another file, as after a build in another folder.
 */
void snapshot_pairs_write_json(const struct datasets *datasets, const char *key, struct json *json);
