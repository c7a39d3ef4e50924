/* Grafana Pyroscope's push API: pprof profiles, one for each series, over Connect. */
#pragma once

#include "export/exporter.h"

extern const struct exporter pyroscope_exporter;
