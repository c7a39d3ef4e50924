/* A flame graph as one SVG file. It zooms and searches in a browser, and is a picture elsewhere. */
#pragma once

#include "analysis/flame/flame.h"

/* Callees under this share of the total are too narrow to see, so a tree need not have them. */
#define SVG_MIN_SHARE 0.0001

struct svg_options {
	const char *title;    /* NULL for "Flame graph" */
	const char *subtitle; /* NULL for the total */
	bool is_inverted;     /* the root is at the top */
	double min_share;     /* smaller frames are left out. It is at least SVG_MIN_SHARE */
};

/* A tree that has changes is red where it grew, and blue where it shrank. */
void flame_write_svg(const struct flame *flame, const struct svg_options *options, FILE *to);
