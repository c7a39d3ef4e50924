/* An orderly end on a signal, which a hung disk cannot put off for ever. */
#pragma once

#include "base/error.h"

/*
 * Catches the signals, and returns a descriptor that is readable from the first on. It stays open.
 * If the process has not ended 30 s later, or at a further signal, it exits with a failure.
 * A stalled stderr cannot hold it up either: this starts the log queue.
 */
int shutdown_watch(struct error *err);
