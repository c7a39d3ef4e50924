/* The comments that count things, which must be redone when samples are dropped or merged. */
#pragma once

#include "profile/profile.h"

/* The root of a broken stack is this, its reason, and "]". */
#define INCOMPLETE_PREFIX "[incomplete: "

/* How the comments start that count losses. A reason in parentheses may follow, and then ": N". */
#define LOST_SAMPLES_COMMENT "Lost samples"
#define INCOMPLETE_SAMPLES_COMMENT "Incomplete samples"
#define UNFOLLOWED_TASKS_COMMENT "Tasks not followed"
#define LACKING_PYTHON_COMMENT "# Samples that lack Python frames"

/* What a profile is of, which decides how it compares with another. See analysis/comparison.h. */
#define WHOLE_RUN_COMMENT "# A whole run of a command"
#define TIME_SPAN_COMMENT "# A span of time"

/* A comment without the "# " that hides it from pprof's header. */
const char *comment_body(const char *comment);

/* The sum of those that its comments tell of. */
int64_t comments_lost_samples(const struct profile *profile);

/*
 * For a profile that has the comments of all its sources, repeats included. Devices and incomplete
 * samples are counted anew, losses are added up, and repeats go. Other tools' profiles gain none.
 */
void comments_recompute(struct profile *profile);
