/*
 * The part of a flame tree that a screen can show. A tree may have millions of nodes, so the page
 * gets only those that are wide enough at its zoom, and the widest matches of a search, which
 * counts them all.
 * assets/snapshot_excerpt.js does the same for a page without a server.
 */
#pragma once

#include "analysis/flame/flame.h"
#include "web/dataset.h"
#include "web/search.h"

struct excerpt_options {
	uint32_t zoom;	 /* a node's key, which stands for its path and so outlives a selection */
	uint32_t pixels; /* the width of that node; what then has less than one is left out */
	struct search search;
};

/* Adds zoom, frames, nodes and a search's results to the object that is being written. */
void excerpt_write_json(const struct dataset *dataset, const struct flame *flame,
			const struct excerpt_options *options, struct json *json);

/* Adds a frame's name and libtype, and its function's file and first line. */
void frame_write_json(const struct dataset *dataset, const struct frame_table *table, uint32_t id,
		      struct json *json);
