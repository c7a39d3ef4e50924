/* Decodes perf's side-band records, from a ring or from perf.data. */
#pragma once

#include "event/event.h"

/*
 * `record` starts at its perf_event_header, and its last word is taken for the time. Returns false
 * for one that is damaged or of no interest. The event's strings point into the record.
 */
bool perf_record_decode(struct bytes record, struct event *event);
