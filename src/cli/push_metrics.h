/* What pushing adds to the agent's /metrics. */
#pragma once

#include <stdio.h>

#include "export/report.h"

void push_metrics_write(const struct push_counts *counts, FILE *to);
