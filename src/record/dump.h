/* Samples for just as long as it takes to catch each thread once, and stops none of them. */
#pragma once

#include "record/session.h"

/* Sets what a dump needs, beside the targets. */
void dump_configure(struct session_options *options);

/*
 * For analysis/thread_dump.h. A thread that was not caught gets a sample with no stack and no time.
 * The session can only be freed afterwards.
 */
void dump_record(struct session *session, struct recording *recording);
