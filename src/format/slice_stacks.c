#include "format/slice_stacks.h"

#include <sys/param.h>

#include "format/expansion.h"
#include "format/kineto.h"
#include "format/spelling.h"
#include "profile/sample_kind.h"
#include "profile/timeline.h"

#define MAX_TIME_NS (INT64_MAX / 2)

/* Deeper slices count as part of the one around them. */
#define MAX_OPEN 4096

/* How far below itself a slice may outlast another. Each such end rebuilds the stack above it. */
#define MAX_OUTLASTED 64

struct open_slice {
	const struct slice *slice;
	int64_t end_ns;
	int64_t next_end_ns; /* the earliest, of this one and those below */
	uint32_t stack;
	bool is_told;
};

struct walk {
	struct import *import;
	const struct slices *slices;
	slice_piece_taker *take;
	void *context;
	struct intmap locations; /* by name and category */
	VEC(struct open_slice) open;
	int64_t now_ns;
	size_t shortened;
};

/* Kineto's `FILE(LINE): NAME`. */
static bool split_kineto_frame(char *text, struct source_place *place, int64_t *line)
{
	for (char *open = text, *end; (open = strchr(open, '(')); open++) {
		*line = strtoll(open + 1, &end, 10);
		if (end == open + 1 || !text_starts_with(end, "): ") || !end[3])
			continue;
		*open = '\0';
		*place = (struct source_place){ end + 3, .file = text };
		return true;
	}
	return false;
}

/* XProf's `$FILE:LINE NAME`. */
static bool split_xprof_frame(char *text, struct source_place *place, int64_t *line)
{
	for (char *colon = text, *end; *text == '$' && (colon = strchr(colon, ':')); colon++) {
		*line = strtoll(colon + 1, &end, 10);
		if (end == colon + 1 || *end != ' ' || !end[1])
			continue;
		*colon = '\0';
		*place = (struct source_place){ end + 1, .file = text + 1 };
		return true;
	}
	return false;
}

/* `<built-in method to of Tensor object at 0x7f...>` is one function, whatever the object. */
static void drop_address(char *name)
{
	char *address = strstr(name, " at 0x");

	if (address && !strcmp(address + 6 + strspn(address + 6, "0123456789abcdefABCDEF"), ">"))
		memcpy(address, ">", 2);
}

static uint32_t make_location(struct walk *walk, const struct slice *slice)
{
	AUTO_FREE char *text = xstrdup(slices_text(walk->slices, slice->name));
	struct source_place place = { .name = *text ? text : "[unnamed]" };
	bool is_script = kineto_is_script(slices_text(walk->slices, slice->category));
	int64_t line = 0;

	if (is_script)
		drop_address(text);
	kineto_drop_step_number(text);
	if (is_script ? split_kineto_frame(text, &place, &line)
		      : split_xprof_frame(text, &place, &line))
		return spelled_frame(walk->import, KINETO_SCRIPT_OBJECT, place, line);
	return import_frame(walk->import, 0, place);
}

static void push(struct walk *walk, struct open_slice added)
{
	struct open_slice *below =
		walk->open.count ? &walk->open.items[walk->open.count - 1] : NULL;
	uint64_t key = (uint64_t)added.slice->name << 32 | added.slice->category;
	uint32_t location = intmap_get(&walk->locations, key);

	if (!location)
		intmap_put(&walk->locations, key, location = make_location(walk, added.slice));
	added.stack = profile_push_frame(walk->import->profile, below ? below->stack : 0, location);
	added.next_end_ns = below ? MIN(below->next_end_ns, added.end_ns) : added.end_ns;
	vec_push(&walk->open, added);
}

/* Those that outlast one go on above its caller. */
static void close_ended(struct walk *walk)
{
	size_t count = walk->open.count;

	while (walk->open.count &&
	       walk->open.items[walk->open.count - 1].next_end_ns <= walk->now_ns)
		walk->open.count--;
	for (size_t i = walk->open.count; i < count; i++)
		if (walk->open.items[i].end_ns > walk->now_ns)
			push(walk, walk->open.items[i]);
}

static void advance(struct walk *walk, int64_t time_ns)
{
	while (walk->open.count) {
		struct open_slice *top = &walk->open.items[walk->open.count - 1];
		struct slice_piece piece = { top->slice, walk->now_ns,
					     MIN(time_ns, top->next_end_ns), top->stack,
					     !top->is_told };

		if (piece.is_first || piece.end_ns > piece.start_ns)
			walk->take(walk->context, &piece);
		top->is_told = true;
		walk->now_ns = piece.end_ns;
		if (top->next_end_ns > time_ns)
			break;
		close_ended(walk);
	}
	walk->now_ns = time_ns;
}

static void begin(struct walk *walk, const struct slice *slice)
{
	int64_t end_ns = slice->start_ns + slice->duration_ns, limit_ns = end_ns;

	advance(walk, slice->start_ns);
	if (walk->open.count >= MAX_OUTLASTED)
		limit_ns = walk->open.items[walk->open.count - MAX_OUTLASTED].next_end_ns;
	if (walk->open.count >= MAX_OPEN)
		limit_ns = slice->start_ns;
	walk->shortened += limit_ns < end_ns;
	push(walk, (struct open_slice){ slice, .end_ns = MIN(end_ns, limit_ns) });
}

/* Of slices with equal times, the script calls the operator, and the operator makes the launch. */
static int level_of(const struct slices *slices, const struct slice *slice)
{
	return slice->role == SLICE_LAUNCH || slice->role == SLICE_OPERATION
		       ? 2
		       : !kineto_is_script(slices_text(slices, slice->category));
}

static int outermost_first(const void *left, const void *right, void *context)
{
	const struct slices *slices = context;
	const struct slice *a = &slices->list.items[*(const uint32_t *)left];
	const struct slice *b = &slices->list.items[*(const uint32_t *)right];
	int order = ORDER(a->input, b->input) ?: ORDER(a->track, b->track);

	order = order ?: ORDER(a->start_ns, b->start_ns) ?: ORDER(b->duration_ns, a->duration_ns);
	return order ?: ORDER(level_of(slices, a), level_of(slices, b)) ?: ORDER(a, b);
}

bool slice_is_in_range(const struct slice *slice)
{
	return slice->start_ns > -MAX_TIME_NS && slice->start_ns < MAX_TIME_NS &&
	       slice->duration_ns >= 0 &&
	       slice->duration_ns < MAX_TIME_NS - MAX(slice->start_ns, 0);
}

void slice_stacks_walk(struct import *import, const bool *tracks, slice_piece_taker *take,
		       void *context)
{
	struct slices *slices = &import->profile->slices;
	struct walk walk = { import, slices, take, .context = context };
	AUTO_VEC vec_u32 order = { 0 };
	const struct slice *last = NULL;

	vec_for_each(slice, &slices->list)
		if ((!tracks || tracks[slice->track]) && slice_is_in_range(slice))
			vec_push(&order, slice - slices->list.items);
	if (order.count)
		qsort_r(order.items, order.count, sizeof(*order.items), outermost_first, slices);
	vec_for_each(index, &order) {
		const struct slice *slice = &slices->list.items[*index];

		if (last && (last->track != slice->track || last->input != slice->input))
			advance(&walk, INT64_MAX);
		begin(&walk, last = slice);
	}
	advance(&walk, INT64_MAX);
	if (walk.shortened)
		import_note(import,
			    "stacks have only part of %zu slice%s, which overlap too many others",
			    walk.shortened, text_plural((int64_t)walk.shortened));
	intmap_deinit(&walk.locations);
	vec_free(&walk.open);
}

static uint32_t copy_text(struct profile *profile, uint32_t text)
{
	return profile_string(profile, slices_text(&profile->slices, text));
}

struct task slice_task(struct profile *profile, const struct track *thread,
		       const struct track *process)
{
	struct task task = UNKNOWN_TASK;

	task.device = copy_text(profile, process->device);
	task.host = copy_text(profile, process->host);
	task.rank = copy_text(profile, process->rank);
	if (thread && thread->process) {
		task.tid = thread->own_id;
		task.thread = copy_text(profile, thread->name);
		thread = slices_track(&profile->slices, thread->process);
	}
	if (thread) {
		task.pid = thread->own_id;
		task.comm = copy_text(profile, thread->name);
	}
	return task;
}

struct sampler {
	struct profile *profile;
	size_t count_index, time_index;
	uint32_t track, labels; /* of the last piece */
};

static void add_sample(void *context, const struct slice_piece *piece)
{
	struct sampler *sampler = context;
	struct profile *profile = sampler->profile;
	const struct slices *slices = &profile->slices;

	if (sampler->track != piece->slice->track) {
		struct task task = slice_task(profile, slices_track(slices, piece->slice->track),
					      slices_process(slices, piece->slice));

		sampler->track = piece->slice->track;
		sampler->labels = profile_intern_task(profile, &task);
	}
	int64_t *values =
		profile_add_sample(profile, (struct sample){ piece->stack, sampler->labels,
							     sample_time(piece->start_ns) });

	values[sampler->count_index] = piece->is_first;
	if (!kineto_is_own_span(slices, piece->slice))
		values[sampler->time_index] = piece->end_ns - piece->start_ns;
}

int slice_stacks_add_samples(struct import *import, struct error *err)
{
	const struct sample_kind *kind = &sample_kinds[KIND_SLICE];
	struct profile *profile = import->profile;
	struct sampler sampler = { profile,
				   .count_index = import_type(import, kind->count_type, "count") };

	sampler.time_index = import_type(import, kind->amount_type, kind->unit);
	slice_stacks_walk(import, NULL, add_sample, &sampler);
	profile->default_sample_type = profile_string(profile, kind->amount_type);
	return expansion_check(profile, err);
}
