#include "record/wakeups.h"

#include "profile/wait_names.h"

void wakeups_deinit(struct wakeups *wakeups)
{
	vec_free(&wakeups->wakers);
	intmap_deinit(&wakeups->numbers);
	intmap_deinit(&wakeups->markers);
	vec_free(&wakeups->frames);
}

bool wakeups_isolate_waker(const kernel_ranges *ranges, struct event *event)
{
	struct sample_event *sample = &event->sample;
	size_t count = kernel_ranges_interrupt_frames(ranges, sample);

	if (count) {
		*sample = (struct sample_event){
			.stream = sample->stream,
			.weight = sample->weight,
			.kernel_frames = sample->kernel_frames,
			.kernel_count = count,
			.end = WALK_NO_USER_STACK,
			.is_kernel_thread = true,
			.is_waker = true,
		};
		event->pid = event->tid = 0;
	}
	sample->in_interrupt = count;
	/* Without symbols or a whole kernel stack, an interrupt would pass for its task. */
	return kernel_ranges_hook_frames(ranges, sample) && !sample->kernel_cut;
}

static uint32_t marker(struct wakeups *wakeups, const char *name)
{
	uint32_t text = profile_string(wakeups->profile, name);
	uint32_t location = intmap_get(&wakeups->markers, text);

	if (!location) {
		location = profile_add_location(wakeups->profile, (struct location){ 0 });
		profile_set_name(wakeups->profile, location, name, name);
		intmap_put(&wakeups->markers, text, location);
	}
	return location;
}

void wakeups_note_waker(struct wakeups *wakeups, const struct resolved_sample *waker,
			uint32_t stack)
{
	const struct event *event = waker->event;
	bool is_visible = event->pid || event->sample.is_kernel_thread;
	AUTO_FREE char *name =
		xasprintf(WOKEN_PREFIX "%s]",
			  is_visible ? waker->thread_name : "a task outside the pid namespace");
	size_t number = intmap_number(&wakeups->numbers, event->sample.weight);

	*vec_slot(&wakeups->wakers, number) = (struct last_waker){
		event->time_ns,
		marker(wakeups, event->sample.in_interrupt ? WOKEN_BY_INTERRUPT : name), stack
	};
}

uint32_t wakeups_join(struct wakeups *wakeups, const struct event *wait, uint32_t stack)
{
	struct profile *profile = wakeups->profile;
	struct last_waker waker =
		*vec_slot(&wakeups->wakers, intmap_number(&wakeups->numbers, wait->tid));
	vec_u32 *frames = &wakeups->frames;

	if (!waker.time_ns || waker.time_ns != wait->sample.waker_ns)
		waker = (struct last_waker){
			.marker = marker(wakeups,
					 wait->sample.is_open_wait ? NOT_WOKEN : WOKEN_BY_UNKNOWN)
		};
	for (uint32_t at = waker.stack; at; at = profile_stack(profile, at).caller)
		vec_push(frames, profile_stack(profile, at).location);
	stack = profile_push_frame(profile, stack, waker.marker);
	while (frames->count)
		stack = profile_push_frame(profile, stack, frames->items[--frames->count]);
	return stack;
}
