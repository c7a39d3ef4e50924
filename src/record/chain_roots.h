/* A C library without frame pointers ends each chain a frame or two short of its root. */
#pragma once

#include "record/recording.h"

/* In a named profile, takes the mark off those that reach the start of their process or thread. */
void chain_roots_accept(struct recording *recording);
