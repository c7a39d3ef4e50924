/* What the page must know before it asks for any view. assets/types.d.ts has the shape. */
#pragma once

#include "web/dataset.h"

void summary_write_json(const struct datasets *datasets, const char *key, struct json *json);
