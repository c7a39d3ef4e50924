#include "cli/push_metrics.h"

#include "agent/metrics.h"

static void write_by_reason(FILE *to, const char *name, const char *help, const uint64_t *values)
{
	metric_begin(to, name, help);
	for (enum push_drop reason = 0; reason < PUSH_DROP_COUNT; reason++)
		metric_write_reason(to, name, push_drop_name(reason), values[reason]);
}

void push_metrics_write(const struct push_counts *counts, FILE *to)
{
	metric_write(to, "ctprof_push_samples_total", "Samples that Pyroscope took.",
		     (double)counts->samples);
	metric_write(to, "ctprof_push_windows_total", "Windows that it took whole.",
		     (double)counts->windows);
	metric_write(to, "ctprof_push_requests_total", "Requests that it took.",
		     (double)counts->requests);
	metric_write(to, "ctprof_push_retries_total", "Requests that failed, to be sent again.",
		     (double)counts->retries);
	write_by_reason(to, "ctprof_push_dropped_samples_total", "Samples that were given up.",
			counts->dropped);
	write_by_reason(to, "ctprof_push_dropped_windows_total",
			"Windows that were given up, wholly or in part.", counts->dropped_windows);
	metric_write(to, "ctprof_push_spool_samples", "Samples that wait to be pushed.",
		     (double)counts->spool_samples);
	metric_write(to, "ctprof_push_spool_bytes", "The size of their windows.",
		     (double)counts->spool_bytes);
}
