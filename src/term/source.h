/* A function's source or instructions, for people to read. */
#pragma once

#include "annotate/annotation.h"

/* It shows the instructions, if there are any. */
void print_annotation(const struct annotation *annotation);
