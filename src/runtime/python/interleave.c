#include "runtime/python/interleave.h"

#define MAX_EVALUATION_FRAME_SIZE (1 << 20)

/* An evaluation frame has no Python frame while it starts or ends, this near the leaf. */
#define HALF_ENTERED_DEPTH 2

void python_mixed_deinit(struct python_mixed *mixed)
{
	vec_free(&mixed->frames);
	vec_free(&mixed->groups);
}

static size_t next_evaluation(const struct python_mix *mix, size_t from)
{
	while (from < mix->native_count && mix->natives[from].role != PYTHON_ROLE_EVALUATION)
		from++;
	return from;
}

/* The next of the interpreter's native frames that has this stack address in it. */
static size_t next_holding(const struct python_mix *mix, size_t from, uint32_t address)
{
	for (; from < mix->native_count; from++) {
		const struct python_native *native = &mix->natives[from];

		if (native->role != PYTHON_ROLE_FOREIGN &&
		    native->size <= MAX_EVALUATION_FRAME_SIZE &&
		    address - native->stack_pointer < native->size)
			break;
	}
	return from;
}

/* From 3.11 on, an entry without code ends each group, and has an address in its native frame. */
static void group_by_addresses(const struct python_mix *mix, python_groups *groups)
{
	const struct python_frame *frames = python_stack_frames(mix->python);
	size_t count = mix->python->frame_count, first = 0, from = 0, placed = 0;

	for (size_t i = 0; i < count; i++) {
		if (frames[i].code)
			continue;
		size_t native = next_holding(mix, from, frames[i].place);

		/* Those in between were in no frame, so they were being pushed. */
		if (native < mix->native_count) {
			groups->count = placed++;
			from = native + 1;
		}
		vec_push(groups, (struct python_group){ first, i, native });
		first = i + 1;
	}
	if (mix->reaches_root || next_evaluation(mix, from) + 1 < mix->native_count)
		groups->count = placed;
	if (mix->python->end == PYTHON_TOO_DEEP && first < count && groups->count == placed)
		vec_push(groups, (struct python_group){ first, count, next_evaluation(mix, from) });
}

/* Up to 3.10, each running Python frame has an evaluation frame of its own. */
static void group_by_count(const struct python_mix *mix, python_groups *groups)
{
	const struct python_frame *frames = python_stack_frames(mix->python);
	size_t count = mix->python->frame_count, native = next_evaluation(mix, 0);
	ptrdiff_t surplus = 0; /* of evaluation frames */

	for (size_t i = native; i < mix->native_count; i = next_evaluation(mix, i + 1))
		surplus++;
	for (size_t i = 0; i < count; i++)
		surplus -= !frames[i].is_suspended;
	/* In 3.9, a suspended generator ends the chain. */
	bool has_all = count && mix->python->end == PYTHON_AT_ROOT && !mix->has_other_chains &&
		       !frames[count - 1].is_suspended;

	if (mix->reaches_root && has_all && surplus == 1 && native < HALF_ENTERED_DEPTH)
		native = next_evaluation(mix, native + 1);
	else if (mix->python->end == PYTHON_BROKEN ||
		 (mix->reaches_root && (surplus < 0 || (surplus && has_all))))
		return;
	for (size_t i = 0; i < count; i++) {
		if (frames[i].is_suspended)
			continue;
		vec_push(groups, (struct python_group){ i, i + 1, native });
		native = next_evaluation(mix, native + (native < mix->native_count));
	}
}

/*
 * throw() is called from within the native frames that lie further in, so the generators that it
 * passes through belong to the next group inwards. Without one they are left out.
 */
static void move_suspended(const struct python_mix *mix, python_groups *groups)
{
	const struct python_frame *frames = python_stack_frames(mix->python);
	size_t count = mix->python->frame_count, taken = 0;

	vec_for_each(group, groups) {
		group->first = group->first > taken ? group->first : taken;
		while (group->first < group->end && frames[group->first].is_suspended)
			group->first++;
		while (group->end < count &&
		       (!frames[group->end].code || frames[group->end].is_suspended))
			group->end++;
		taken = group->end;
	}
}

/* Whether they only lead from one Python function to the next. */
static bool is_plumbing(const struct python_mix *mix, size_t from, size_t to)
{
	for (size_t i = from; i < to; i++)
		if (mix->natives[i].role == PYTHON_ROLE_FOREIGN ||
		    mix->natives[i].role == PYTHON_ROLE_WORK)
			return false;
	return true;
}

/*
 * Leaves out those whose role is `hidden` or a later one. Returns whether an evaluation frame is
 * among them that should have had Python frames.
 */
static bool add_natives(const struct python_mix *mix, size_t from, size_t to,
			enum python_role hidden, python_mixed_frames *frames)
{
	bool lacks_python = false;

	for (size_t i = from; i < to; i++) {
		enum python_role role = mix->natives[i].role;
		bool is_unclaimed = role == PYTHON_ROLE_EVALUATION &&
				    (i >= HALF_ENTERED_DEPTH || hidden > PYTHON_ROLE_EVALUATION);

		lacks_python |= is_unclaimed;
		if (role < hidden || is_unclaimed || mix->shows_interpreter)
			vec_push(frames, (struct python_mixed_frame){ false, i });
	}
	return lacks_python;
}

bool python_interleave(const struct python_mix *mix, struct python_mixed *mixed)
{
	python_mixed_frames *frames = &mixed->frames;
	python_groups *groups = &mixed->groups;
	bool lacks_python = false;
	size_t from = 0;

	frames->count = groups->count = 0;
	if (mix->python)
		(mix->chain == PYTHON_ONE_EACH ? group_by_count : group_by_addresses)(mix, groups);
	if (!groups->count)
		return add_natives(mix, 0, mix->native_count, PYTHON_ROLE_EVALUATION + 1, frames);
	move_suspended(mix, groups);
	vec_for_each(group, groups) {
		if (group->native == mix->native_count && mix->is_cut)
			break;
		bool hides_unnamed = from && is_plumbing(mix, from, group->native);

		lacks_python |=
			add_natives(mix, from, group->native,
				    hides_unnamed ? PYTHON_ROLE_UNNAMED : PYTHON_ROLE_CALL, frames);
		for (uint32_t i = group->first; i < group->end; i++)
			if (python_stack_frames(mix->python)[i].code)
				vec_push(frames, (struct python_mixed_frame){ true, i });
		from = group->native + (group->native < mix->native_count);
		if (mix->shows_interpreter && group->native < mix->native_count)
			vec_push(frames, (struct python_mixed_frame){ false, group->native });
	}
	if (mix->python->end != PYTHON_TOO_DEEP || mix->is_cut)
		lacks_python |= add_natives(mix, from, mix->native_count, PYTHON_ROLE_CALL, frames);
	return lacks_python;
}
