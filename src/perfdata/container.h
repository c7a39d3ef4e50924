/* The container of perf.data: file or pipe mode, compressed or not, perf's or simpleperf's. */
#pragma once

#include "base/error.h"
#include "perfdata/facts.h"

/*
 * perf empties its rings in rounds. No record after the end of one is older than the newest of the
 * round before it.
 */
#define PERF_RECORD_END_OF_ROUND 68

/* `record` starts at its perf_event_header. Fails with the reason; the position is added. */
typedef int perf_record_handler(void *context, struct bytes record, struct error *err);

/*
 * Fills `facts`, and passes on the kernel's records and the ends of rounds. By then, there is an
 * event in `facts`. `fd` is seekable.
 */
int perf_data_read_records(int fd, struct perf_facts *facts, perf_record_handler *handler,
			   void *context, struct error *err);
