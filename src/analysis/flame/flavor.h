/* How FlameScope's flavors rename and drop frames. */
#pragma once

#include "profile/frames.h"

enum flavor {
	FLAVOR_STANDARD,
	FLAVOR_JAVA,
	FLAVOR_NODEJS,
	FLAVOR_NODEJS_PACKAGE,
};

/* For messages. */
#define FLAVOR_NAMES "standard, java, nodejs or nodejs-package"
#define NATIVE_PACKAGE "(native)"

#define FLAVOR_COUNT (FLAVOR_NODEJS_PACKAGE + 1)

extern const char *const flavor_names[FLAVOR_COUNT];

bool flavor_find(const char *name, enum flavor *flavor);

struct flavored_frame {
	uint32_t frame; /* 0 if it is dropped. Frames that are one node of a tree get one id. */
	bool is_javascript, is_optimized, is_adaptor;
};

/* Adds the new frame to the table. */
struct flavored_frame flavor_apply(enum flavor flavor, struct frame_table *frames, uint32_t id);
