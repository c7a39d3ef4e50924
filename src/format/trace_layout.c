#include "format/trace_layout.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/hash.h"
#include "format/kineto.h"
#include "format/sample_slices.h"
#include "format/spelling.h"
#include "profile/gpu_names.h"
#include "profile/timeline.h"

/* Stacks share their callers, so a small profile can spell out to any size. */
#define MAX_SPELLED_SIZE ((uint64_t)2 << 30)

void trace_layout_deinit(struct trace_layout *layout)
{
	slices_deinit(&layout->made);
	frame_table_deinit(&layout->frames);
	intmap_deinit(&layout->taken);
	intmap_deinit(&layout->threads);
	pool_deinit(&layout->keys);
	vec_free(&layout->keyed);
	intmap_deinit(&layout->taken_pids);
}

static uint32_t copy_text(struct trace_layout *layout, uint32_t string)
{
	return slices_string(&layout->made, profile_text(layout->profile, string));
}

static uint32_t take_text(struct trace_layout *layout, char *text)
{
	uint32_t id = slices_string(&layout->made, text);

	free(text);
	return id;
}

enum key_kind {
	KEY_PROCESS,
	KEY_DEVICE,
	KEY_STREAM,
	KEY_IDLE,
};

struct key {
	int64_t kind, parts[4];
};

/* Where its track is noted, which is 0 at first. */
static uint32_t *track_of_key(struct trace_layout *layout, struct key key)
{
	return vec_slot(&layout->keyed, pool_intern(&layout->keys, &key, sizeof(key)));
}

static void describe_process(struct trace_layout *layout, uint32_t id, const struct task *task)
{
	struct track *process = slices_track(&layout->made, id);

	process->host = process->host ?: copy_text(layout, task->host);
	process->rank = process->rank ?: copy_text(layout, task->rank);
	slices_note_origin(&layout->made, process);
}

/* A pid means something only on its host. Without one, the name tells processes apart. */
static uint32_t process_for(struct trace_layout *layout, const struct task *task)
{
	uint32_t *id =
		track_of_key(layout, (struct key){ KEY_PROCESS,
						   { task->host, task->rank, task->pid,
						     task->pid == NO_ID ? task->comm : 0 } });
	int64_t pid = task->pid != NO_ID ? task->pid : 0;
	struct slices *made = &layout->made;

	if (*id)
		return *id;
	*id = slices_intern_track(made, pid, TRACK_OF_PROCESS);
	struct track *process = slices_track(made, *id);

	if (intmap_get(&layout->taken_pids, pid) || process->device ||
	    (process->rank && task->rank && process->rank != copy_text(layout, task->rank))) {
		*id = slices_add_spare_track(made, 0);
		process = slices_track(made, *id);
		process->own_id = pid;
	}
	intmap_put(&layout->taken_pids, process->pid, 1);
	process->name = process->name ?: copy_text(layout, task->comm);
	describe_process(layout, *id, task);
	return *id;
}

static uint32_t thread_for(struct trace_layout *layout, const struct task *task)
{
	struct slices *made = &layout->made;
	const char *name = profile_text(layout->profile, task->thread ?: task->comm);
	uint32_t process = process_for(layout, task);
	int64_t pid = slices_track(made, process)->pid;
	uint32_t wanted = slices_intern_track(made, pid, task->tid != NO_ID ? task->tid : pid);
	bool is_identified = task->tid != NO_ID && task->tid;
	uint32_t id = wanted;

	if (is_identified && intmap_get(&layout->threads, wanted))
		return intmap_get(&layout->threads, wanted);
	/* Slices must nest, so samples cannot share a track. */
	if (intmap_get(&layout->taken, id)) {
		id = slices_add_spare_track(made, process);
		slices_track(made, id)->name = take_text(layout, xasprintf("%s (samples)", name));
	}
	slices_track(made, id)->name = slices_track(made, id)->name ?: slices_string(made, name);
	intmap_put(&layout->taken, id, 1);
	if (is_identified)
		intmap_put(&layout->threads, wanted, id);
	return id;
}

static uint32_t device_for(struct trace_layout *layout, const struct task *task)
{
	uint32_t *id = track_of_key(
		layout, (struct key){ KEY_DEVICE, { task->host, task->rank, task->device } });
	const char *name = task->device ? profile_text(layout->profile, task->device) : "gpu";

	if (*id)
		return *id;
	*id = slices_add_spare_track(&layout->made, 0);
	struct track *process = slices_track(&layout->made, *id);
	const char *model = profile_device_model(layout->profile, name,
						 profile_text(layout->profile, task->rank),
						 profile_text(layout->profile, task->host));

	process->name = process->device = slices_string(&layout->made, name);
	process->labels = kineto_device_labels(&layout->made, process->device);
	process->model = slices_string(&layout->made, model ?: "");
	describe_process(layout, *id, task);
	return *id;
}

/* Each process numbers its streams for itself. */
static uint32_t stream_for(struct trace_layout *layout, const struct task *task, int64_t stream)
{
	struct slices *made = &layout->made;
	uint32_t device = device_for(layout, task);
	uint32_t *id =
		track_of_key(layout, (struct key){ KEY_STREAM, { device, task->pid, stream } });
	size_t before = made->tracks.count;

	if (*id)
		return *id;
	char *name = stream < 0 ? xstrdup("operations") : xasprintf("stream %" PRId64, stream);

	if (stream >= 0 && stream < FIRST_NAMED_ID)
		*id = slices_intern_track(made, slices_track(made, device)->pid, stream);
	if (*id && *id <= before && task->pid != NO_ID) {
		AUTO_FREE char *shorter = name;

		name = xasprintf("%s of pid %" PRId64, shorter, task->pid);
	}
	if (*id <= before)
		*id = slices_add_spare_track(made, device);
	slices_track(made, *id)->name = take_text(layout, name);
	return *id;
}

static uint32_t idle_track_for(struct trace_layout *layout, const struct task *task)
{
	uint32_t device = device_for(layout, task);
	uint32_t *id = track_of_key(layout, (struct key){ KEY_IDLE, .parts = { device } });

	if (!*id) {
		*id = slices_add_spare_track(&layout->made, device);
		slices_track(&layout->made, *id)->name =
			slices_string(&layout->made, "idle, waiting for the host");
	}
	return *id;
}

struct spelled_stack {
	uint32_t text;
	uint32_t function; /* the one that tells most */
};

struct device_samples {
	struct trace_layout *layout;
	const struct task *tasks;
	VEC(struct spelled_stack) stacks;
	vec_u32 label_sets;	/* their texts */
	struct intmap launches; /* correlations, by a hash of the thread and the time */
	uint32_t input;
	uint64_t spelled_size;
};

/* The innermost of a script, or else the innermost outside the kernel. */
static const char *telling_function(struct frame_table *frames, uint32_t stack)
{
	uint32_t name = 0;

	for (; stack; stack = profile_stack(frames->profile, stack).caller) {
		struct frame_list list =
			frame_table_location(frames, profile_leaf(frames->profile, stack));
		const struct frame *frame = frame_table_get(frames, list.ids[0]);

		if (frame->kind == FRAME_INTERPRETED)
			return frame_table_text(frames, frame->name);
		name = name || frame->kind == FRAME_KERNEL ? name : frame->name;
	}
	return name ? frame_table_text(frames, name) : NO_STACK_NAME;
}

static struct spelled_stack stack_of(struct device_samples *samples, uint32_t stack)
{
	struct trace_layout *layout = samples->layout;
	struct spelled_stack *known = vec_slot(&samples->stacks, stack);

	if (known->function)
		return *known;
	*known = (struct spelled_stack){ take_text(layout, spell_stack(&layout->frames, stack)),
					 slices_string(&layout->made,
						       telling_function(&layout->frames, stack)) };
	samples->spelled_size += pool_get(&layout->made.strings, known->text).size;
	return *known;
}

static uint32_t labels_of(struct device_samples *samples, uint32_t labels)
{
	uint32_t *text = vec_slot(&samples->label_sets, labels);

	/* Even an empty set must have a text, which marks the slice as a sample. */
	if (!*text)
		*text = take_text(samples->layout,
				  labels ? spell_labels(samples->layout->profile, labels)
					 : xstrdup("\n"));
	return *text;
}

static void add_slice(struct device_samples *samples, struct slice slice, const char *category,
		      struct slice_link link)
{
	struct slices *made = &samples->layout->made;

	slice.category = slices_string(made, category);
	slice.role = kineto_role(category);
	slice.link = slices_add_link(made, link);
	slice.input = samples->input;
	vec_push(&made->list, slice);
}

/* Returns its correlation. All operations of a graph have one launch. */
static uint64_t add_launch(struct device_samples *samples, const struct task *task, int64_t time_ns,
			   uint32_t function)
{
	struct trace_layout *layout = samples->layout;
	struct task launcher = *task;

	/* A track without a tid would be a new one each time. */
	if (launcher.tid == NO_ID || !launcher.tid)
		launcher.tid = FIRST_NAMED_ID;
	struct slice slice = { time_ns, 1, .track = thread_for(layout, &launcher) };
	size_t before = samples->launches.count;
	uint64_t number = intmap_number(&samples->launches, hash_u64(slice.track) ^ time_ns);

	if (number > before) {
		slice.name = take_text(
			layout, xasprintf("launch in %s", slices_text(&layout->made, function)));
		add_slice(samples, slice, KINETO_LAUNCH,
			  (struct slice_link){ number + 1, .stream = -1 });
	}
	return number + 1;
}

static void add_operation(struct device_samples *samples, const struct sample *sample,
			  int64_t duration_ns, int64_t queued_ns)
{
	struct trace_layout *layout = samples->layout;
	const struct profile *profile = layout->profile;
	const struct task *task = &samples->tasks[sample->labels];
	const struct label *stream = profile_find_label(profile, sample->labels, STREAM_LABEL);
	const struct label *group = profile_find_label(profile, sample->labels, GROUP_LABEL);
	struct stack_node leaf = profile_stack(profile, sample->stack);
	struct spelled_stack caller = stack_of(samples, leaf.caller);
	uint32_t frame = *frame_table_location(&layout->frames, leaf.location).ids;
	const char *name =
		frame_table_text(&layout->frames, frame_table_get(&layout->frames, frame)->name);
	struct slice slice = { (int64_t)sample->time_ns, duration_ns,
			       .name = slices_string(&layout->made, name) };
	struct slice_link link = { .stream = stream && !stream->text ? stream->number : -1,
				   .stack = caller.text,
				   .labels = labels_of(samples, sample->labels) };

	link.group = group ? copy_text(layout, group->text) : 0;
	slice.track = stream_for(layout, task, link.stream);
	if (queued_ns > 0)
		link.correlation =
			add_launch(samples, task, slice.start_ns - queued_ns, caller.function);
	add_slice(samples, slice, kineto_operation_category(name), link);
}

static void add_idle(struct device_samples *samples, const struct sample *sample, int64_t length_ns)
{
	struct spelled_stack cause = stack_of(samples, sample->stack);
	uint32_t track = idle_track_for(samples->layout, &samples->tasks[sample->labels]);

	add_slice(samples,
		  (struct slice){ (int64_t)sample->time_ns, length_ns, track,
				  .name = cause.function },
		  IDLE_CATEGORY,
		  (struct slice_link){ .stream = -1,
				       .stack = cause.text,
				       .labels = labels_of(samples, sample->labels) });
}

static int64_t value_at(const int64_t *values, int index)
{
	return index < 0 ? 0 : MAX(values[index], 0);
}

static int add_device_samples(struct trace_layout *layout, struct error *err)
{
	const struct profile *profile = layout->profile;
	AUTO_FREE struct task *tasks = profile_tasks(profile);
	struct device_samples samples = { layout, tasks, .input = profile->slices.next_input };
	int count = profile_find_type(profile, sample_kinds[KIND_GPU].count_type);
	int time = profile_find_type(profile, sample_kinds[KIND_GPU].amount_type);
	int idle = profile_find_type(profile, sample_kinds[KIND_GPU_IDLE].amount_type);
	int queued = profile_find_type(profile, GPU_QUEUED_TYPE);

	vec_for_each(sample, &profile->samples) {
		const int64_t *values = profile_values(profile, sample);

		if (samples.spelled_size > MAX_SPELLED_SIZE)
			break;
		if (sample->stack && (value_at(values, count) || value_at(values, time)))
			add_operation(&samples, sample, value_at(values, time),
				      value_at(values, queued));
		else if (value_at(values, idle))
			add_idle(&samples, sample, values[idle]);
	}
	vec_free(&samples.stacks);
	vec_free(&samples.label_sets);
	intmap_deinit(&samples.launches);
	if (samples.spelled_size <= MAX_SPELLED_SIZE)
		return 0;
	return error_set(
		err, -EFBIG,
		"its launch stacks are over the limit of 2 GB. Use --max-depth or a filter");
}

/* Perfetto drops what has a negative time. */
static int64_t earliest_time(const struct trace_layout *layout, int64_t time_ns)
{
	const struct profile *profile = layout->profile;

	vec_for_each(sample, &profile->samples)
		time_ns = MIN(time_ns, (int64_t)sample->time_ns);
	vec_for_each(slice, &profile->slices.list)
		time_ns = MIN(time_ns, slice->start_ns);
	vec_for_each(slice, &layout->made.list)
		time_ns = MIN(time_ns, slice->start_ns);
	vec_for_each(event, &profile->slices.others)
		time_ns = event->has_no_time ? time_ns : MIN(time_ns, event->start_ns);
	return time_ns;
}

int trace_layout_init(struct trace_layout *layout, const struct profile *profile, const char *what,
		      struct error *err)
{
	struct timeline timeline = profile_timeline(profile);
	int rc = timeline_require(&timeline, what, err);

	if (rc < 0)
		return rc;
	layout->profile = layout->frames.profile = profile;
	for (uint32_t id = 1; id <= profile->slices.tracks.count; id++)
		slices_copy_track(&layout->made, &profile->slices, id);
	vec_for_each(slice, &profile->slices.list)
		intmap_put(&layout->taken, slice->track, 1);
	rc = add_device_samples(layout, err);
	layout->base_ns = earliest_time(layout, timeline.start_ns);
	return rc;
}

struct walk {
	struct trace_layout *layout;
	slice_taker *take;
	void *context;
	uint32_t track;
	VEC(struct slice) frames; /* each one's name and category */
};

static void begin_thread(void *context, const struct task *task)
{
	struct walk *walk = context;

	walk->track = thread_for(walk->layout, task);
}

static void take_frame(void *context, uint32_t id, int64_t start_ns, int64_t duration_ns)
{
	struct walk *walk = context;
	struct frame_table *frames = &walk->layout->frames;
	struct slices *made = &walk->layout->made;
	struct slice *slice = vec_slot(&walk->frames, id);

	if (!slice->track) {
		const struct frame *frame = frame_table_get(frames, id);

		slice->name = slices_string(made, frame_table_text(frames, frame->name));
		slice->category =
			slices_string(made, frame->kind == FRAME_INTERPRETED
						    ? "script"
						    : frame_table_text(frames, frame->libtype));
	}
	slice->start_ns = start_ns;
	slice->duration_ns = duration_ns;
	slice->track = walk->track;
	walk->take(walk->context, made, slice, NULL);
}

static void walk_slices(struct walk *walk, const struct slices *slices)
{
	AUTO_FREE const struct slice **launches = slices_find_launches(slices, &(size_t){ 0 });

	vec_for_each(slice, &slices->list)
		walk->take(walk->context, slices, slice, launches[slice->link]);
}

/* Time on a device has its own tracks, so the threads then show their samples, if they have any. */
static bool choose_for_threads(const struct profile *profile, struct measure *measure)
{
	const struct sample_kind *kind = sample_kind_of_type(measure->type);
	int other = -1;

	if (kind == &sample_kinds[KIND_SLICE])
		other = profile_find_type(profile, kind->amount_type);
	else if (kind == &sample_kinds[KIND_GPU] || kind == &sample_kinds[KIND_GPU_IDLE] ||
		 !strcmp(measure->type, GPU_QUEUED_TYPE))
		other = profile_find_type(profile, sample_kinds[KIND_CPU].count_type);
	else
		return true;
	if (other >= 0)
		*measure = measure_at(profile, other);
	return other >= 0;
}

void trace_layout_walk(struct trace_layout *layout, const struct measure *measure,
		       slice_taker *take, void *context)
{
	struct walk walk = { layout, take, .context = context };
	struct measure of_threads = *measure;

	walk_slices(&walk, &layout->profile->slices);
	walk_slices(&walk, &layout->made);
	if (choose_for_threads(layout->profile, &of_threads))
		slice_samples(&layout->frames, &of_threads,
			      &(struct sample_slicer){ begin_thread, take_frame, &walk });
	vec_free(&walk.frames);
}
