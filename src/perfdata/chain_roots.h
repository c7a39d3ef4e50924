/* perf's frame-pointer chains end a frame or two short of the root, in a C library without any. */
#pragma once

#include "record/recording.h"

/* In a named profile, counts those as whole that reach the start of their process or thread. */
void chain_roots_accept(struct recording *recording);
