/*
 * With process names, each node holds a name and a whole stack (has_node_stack). Without them, that
 * would show a nameless root, so the nodes form a tree (has_parent).
 */
#include "format/nflxprofile.h"

#include <errno.h>
#include <inttypes.h>

#include "format/wire.h"
#include "os/log.h"
#include "profile/frames.h"
#include "profile/task.h"
#include "profile/timeline.h"

/* The format has an entry for each sample, so a count of N becomes N entries. */
#define MAX_ENTRIES 40000000

/* Spans of time are sampled, into at most so many. */
#define MAX_SPAN_ENTRIES 1000000

/* Node 0 is the root. */
struct node {
	uint32_t comm, stack;	/* with has_node_stack */
	uint32_t parent, frame; /* without */
	uint32_t hits, first_child, next_sibling;
	int64_t rest; /* the weight that its entries so far fall short by */
};

struct writer {
	const struct profile *profile;
	struct frame_table frames;
	text_list valid_texts; /* by the id of a frame's text */
	int64_t tick_ns;       /* at which spans are sampled, or 0 */
	bool has_comms, has_pids, has_tids, has_cpus;
	VEC(struct node) nodes;
	struct intmap by_stack, by_parent;
	vec_u32 samples, pids, tids, cpus, scratch;
	VEC(double) deltas;
	struct wire_writer out;
};

static void writer_deinit(struct writer *writer)
{
	frame_table_deinit(&writer->frames);
	text_list_deinit(&writer->valid_texts);
	vec_free(&writer->nodes);
	intmap_deinit(&writer->by_stack);
	intmap_deinit(&writer->by_parent);
	vec_free(&writer->samples);
	vec_free(&writer->pids);
	vec_free(&writer->tids);
	vec_free(&writer->cpus);
	vec_free(&writer->scratch);
	vec_free(&writer->deltas);
	vec_free(&writer->out.packed);
}

static uint32_t child_of(struct writer *writer, uint32_t parent, uint32_t frame)
{
	uint32_t id = intmap_number(&writer->by_parent, (uint64_t)parent << 32 | frame);

	if (id < writer->nodes.count)
		return id;
	vec_push(&writer->nodes,
		 (struct node){ .parent = parent,
				.frame = frame,
				.next_sibling = writer->nodes.items[parent].first_child });
	writer->nodes.items[parent].first_child = id;
	return id;
}

static uint32_t node_of(struct writer *writer, uint32_t comm, uint32_t stack)
{
	uint64_t key = (uint64_t)comm << 32 | stack;
	uint32_t id = intmap_get(&writer->by_stack, key);

	if (id)
		return id;
	frame_table_stack(&writer->frames, comm, stack, &writer->scratch);
	vec_for_each(frame, &writer->scratch)
		id = child_of(writer, id, *frame);
	writer->nodes.items[id].comm = comm;
	writer->nodes.items[id].stack = stack;
	if (id)
		intmap_put(&writer->by_stack, key, id);
	return id;
}

static uint32_t id_for(int64_t id, bool *is_any_known)
{
	bool is_known = id >= 0 && id < NFLXPROFILE_NO_ID;

	*is_any_known |= is_known;
	return is_known ? id : NFLXPROFILE_NO_ID;
}

static void add_entry(struct writer *writer, uint32_t node, const struct task *task, double delta)
{
	writer->nodes.items[node].hits++;
	vec_push(&writer->samples, node);
	vec_push(&writer->deltas, delta);
	vec_push(&writer->pids, id_for(task->pid, &writer->has_pids));
	vec_push(&writer->tids, id_for(task->tid, &writer->has_tids));
	vec_push(&writer->cpus, id_for(task->cpu, &writer->has_cpus));
}

static int check_counts(const struct profile *profile, const struct measure *measure,
			struct error *err)
{
	int64_t total = 0;

	vec_for_each(sample, &profile->samples) {
		int64_t value = measure_of(measure, profile, sample);
		int64_t count = value / (measure->per_sample ?: 1);

		if (value < 0)
			return error_set(err, -ERANGE,
					 "nflxprofile cannot hold the negative values of %s. Write "
					 "pprof or folded stacks",
					 measure->type);
		if (count > MAX_ENTRIES - total)
			return error_set(
				err, -EFBIG,
				"nflxprofile lists each sample, and %s comes to over %d. "
				"Choose a count with --sample-type, or write folded stacks",
				measure->type, MAX_ENTRIES);
		total += count;
	}
	return 0;
}

/* Samples of unequal weight get entries in proportion, and each stack carries its rest forward. */
static int64_t count_entries(const struct measure *measure, int64_t value, struct node *node)
{
	int64_t unit = measure->per_sample ?: 1;

	node->rest += value % unit;
	bool gets_one_more = node->rest > unit / 2;

	node->rest -= gets_one_more ? unit : 0;
	return value / unit + gets_one_more;
}

/* `start` is as the file has it, so that its rounding does not shift the samples. */
static int collect(struct writer *writer, const struct measure *measure, bool has_times,
		   double start, struct error *err)
{
	const struct profile *profile = writer->profile;
	AUTO_FREE struct task *tasks = profile_tasks(profile);
	AUTO_VEC vec_u32 order = { 0 };
	long double last_ns = start * 1e9L;

	profile_order_by_time(profile, &order);
	vec_push(&writer->nodes, (struct node){ 0 });
	vec_for_each(index, &order) {
		const struct sample *sample = &profile->samples.items[*index];
		const struct task *task = &tasks[sample->labels];
		long double time_ns = has_times ? sample->time_ns : 0;
		int64_t value = measure_of(measure, profile, sample);
		uint32_t node = value ? node_of(writer, task->comm, sample->stack) : 0;

		for (int64_t left = count_entries(measure, value, &writer->nodes.items[node]);
		     left > 0; left--) {
			add_entry(writer, node, task, (double)((time_ns - last_ns) / 1e9L));
			writer->has_comms |= task->comm;
			last_ns = time_ns;
			time_ns += has_times ? writer->tick_ns : 0;
		}
		if (frames_check_nodes(writer->nodes.count, err) < 0)
			return -EFBIG;
	}
	return 0;
}

/* A text of the frame table, as the UTF-8 that protobuf demands. */
static char *valid_text(struct writer *writer, uint32_t text)
{
	char **valid = vec_slot(&writer->valid_texts, text);

	return *valid = *valid ?: text_to_utf8(frame_table_text(&writer->frames, text));
}

struct frame_message {
	Nflxprofile__StackFrame frame;
	Nflxprofile__File file;
};

static void describe(struct writer *writer, uint32_t id, struct frame_message *message)
{
	const struct frame *frame = frame_table_get(&writer->frames, id);

	*message =
		(struct frame_message){ NFLXPROFILE__STACK_FRAME__INIT, NFLXPROFILE__FILE__INIT };
	message->frame.function_name = valid_text(writer, frame->name);
	message->frame.libtype = valid_text(writer, frame->libtype);
	message->frame.file = frame->file ? &message->file : NULL;
	message->file.file_name = valid_text(writer, frame->file);
	message->file.line = frame->line;
	message->file.column = frame->column;
	message->file.has_line = message->file.has_column = true;
}

static void emit_node(struct writer *writer, uint32_t id, Nflxprofile__Node *node)
{
	Nflxprofile__NodeEntry entry = NFLXPROFILE__NODE_ENTRY__INIT, *entries = &entry;
	Nflxprofile__Profile part = NFLXPROFILE__PROFILE__INIT;

	node->has_hit_count = entry.has_key = true;
	node->hit_count = writer->nodes.items[id].hits;
	entry.key = id;
	entry.value = node;
	part.n_nodes = 1;
	part.nodes = &entries;
	wire_write(&part.base, &writer->out);
}

static void write_stack_node(struct writer *writer, uint32_t id)
{
	const struct node *node = &writer->nodes.items[id];
	Nflxprofile__Node message = NFLXPROFILE__NODE__INIT;

	if (id && !node->hits)
		return;
	frame_table_stack(&writer->frames, 0, node->stack, &writer->scratch);
	AUTO_FREE struct frame_message *frames = xcalloc(writer->scratch.count, sizeof(*frames));
	AUTO_FREE Nflxprofile__StackFrame **list = xcalloc(writer->scratch.count, sizeof(*list));
	AUTO_FREE char *comm = text_to_utf8(profile_text(writer->profile, node->comm));

	for (size_t i = 0; i < writer->scratch.count; i++) {
		describe(writer, writer->scratch.items[i], &frames[i]);
		list[i] = &frames[i].frame;
	}
	message.function_name = id || node->hits ? comm : "root";
	message.n_stack = writer->scratch.count;
	message.stack = list;
	emit_node(writer, id, &message);
}

static void write_tree_node(struct writer *writer, uint32_t id)
{
	const struct node *node = &writer->nodes.items[id];
	Nflxprofile__Node message = NFLXPROFILE__NODE__INIT;
	struct frame_message frame = { .frame.function_name = "root" };

	if (id)
		describe(writer, node->frame, &frame);
	writer->scratch.count = 0;
	for (uint32_t child = node->first_child; child;
	     child = writer->nodes.items[child].next_sibling)
		vec_push(&writer->scratch, child);
	vec_u32_reverse(&writer->scratch);
	message.function_name = frame.frame.function_name;
	message.libtype = frame.frame.libtype;
	message.file = frame.frame.file;
	message.has_parent = id != 0;
	message.parent = node->parent;
	message.n_children = writer->scratch.count;
	message.children = writer->scratch.items;
	emit_node(writer, id, &message);
}

static void write_param(struct writer *writer, const char *key, bool value)
{
	Nflxprofile__Param param = NFLXPROFILE__PARAM__INIT, *params = &param;
	Nflxprofile__Profile part = NFLXPROFILE__PROFILE__INIT;

	param.key = (char *)key;
	param.value = value ? "true" : "false";
	part.n_params = 1;
	part.params = &params;
	wire_write(&part.base, &writer->out);
}

static void write_samples(struct writer *writer, Nflxprofile__Profile *header)
{
	size_t count = writer->samples.count;

	header->n_samples = header->n_time_deltas = count;
	header->samples = writer->samples.items;
	header->time_deltas = writer->deltas.items;
	header->n_samples_pid = writer->has_pids ? count : 0;
	header->samples_pid = writer->pids.items;
	header->n_samples_tid = writer->has_tids ? count : 0;
	header->samples_tid = writer->tids.items;
	header->n_samples_cpu = writer->has_cpus ? count : 0;
	header->samples_cpu = writer->cpus.items;
	wire_write(&header->base, &writer->out);
	write_param(writer, "has_node_stack", writer->has_comms);
	write_param(writer, "has_parent", !writer->has_comms);
	write_param(writer, "has_children", !writer->has_comms);
	write_param(writer, "has_samples_pid", writer->has_pids);
	write_param(writer, "has_samples_tid", writer->has_tids);
	write_param(writer, "has_samples_cpu", writer->has_cpus);
}

static int64_t choose_tick(const struct profile *profile, const struct measure *measure)
{
	int64_t tick_ns = 1000;

	if (sample_type_nature(measure->type) != SAMPLE_SPAN ||
	    unit_in_nanoseconds(measure->unit) != 1)
		return 0;
	for (int64_t total = profile_total(profile, measure->index);
	     total / tick_ns > MAX_SPAN_ENTRIES;)
		tick_ns *= 10;
	return tick_ns;
}

int nflxprofile_write(const struct profile *profile, const struct measure *measure, FILE *to,
		      struct error *err)
{
	SCOPED(writer_deinit)
	struct writer writer = { profile, .frames.profile = profile, .out.to = to };
	Nflxprofile__Profile header = NFLXPROFILE__PROFILE__INIT;
	struct timeline timeline = profile_timeline(profile);
	struct measure scaled = *measure;

	writer.tick_ns = choose_tick(profile, measure);
	scaled.per_sample = writer.tick_ns ?: measure->per_sample;
	int rc = check_counts(profile, &scaled, err);

	if (rc < 0)
		return rc;
	if (writer.tick_ns)
		say("Each entry of the nflxprofile stands for %" PRId64 " us of %s.",
		    writer.tick_ns / 1000, measure->type);
	header.has_start_time = header.has_end_time = true;
	if (timeline.has_times) {
		header.start_time = (double)(timeline.start_ns / 1e9L);
		header.end_time = (double)(timeline.end_ns / 1e9L);
	}
	rc = collect(&writer, &scaled, timeline.has_times, header.start_time, err);
	if (rc < 0)
		return rc;
	write_samples(&writer, &header);
	for (uint32_t id = 0; id < writer.nodes.count; id++)
		(writer.has_comms ? write_stack_node : write_tree_node)(&writer, id);
	return 0;
}
