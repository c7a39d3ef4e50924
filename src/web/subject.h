/* What the viewer shows: a profile, and where it came from. It never changes while it is shown. */
#pragma once

#include "analysis/query.h"

/*
 * One file of an agent's. If its samples came without times, they all have that of its middle, so a
 * range takes the window whole or not at all.
 */
struct window {
	int64_t start_ns, end_ns; /* since the epoch */
	uint32_t host;		  /* a text of the subject's `hosts` */
	bool has_times, is_empty;
};

/* All zeros is an empty one. */
struct subject {
	struct profile *profile;
	char *title;
	text_list notes;	 /* what was left out, and why */
	text_list untimed_files; /* if others had times, which the merge then lost */
	VEC(struct window) windows;
	struct pool hosts;
};

/* All zeros is an empty one. */
struct subjects {
	struct subject main;
	struct subject base;  /* without a profile, the main one is compared with itself */
	bool omits_processes; /* from trees that are compared, since only one side names them */
};

void subjects_deinit(struct subjects *subjects);

static inline const struct subject *subjects_base(const struct subjects *subjects)
{
	return subjects->base.profile ? &subjects->base : &subjects->main;
}

/* What the base is multiplied by where both are compared whole. It is 0 if that is by share. */
double subjects_base_scale(const struct subjects *subjects);

/*
 * Readies a profile to be merged as a window: its samples get a host, and a time if they lack one.
 * The host is the one in the file's name; where that has none, the sample's own, or else the whole
 * name. Fails for a profile that does not say when it ran.
 */
int subject_make_window(struct profile *profile, const char *file_name, struct window *window,
			struct error *err);

/* Once that profile is merged, this adds its window, for each of its hosts. */
void subject_add_window(struct subject *subject, const struct profile *profile,
			const char *file_name, struct window window);

/* After the last window. Empty ones count as having times if all the others have. */
void subject_settle_windows(struct subject *subject);

/* The weight of the matching samples in each window without times. The caller frees it. */
int subject_weigh_windows(const struct subject *subject, const struct view_query *query,
			  int64_t **weights, struct error *err);
