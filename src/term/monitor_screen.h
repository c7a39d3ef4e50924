/* Where `ctprof monitor` shows its rounds: in place on a terminal, and in a row elsewhere. */
#pragma once

#include "term/monitor_table.h"

/* All zeros is one that is not open. */
struct screen {
	bool redraws;
	int stop_fd;
	uint64_t rounds;
};

void screen_open(struct screen *screen, int stop_fd);

/*
 * Returns 0 or a negative errno: -ECANCELED if stdout is full while `stop_fd` is readable. Once
 * `is_last`, the terminal is as it was found, with the round below what it showed.
 */
int screen_show(struct screen *screen, const struct monitor_round *round, bool is_last);

/* Leaves the terminal as it was found. It may be called again. */
void screen_close(struct screen *screen);
