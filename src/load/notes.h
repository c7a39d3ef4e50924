/* What to tell the user of loaded profiles: what was left out, and why there is nothing. */
#pragma once

#include "load/load.h"

/* Says why there may be no samples. */
void load_explain_emptiness(const struct loaded *loaded, const struct filter *filter);

/* Says what the default type leaves out: other events, or the count of samples of unequal weight.
 */
void load_mention_other_events(const struct profile *profile, const struct measure *used);

/* Names each file that has samples, but no value of this type. */
void load_mention_unused_files(const struct loaded *loaded, const struct measure *used);

/* Names each pattern that matches no frame, as after a typing error. `base` may be NULL. */
void load_mention_unused_patterns(const struct frame_filter *frames, const struct profile *profile,
				  const struct profile *base);

/* Says how many samples were dropped as idle, if any were. */
void load_mention_idle(const struct loaded *loaded);

/* If `rc` is timeline_require()'s failure, puts the name of the file before the error. */
int load_name_untimed_file(const struct loaded *loaded, int rc, struct error *err);
