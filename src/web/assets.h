/* The files of src/web/assets, which are part of the binary. */
#pragma once

struct asset {
	const char *name, *text;
};

/* Ends with one that has no name. */
extern const struct asset assets[];

/* NULL if there is none. */
const struct asset *asset_find(const char *name);
