/* The flame view as an SVG file, for `ctprof convert`. */
#pragma once

#include "cli/option/options.h"

/* Loads the inputs and their base as `report` does, and writes options->output. */
int picture_write(struct options *options, struct error *err);
