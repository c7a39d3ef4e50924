#include "term/dump.h"

#include <inttypes.h>

#include "analysis/short_name.h"
#include "base/file.h"
#include "base/text.h"
#include "term/terminal.h"

#define MAX_LISTED 8
#define NAME_WIDTH 100
#define MAX_KERNEL_NAMES 6
#define MIN_REPEATS 3

/* The distinct texts of a group's threads, in the order of the threads. */
static void print_list(const char *title, const struct pool *texts, size_t most)
{
	size_t count = pool_count(texts);

	for (size_t i = 0; i < count && i < most; i++)
		terminal_print(NULL, "%s%s", i ? ", " : title, pool_text(texts, i + 1));
	if (count > most)
		terminal_print(NULL, " and %zu more", count - most);
}

static void print_members(const struct thread_dump *dump, const struct thread_group *group)
{
	SCOPED(pool_deinit) struct pool names = { 0 }, programs = { 0 };
	SCOPED(pool_deinit) struct pool ranks = { 0 }, tids = { 0 };

	vec_for_each(member, &group->threads) {
		const struct task *task = &(*member)->task;
		AUTO_FREE char *tid = xasprintf("%" PRId64, task->tid);

		pool_intern_text(&names, profile_text(dump->profile, task->thread));
		pool_intern_text(&programs, profile_text(dump->profile, (*member)->program));
		pool_intern_text(&ranks, (*member)->rank);
		pool_intern_text(&tids, tid);
	}
	print_list("  ", &names, MAX_LISTED / 2);
	if (pool_count(&names) > 1 || pool_count(&programs) > 1 ||
	    strcmp(pool_text(&names, pool_count(&names)),
		   pool_text(&programs, pool_count(&programs))) != 0)
		print_list(" of ", &programs, MAX_LISTED / 2);
	print_list("; rank ", &ranks, 2 * MAX_LISTED);
	print_list("; tid ", &tids, MAX_LISTED);
	terminal_print(NULL, "\n");
}

static void print_heading(const struct thread_dump *dump, const struct thread_group *group)
{
	const struct pool *texts = &dump->finder.code.texts;
	enum thread_state state = group->threads.items[0]->state;
	AUTO_FREE char *function = short_name(pool_text(texts, group->site.function), NAME_WIDTH);
	AUTO_FREE char *call = short_name(pool_text(texts, group->site.in), NAME_WIDTH);

	terminal_print(STYLE_BOLD, "%zu thread%s %s", group->threads.count,
		       text_plural((int64_t)group->threads.count),
		       state == THREAD_UNKNOWN ? "not caught" : thread_state_name(state));
	if (state != THREAD_UNKNOWN)
		terminal_print(STYLE_BOLD, ": %s", function);
	if (state == THREAD_BLOCKED && *call)
		terminal_print(STYLE_BOLD, ", in %s", call);
	terminal_print(NULL, "\n");
}

/* On one line, without the scheduler, which every wait ends in. Returns how many there are. */
static size_t print_kernel_frames(const struct thread_dump *dump, const struct dump_frame *frames,
				  size_t count)
{
	size_t depth = 0, shown = 0;

	for (; depth < count && frames[depth].kind == FRAME_KERNEL; depth++) {
		const char *name = frame_table_text(&dump->frames, frames[depth].name);

		if (shown < MAX_KERNEL_NAMES && strcmp(name, "schedule") != 0 &&
		    strcmp(name, "__schedule") != 0 && !text_starts_with(name, "do_syscall_") &&
		    !text_starts_with(name, "entry_SYSCALL"))
			terminal_print(STYLE_DIM, "%s%s", shown++ ? " < " : "    kernel: ", name);
	}
	if (shown)
		terminal_print(NULL, "\n");
	return depth;
}

static void print_frame(const struct thread_dump *dump, const struct dump_frame *frame)
{
	AUTO_FREE char *name = short_name(frame_table_text(&dump->frames, frame->name), NAME_WIDTH);

	terminal_print(NULL, "    %s", name);
	if (frame->file)
		terminal_print(STYLE_DIM, "  %s",
			       path_base(frame_table_text(&dump->frames, frame->file)));
	if (frame->file && frame->line)
		terminal_print(STYLE_DIM, ":%" PRIu32, frame->line);
	terminal_print(NULL, "\n");
}

/* Those outside of a script's outermost frame, which mostly start its interpreter. */
static size_t count_starting_frames(const struct dump_frame *frames, size_t count)
{
	size_t inner = count;

	while (inner && frames[inner - 1].kind != FRAME_INTERPRETED)
		inner--;
	return inner && count - inner > MIN_REPEATS ? count - inner : 0;
}

static void print_stack(const struct thread_dump *dump, const struct dumped_thread *thread,
			bool shows_all)
{
	size_t depth;
	const struct dump_frame *frames = thread_dump_frames(dump, thread, &depth);
	size_t count = depth - (shows_all ? 0 : count_starting_frames(frames, depth));

	for (size_t at = print_kernel_frames(dump, frames, count); at < count; at++) {
		size_t repeats = 0;

		print_frame(dump, &frames[at]);
		while (at + repeats + 1 < count &&
		       !memcmp(&frames[at], &frames[at + repeats + 1], sizeof(*frames)))
			repeats++;
		if (repeats < MIN_REPEATS)
			continue;
		terminal_print(STYLE_DIM, "    ... the same, %zu more times\n", repeats);
		at += repeats;
	}
	if (count < depth)
		terminal_print(STYLE_DIM, "    ... %zu native frames, from %.*s\n", depth - count,
			       NAME_WIDTH, frame_table_text(&dump->frames, frames[depth - 1].name));
}

void print_thread_dump(const struct thread_dump *dump, bool shows_interpreter_frames)
{
	size_t counts[THREAD_UNKNOWN + 1] = { 0 };

	terminal_open();
	vec_for_each(thread, &dump->threads)
		counts[thread->state]++;
	terminal_print(NULL, "%zu thread%s in %zu process%s: %zu running, %zu blocked",
		       dump->threads.count, text_plural((int64_t)dump->threads.count),
		       dump->process_count, dump->process_count == 1 ? "" : "es",
		       counts[THREAD_RUNNING], counts[THREAD_BLOCKED]);
	if (counts[THREAD_UNKNOWN])
		terminal_print(NULL, ", %zu not caught", counts[THREAD_UNKNOWN]);
	terminal_print(NULL, ". Innermost frames come first.\n");
	vec_for_each(group, &dump->groups) {
		terminal_print(NULL, "\n");
		print_heading(dump, group);
		print_members(dump, group);
		print_stack(dump, group->threads.items[0], shows_interpreter_frames);
	}
}
