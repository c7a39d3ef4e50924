#include "walker/interleave.h"

#define MAX_EVALUATION_FRAME_SIZE (1 << 20)

/* An evaluation frame runs no frame while it starts or ends, this near the leaf. */
#define HALF_ENTERED_DEPTH 2

void mixed_deinit(struct mixed *mixed)
{
	vec_free(&mixed->frames);
	vec_free(&mixed->groups);
}

static bool is_suspended(struct walked_frame frame)
{
	return frame.flags & WALKED_SUSPENDED;
}

static size_t next_evaluation(const struct mix *mix, size_t from)
{
	while (from < mix->native_count && mix->natives[from].role != ROLE_EVALUATION)
		from++;
	return from;
}

/* The next of the interpreter's native frames that has this stack address in it. */
static size_t next_holding(const struct mix *mix, size_t from, uint32_t address)
{
	for (; from < mix->native_count; from++) {
		const struct native_frame *native = &mix->natives[from];

		if (native->role != ROLE_FOREIGN && native->size <= MAX_EVALUATION_FRAME_SIZE &&
		    address - native->stack_pointer < native->size)
			break;
	}
	return from;
}

void group_by_addresses(const struct mix *mix, frame_groups *groups)
{
	const struct walked_frame *frames = walked_frames(mix->walked);
	size_t count = mix->walked->frame_count, first = 0, from = 0, placed = 0;

	for (size_t i = 0; i < count; i++) {
		if (frames[i].key)
			continue;
		size_t native = next_holding(mix, from, frames[i].place);

		/* Those in between were in no frame, so they were being pushed. */
		if (native < mix->native_count) {
			groups->count = placed++;
			from = native + 1;
		}
		vec_push(groups, (struct frame_group){ first, i, native });
		first = i + 1;
	}
	if (mix->reaches_root || next_evaluation(mix, from) + 1 < mix->native_count)
		groups->count = placed;
	if (mix->walked->end == WALKED_TOO_DEEP && first < count && groups->count == placed)
		vec_push(groups, (struct frame_group){ first, count, next_evaluation(mix, from) });
}

static bool ends_group(struct walked_frame frame, bool by_anchors)
{
	return by_anchors ? !frame.key : !is_suspended(frame);
}

static void group_by_count(const struct mix *mix, frame_groups *groups, bool by_anchors)
{
	const struct walked_frame *frames = walked_frames(mix->walked);
	size_t count = mix->walked->frame_count, native = next_evaluation(mix, 0), first = 0;
	ptrdiff_t surplus = 0; /* of evaluation frames */

	for (size_t i = native; i < mix->native_count; i = next_evaluation(mix, i + 1))
		surplus++;
	for (size_t i = 0; i < count; i++)
		surplus -= ends_group(frames[i], by_anchors);
	/* In CPython 3.9, a suspended generator ends the chain. */
	bool has_all = count && mix->walked->end == WALKED_TO_ROOT && !mix->has_other_chains &&
		       !is_suspended(frames[count - 1]);

	if (mix->reaches_root && has_all && surplus == 1 && native < HALF_ENTERED_DEPTH)
		native = next_evaluation(mix, native + 1);
	else if (mix->walked->end == WALKED_BROKEN ||
		 (mix->reaches_root && (surplus < 0 || (surplus && has_all))))
		return;
	for (size_t i = 0; i < count; i++) {
		if (!ends_group(frames[i], by_anchors))
			continue;
		vec_push(groups, (struct frame_group){ first, i + 1, native });
		native = next_evaluation(mix, native + (native < mix->native_count));
		first = i + 1;
	}
	if (by_anchors && mix->walked->end == WALKED_TOO_DEEP && first < count)
		vec_push(groups, (struct frame_group){ first, count, native });
}

void group_by_anchors(const struct mix *mix, frame_groups *groups)
{
	group_by_count(mix, groups, true);
}

void group_one_each(const struct mix *mix, frame_groups *groups)
{
	group_by_count(mix, groups, false);
}

/*
 * throw() is called from within the native frames that lie further in, so the generators that it
 * passes through belong to the next group inwards. Without one they are left out.
 */
static void move_suspended(const struct mix *mix, frame_groups *groups)
{
	const struct walked_frame *frames = walked_frames(mix->walked);
	size_t count = mix->walked->frame_count, taken = 0;

	vec_for_each(group, groups) {
		group->first = group->first > taken ? group->first : taken;
		while (group->first < group->end && is_suspended(frames[group->first]))
			group->first++;
		while (group->end < count &&
		       (!frames[group->end].key || is_suspended(frames[group->end])))
			group->end++;
		taken = group->end;
	}
}

/* Whether they only lead from one of the runtime's functions to the next. */
static bool is_plumbing(const struct mix *mix, size_t from, size_t to)
{
	for (size_t i = from; i < to; i++)
		if (mix->natives[i].role == ROLE_FOREIGN || mix->natives[i].role == ROLE_WORK)
			return false;
	return true;
}

/*
 * Leaves out those whose role is `hidden` or a later one. Returns whether an evaluation frame is
 * among them that should have had the runtime's frames.
 */
static bool add_natives(const struct mix *mix, size_t from, size_t to, enum role hidden,
			mixed_frames *frames)
{
	bool lacks_frames = false;

	for (size_t i = from; i < to; i++) {
		enum role role = mix->natives[i].role;
		bool is_unclaimed = role == ROLE_EVALUATION &&
				    (i >= HALF_ENTERED_DEPTH || hidden > ROLE_EVALUATION);

		lacks_frames |= is_unclaimed;
		if (role < hidden || is_unclaimed || mix->shows_interpreter)
			vec_push(frames, (struct mixed_frame){ false, i });
	}
	return lacks_frames;
}

/* Whether the walk broke, or a running frame is in no group. */
static bool loses_frames(const struct mix *mix, const frame_groups *groups)
{
	const struct frame_group *group = groups->items,
				 *end = group ? group + groups->count : NULL;

	if (!mix->walked || mix->is_cut)
		return false;
	for (size_t i = 0; i < mix->walked->frame_count; i++) {
		struct walked_frame frame = walked_frames(mix->walked)[i];

		while (group < end && group->end <= i)
			group++;
		if (frame.key && !is_suspended(frame) && (group == end || i < group->first))
			return true;
	}
	return mix->walked->end == WALKED_BROKEN;
}

bool interleave(const struct mix *mix, struct mixed *mixed)
{
	mixed_frames *frames = &mixed->frames;
	frame_groups *groups = &mixed->groups;
	size_t from = 0;

	frames->count = groups->count = 0;
	if (mix->walked)
		mix->group(mix, groups);
	bool lacks_frames = loses_frames(mix, groups);

	if (!groups->count)
		return add_natives(mix, 0, mix->native_count, ROLE_EVALUATION + 1, frames) ||
		       lacks_frames;
	move_suspended(mix, groups);
	vec_for_each(group, groups) {
		if (group->native == mix->native_count && mix->is_cut)
			break;
		bool hides_unnamed = from && is_plumbing(mix, from, group->native);

		lacks_frames |= add_natives(mix, from, group->native,
					    hides_unnamed ? ROLE_UNNAMED : ROLE_CALL, frames);
		for (uint32_t i = group->first; i < group->end; i++)
			if (walked_frames(mix->walked)[i].key)
				vec_push(frames, (struct mixed_frame){ true, i });
		from = group->native + (group->native < mix->native_count);
		if (mix->shows_interpreter && group->native < mix->native_count)
			vec_push(frames, (struct mixed_frame){ false, group->native });
	}
	if (mix->walked->end != WALKED_TOO_DEEP || mix->is_cut)
		lacks_frames |= add_natives(mix, from, mix->native_count, ROLE_CALL, frames);
	return lacks_frames;
}
