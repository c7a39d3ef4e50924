/* The agent's counts, in Prometheus's text format. */
#pragma once

#include <stdint.h>
#include <stdio.h>

/* Starts a family. It is a counter if its name ends in _total, and else a gauge. */
void metric_begin(FILE *to, const char *name, const char *help);

/* A family of one. */
void metric_write(FILE *to, const char *name, const char *help, double value);

/* One of a family that is split by the label `reason`, which must need no escaping. */
void metric_write_reason(FILE *to, const char *name, const char *reason, uint64_t value);

struct agent_state;

void metrics_write(struct agent_state *state, FILE *to);
