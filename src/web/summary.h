/* What the page must know before it asks for any view. assets/types.d.ts has the shape. */
#pragma once

#include "web/dataset.h"

/* Adds its members to the object that is being written. */
void summary_write_json(const struct datasets *datasets, struct json *json);
