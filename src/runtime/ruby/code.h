/* Says what a description of Ruby code stands for. */
#pragma once

#include "bpf/runtime/ruby/shared.h"
#include "walker/host.h"

/* The description may be any bytes. Names are those of Ruby 3.4's backtraces. */
void ruby_describe_code(struct bytes description, struct walked_frame frame,
			struct source_line *line);
