/* Makes a profile of perf.data, through the recorder that makes one of live samples. */
#pragma once

#include "record/recording.h"

struct replay_options {
	const struct binary_sources *sources;
	bool shows_interpreter_frames;
};

/* `fd` is seekable. The frames come out named. Errors give the position. */
int replay_perf_data(int fd, const struct replay_options *options, struct recording *recording,
		     struct error *err);
