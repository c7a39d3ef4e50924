/* The parameters of a request for a profile: of a new window (a "pull"), or of stored ones. */
#pragma once

#include "analysis/filter.h"
#include "base/moment.h"
#include "http/message.h"
#include "record/window.h"

#define MAX_PULL_HZ 1000
#define MAX_PULL_SECONDS 600

/* All zeros is an empty one. */
struct agent_question {
	struct filter filter;
	uint32_t max_depth;	      /* 0 for no limit */
	struct window_options window; /* of a pull */
	bool wants_names;	      /* likewise */
	struct clock_range range;     /* of history */
};

void agent_question_deinit(struct agent_question *question);

int agent_question_of_pull(const struct http_request *request, uint32_t regular_hz,
			   struct agent_question *question, struct error *err);
int agent_question_of_history(const struct http_request *request, struct agent_question *question,
			      struct error *err);

/* Replaces the profile with what the filters and the depth leave of it. */
int agent_question_apply(const struct agent_question *question, struct profile **profile,
			 struct error *err);
