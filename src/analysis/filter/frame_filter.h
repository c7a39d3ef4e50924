/* The filters that look at frames: pprof's focus, ignore and hide, and the kind of code. */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "profile/profile.h"

enum code {
	CODE_ALL,
	CODE_USER,   /* all but the kernel's */
	CODE_SCRIPT, /* only that of language runtimes */
};

/*
 * All zeros takes everything. The lists hold regular expressions, of which one has to match
 * somewhere in a frame's name, its source file or its object's path.
 */
struct frame_filter {
	text_list focus;  /* keeps the samples that have such a frame */
	text_list ignore; /* drops them */
	text_list hide;	  /* drops the frames, and the samples that have no others */
	enum code code;	  /* likewise */
};

void frame_filter_deinit(struct frame_filter *filter);

static inline bool frame_filter_hides(const struct frame_filter *filter)
{
	return filter->hide.count || filter->code;
}

static inline bool frame_filter_is_empty(const struct frame_filter *filter)
{
	return !filter->focus.count && !filter->ignore.count && !frame_filter_hides(filter);
}

/* `name` is focus, ignore, hide or code; any other gives -ENOENT. The error starts with it. */
int frame_filter_set(struct frame_filter *filter, const char *name, const char *value,
		     struct error *err);

/* Clears `passes`, which is indexed by stack id, for the stacks that the filter drops. */
int frame_filter_judge(const struct frame_filter *filter, const struct profile *profile,
		       bool *passes, struct error *err);

/* Likewise by the ids of the slices' texts: a slice is a stack of one frame. */
int frame_filter_judge_slices(const struct frame_filter *filter, const struct slices *slices,
			      bool *passes, struct error *err);

/* Whether it is no code, but says something of its stack, as [incomplete: REASON] does. */
bool location_is_marker(const struct profile *profile, const struct location *location);

/* Whether CODE_SCRIPT leaves any frame. */
bool profile_has_script(const struct profile *profile);

/* Whether one of the patterns matches any frame. */
bool frame_patterns_match(const text_list *patterns, const struct profile *profile);

/*
 * A profile whose stacks lack the frames that a filter hides. It borrows all else from the
 * original, and has the same ids, so it is cheap to make. All zeros is an empty one.
 */
struct overlay {
	struct profile profile;
};

/*
 * Views show frames as their profile has them. So if a filter hides any, they get
 * `overlay->profile` along with it. This replaces `*profile` by that, if need be. Nothing may
 * change it.
 */
int frame_filter_hide(const struct frame_filter *filter, const struct profile **profile,
		      struct overlay *overlay, struct error *err);
void overlay_deinit(struct overlay *overlay);
