#include "runtime/php/place.h"

#include "base/text.h"
#include "runtime/php/build.h"
#include "runtime/php/names.h"

/* zend_fiber_switch_context() calls the assembly that switches, or swapcontext(). */
#define SWITCH_DEPTH 2

bool php_is_jit_region(const struct region *region)
{
	static const char *const paths[] = { "/dev/zero", "/anon_hugepage", "/SYSV" };

	for (size_t i = 0; region && region->backing && i < ARRAY_SIZE(paths); i++)
		if (text_starts_with(region->backing->path, paths[i]))
			return true;
	return false;
}

static bool is_in_jit(const struct native_stack *stack, size_t index)
{
	return php_is_jit_region(process_region_at(
		stack->process, frame_lookup_address(stack->frames->items[index])));
}

/* Returns `native_count` if there is none. */
static size_t next_with_role(const struct mix *mix, size_t from, enum role role)
{
	while (from < mix->native_count && mix->natives[from].role != role)
		from++;
	return from;
}

static void hide(const struct mix *mix, size_t from, size_t to)
{
	for (size_t i = from; i < to; i++)
		mix->natives[i].role = ROLE_CALL;
}

/*
 * In array_map('trim', ...), array_map's native frames lie between the two functions. They cannot
 * be shown there, and further in they would seem to be called by trim.
 */
static void hide_callers_of_callbacks(const struct mix *mix, struct frame_group group, size_t from)
{
	const struct walked_frame *frames = walked_frames(mix->walked);
	size_t end = group.native;

	for (size_t i = group.first; i < group.end && group.native < mix->native_count; i++) {
		size_t call = end;

		if (!(frames[i].flags & PHP_CALLED_FROM_C))
			continue;
		while (call > from && mix->natives[call - 1].role != ROLE_CALL)
			call--;
		while (call > from && mix->natives[call - 1].role == ROLE_CALL)
			end = --call;
	}
	hide(mix, end, group.native);
}

/* Where the running fiber's frames end, and how many execute_ex() they should have. */
struct chain {
	size_t end, entries;
};

/* A fiber that suspends itself first cuts the link to its resumer. Its own frames are certain. */
static bool is_sound(const struct walked_stack *walked)
{
	if (walked->end == WALKED_BROKEN)
		return walked->frame_count && !walked_frames(walked)[walked->frame_count - 1].key;
	return walked->end != WALKED_GOES_ON;
}

static struct chain measure(const struct walked_stack *walked)
{
	const struct walked_frame *frames = walked_frames(walked);
	struct chain chain = { 0 };

	for (; chain.end < walked->frame_count && frames[chain.end].key; chain.end++)
		chain.entries += !!(frames[chain.end].flags & PHP_ENTRY);
	return chain;
}

/* Returns `native_count` if there is none. */
static size_t last_with_role(const struct mix *mix, size_t from, enum role role)
{
	size_t last = mix->native_count;

	for (size_t i = from; i < mix->native_count; i++)
		last = mix->natives[i].role == role ? i : last;
	return last;
}

static void group_in_turn(const struct mix *mix, size_t end, frame_groups *groups)
{
	const struct walked_frame *frames = walked_frames(mix->walked);

	for (size_t i = 0, first = 0, from = 0; i < end; i++) {
		bool is_cut = i + 1 == end && mix->walked->end == WALKED_TOO_DEEP;
		struct frame_group group = { first, i + 1, mix->native_count };

		if ((frames[i].flags & PHP_ENTRY) || is_cut)
			group.native = next_with_role(mix, from, ROLE_EVALUATION);
		else if (i + 1 == end && (frames[i].flags & PHP_CALLED_FROM_C))
			group.native = last_with_role(mix, from, ROLE_CALL); /* as at shutdown */
		else
			continue;
		hide_callers_of_callbacks(mix, group, from);
		vec_push(groups, group);
		from = group.native + (group.native < mix->native_count);
		first = i + 1;
	}
}

/*
 * An execute_ex() has no frame while it frees its first one's variables, which may take long and
 * run destructors. We cannot tell which one that is, so the native frames between them all go.
 */
static void group_as_one(const struct mix *mix, size_t end, frame_groups *groups)
{
	size_t first = next_with_role(mix, 0, ROLE_EVALUATION);

	hide(mix, first + 1, last_with_role(mix, first, ROLE_EVALUATION) + 1);
	vec_push(groups, (struct frame_group){ 0, end, first });
}

/* The resumer's native frames are on another stack, so its PHP frames become the root. */
static void add_resumers(const struct mix *mix, size_t first, frame_groups *groups)
{
	size_t last = groups->count ? groups->items[groups->count - 1].native : 0;

	if (first == mix->walked->frame_count)
		return;
	hide(mix, groups->count ? last + 1 : 1, mix->native_count);
	vec_push(groups,
		 (struct frame_group){ first, mix->walked->frame_count, mix->native_count });
}

/* It is an opcode's handler, or the internal function that the innermost frame names. */
static void hide_unnamed_callees(const struct mix *mix, const frame_groups *groups)
{
	vec_for_each(group, groups)
		if (group->native && group->native < mix->native_count &&
		    mix->natives[group->native - 1].role == ROLE_UNNAMED)
			hide(mix, group->native - 1, group->native);
}

void php_group_by_entries(const struct mix *mix, frame_groups *groups)
{
	struct chain chain = measure(mix->walked);
	size_t innermost = next_with_role(mix, 0, ROLE_EVALUATION), evaluations = 0;
	bool is_whole = mix->reaches_root && mix->walked->end != WALKED_TOO_DEEP;

	if (!is_sound(mix->walked))
		return;
	for (size_t i = innermost; i < mix->native_count; i++)
		evaluations += mix->natives[i].role == ROLE_EVALUATION;
	/* C makes a frame the current one before it calls execute_ex(). */
	if (is_whole && chain.entries == evaluations + 1 &&
	    (walked_frames(mix->walked)->flags & PHP_ENTRY) &&
	    next_with_role(mix, 0, ROLE_CALL) < innermost) {
		mix->natives[next_with_role(mix, 0, ROLE_CALL)].role = ROLE_EVALUATION;
		evaluations++;
	}
	if (evaluations == chain.entries || (!is_whole && evaluations < chain.entries) ||
	    mix->walked->end == WALKED_TOO_DEEP)
		group_in_turn(mix, chain.end, groups);
	else if (evaluations && mix->walked->frame_count)
		group_as_one(mix, chain.end, groups);
	hide_unnamed_callees(mix, groups);
	add_resumers(mix, chain.end, groups);
}

/* The native stack may already be another fiber's than the frames are. Only the switch is kept. */
static void group_at_switch(const struct mix *mix, frame_groups *groups)
{
	if (is_sound(mix->walked) && mix->walked->frame_count)
		vec_push(groups,
			 (struct frame_group){ 0, mix->walked->frame_count, mix->native_count });
}

static bool cut_at_switch(const struct interpreter *interpreter, const struct native_stack *stack,
			  struct mix *mix)
{
	struct code_range range = ((const struct php_build *)interpreter->build)->fiber_switch;

	for (size_t i = 0; i < SWITCH_DEPTH && i < mix->native_count; i++) {
		uint64_t address =
			frame_lookup_address(stack->frames->items[i]) - interpreter->bias;

		if (address >= range.start && address < range.end) {
			mix->native_count = i + 1;
			return true;
		}
	}
	return false;
}

void php_prepare_mix(const struct interpreter *interpreter, const struct native_stack *stack,
		     struct mix *mix)
{
	bool runs_php = stack->event->pid == stack->event->tid;

	for (size_t i = mix->native_count; i-- > 0;) {
		struct native_frame *native = &mix->natives[i];

		/* A stub is called by the JIT's other code, and with some VMs all of that is. */
		if (native->role == ROLE_FOREIGN && is_in_jit(stack, i))
			native->role =
				i + 1 < mix->native_count && (native[1].role == ROLE_EVALUATION ||
							      is_in_jit(stack, i + 1))
					? ROLE_UNNAMED
					: ROLE_EVALUATION;
		runs_php |= native->role == ROLE_EVALUATION;
	}
	/* The frames are the process's, and a library's threads have nothing to do with them. */
	if (!runs_php)
		mix->walked = NULL;
	mix->group = mix->walked && cut_at_switch(interpreter, stack, mix) ? group_at_switch
									   : php_group_by_entries;
}

/* The JIT's code keeps no opline, but for the calls that it makes. */
static bool knows_running_line(const struct watch *watch, const struct native_stack *stack)
{
	const struct interpreter *interpreter = watch_interpreter(watch, stack->event->pid);

	for (size_t i = 0; i < watch->natives.count; i++) {
		if (is_in_jit(stack, i))
			return false;
		if (watch->natives.items[i].role == ROLE_EVALUATION)
			break;
	}
	return !((const struct php_build *)interpreter->build)->hides_running_line;
}

/* A PHP under another name is found by a frame in its file, which a loop in the JIT never has. */
static void look_behind_jit(struct watch *watch, const struct native_stack *stack)
{
	const struct event *sample = stack->event;
	struct event program = { .tid = sample->tid,
				 .map = { .start = stack->process->executable.start,
					  .path = "php" } };

	if (sample->sample.registers && stack->frames->count &&
	    !watch_interpreter(watch, sample->pid) && is_in_jit(stack, 0))
		watch_note_map(watch, stack->process, &program);
}

bool php_place(void *state, const struct native_stack *stack, struct placement *placement)
{
	struct watch *watch = state;

	look_behind_jit(watch, stack);
	if (!watch_place(watch, stack, placement))
		return false;
	vec_for_each(placed, &placement->frames) {
		struct walked_frame frame = { placed->key, (int32_t)placed->position,
					      (uint64_t)placed->position >> 32 };

		if (!frame.key)
			continue;
		if ((frame.flags & PHP_RUNNING) && !knows_running_line(watch, stack)) {
			frame.place = 0;
		} else if (frame.flags & PHP_LINE_IS_UNREAD) {
			frame.place = php_read_line(watch, stack->event->pid, frame);
			placement->is_passing = true;
		}
		frame.flags = 0;
		*placed = placed_frame_of(frame);
	}
	return true;
}
