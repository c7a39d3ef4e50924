/* The comments that count things, which must be redone when samples are dropped or merged. */
#pragma once

#include "base/json.h"
#include "profile/profile.h"

/* The root of a broken stack is this, its reason, and "]". */
#define INCOMPLETE_PREFIX "[incomplete: "

/* How the comments start that count losses. A reason in parentheses may follow, and then ": N". */
#define LOST_SAMPLES_COMMENT "Lost samples"
#define INCOMPLETE_SAMPLES_COMMENT "Incomplete samples"
#define UNFOLLOWED_TASKS_COMMENT "Tasks not followed"
#define LACKING_FRAMES_COMMENT "# Samples that lack " /* then a runtime's title, and " frames" */

/* What follows this is "812 ms of 900 ms (90%)". */
#define UNSAMPLED_COMMENT "Unsampled CPU time: "

/* What a profile is of, which decides how it compares with another. See analysis/comparison.h. */
#define WHOLE_RUN_COMMENT "# A whole run of a command"
#define TIME_SPAN_COMMENT "# A span of time"

/* A comment without the "# " that hides it from pprof's header. */
const char *comment_body(const char *comment);

/* The sum of those that its comments tell of. */
int64_t comments_lost_samples(const struct profile *profile);

/* How much of the CPU time that its tasks used a profile lacks. */
struct unsampled {
	int64_t missed_ns, used_ns;
};

/* The sum of what its comments tell, or zeros. */
struct unsampled comments_unsampled(const struct profile *profile);
void comments_add_unsampled(struct profile *profile, struct unsampled unsampled);

/* Adds unsampled_cpu_ns and used_cpu_ns to the object that is being written, if any was missed. */
void unsampled_write_json(struct unsampled unsampled, struct json *json);

/*
 * For a profile that has the comments of all its sources, repeats included. Devices and incomplete
 * samples are counted anew, losses are added up, and repeats go. Other tools' profiles gain none.
 */
void comments_recompute(struct profile *profile);
