/* The format of /proc/PID/maps. */
#pragma once

#include "process/process.h"

struct maps_line {
	struct mapping_facts facts;
	bool is_executable;
};

/* Parses the next line of a `maps` file in place, and moves `text` past it. */
bool maps_next_line(char **text, struct maps_line *line);
