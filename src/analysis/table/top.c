#include "analysis/table/top.h"

#include <inttypes.h>

#include "analysis/gpu/devices.h"
#include "analysis/table/function_files.h"
#include "analysis/tally.h"
#include "base/file.h"
#include "profile/libtype.h"

#define NO_FILE "[no file]"
#define NO_OBJECT "[no object]"

/* A stack that has samples, or a node of a flame tree. */
struct branch {
	int64_t self, total;
	uint32_t first_child, next_sibling;
	bool is_used;
};

/* What tells rows apart. It is interned by its bytes, and its texts are the table's. */
struct row_key {
	uint32_t text, file;
	int64_t line;
};

/* So that recursion counts once. */
struct sum {
	struct weights weights;
	uint32_t open_calls; /* on the way to the stack at hand */
};

struct row_sum {
	struct sum sum;
	int64_t start_line;
	uint32_t name;
	bool is_seen, is_missing, lacks_symbol;
};

/* A frame on the way to the stack at hand. */
struct step {
	uint32_t key;	  /* of the frame */
	uint32_t counted; /* the key that it counts for, or 0 */
	uint32_t named;	  /* the name of the nearest frame with a symbol, from itself outwards */
	bool is_subject;  /* it is the grouping's function */
};

struct counter {
	struct top *top;
	const struct flame_node *nodes; /* NULL if the branches are the profile's stacks */
	bool omits_processes;
	struct function_files files;
	struct pool keys, plain_paths;
	vec_u32 spellings, first_spellings; /* by text, and by plain path */
	VEC(struct row_sum) by_key;
	VEC(struct sum) by_text;
	VEC(struct step)
	known; /* by the id of a frame, or else by its place in the table's lists */
	VEC(struct step) path;
	struct tally callers; /* of frames without a symbol, by key and name */
};

static void counter_deinit(struct counter *counter)
{
	function_files_deinit(&counter->files);
	pool_deinit(&counter->keys);
	pool_deinit(&counter->plain_paths);
	vec_free(&counter->spellings);
	vec_free(&counter->first_spellings);
	vec_free(&counter->by_key);
	vec_free(&counter->by_text);
	vec_free(&counter->known);
	vec_free(&counter->path);
	tally_deinit(&counter->callers);
}

static struct branch *build_branches(const struct profile *profile, const struct stack_sums *sums)
{
	struct branch *branches = xcalloc(profile->stacks.count + 1, sizeof(*branches));

	vec_for_each(entry, &sums->stacks) {
		branches[entry->stack].self = value_sum(branches[entry->stack].self, entry->weight);
		branches[entry->stack].is_used = true;
	}
	/* A stack comes after its caller. */
	for (uint32_t id = profile->stacks.count; id; id--) {
		struct branch *branch = &branches[id];
		struct branch *caller = &branches[profile_stack(profile, id).caller];

		if (!branch->is_used)
			continue;
		branch->total = value_sum(branch->total, branch->self);
		caller->total = value_sum(caller->total, branch->total);
		caller->is_used = true;
		branch->next_sibling = caller->first_child;
		caller->first_child = id;
	}
	return branches;
}

static uint32_t intern(struct counter *counter, const char *text)
{
	return pool_intern_text(&counter->top->frames.texts, text);
}

static const char *text_of(const struct counter *counter, uint32_t text)
{
	return frame_table_text(&counter->top->frames, text);
}

static const struct row_key *key_at(const struct counter *counter, uint32_t key)
{
	return pool_get(&counter->keys, key).bytes;
}

static uint32_t add_key(struct counter *counter, struct row_key key, struct row_sum facts)
{
	uint32_t id = pool_intern(&counter->keys, &key, sizeof(key));

	vec_extend_to(&counter->by_text, key.text + 1);
	if (id >= counter->by_key.count)
		*vec_slot(&counter->by_key, id) = facts;
	return id;
}

static uint32_t key_of_text(struct counter *counter, const char *text, bool is_missing)
{
	return add_key(counter, (struct row_key){ .text = intern(counter, text) },
		       (struct row_sum){ .is_missing = is_missing });
}

/* By the name, since recordings store those that are made from addresses. */
static bool lacks_symbol(const char *name)
{
	const char *offset = strrchr(name, '+');

	offset = offset ? offset + 1 : name;
	if (!text_starts_with(offset, "0x"))
		return !strcmp(name, "[unknown]");
	return !offset[2 + strspn(offset + 2, "0123456789abcdef")];
}

/* A header is spelled as each file includes it, such as a/../x.h. The first spelling counts. */
static uint32_t usual_spelling(struct counter *counter, uint32_t file)
{
	if (!file || *vec_slot(&counter->spellings, file))
		return file ? counter->spellings.items[file] : 0;
	AUTO_FREE char *plain = path_plain(text_of(counter, file));
	uint32_t *first =
		vec_slot(&counter->first_spellings, pool_intern_text(&counter->plain_paths, plain));

	*first = *first ?: file;
	return counter->spellings.items[file] = *first;
}

/* `depth` counts from the outermost of the location's frames. A tree's frames have no location. */
static uint32_t key_of_function(struct counter *counter, const struct frame *frame,
				const struct location *location, size_t depth)
{
	const struct profile *profile = counter->top->frames.profile;
	const char *name = text_of(counter, frame->name);
	const char *home =
		function_files_find(&counter->files, name, text_of(counter, frame->file));
	struct row_key key = { frame->name, .file = frame->file };
	struct row_sum facts = { .name = location ? location_name(profile, location, depth) : 0,
				 .lacks_symbol = lacks_symbol(name) };

	if (counter->top->grouping.by == BY_FUNCTION) {
		key.file = intern(counter, home);
	} else if (location && location->line_count) {
		const struct line *line =
			profile_line(profile, location, location->line_count - 1 - depth);

		key.file = usual_spelling(counter, key.file);
		key.line = line->line;
		if (key.file == usual_spelling(counter, intern(counter, home)))
			facts.start_line = profile_function(profile, line->function)->start_line;
	}
	return add_key(counter, key, facts);
}

/* 0 for a frame that tells none, and so has that of its caller. */
static uint32_t key_of_place(struct counter *counter, const struct frame *frame,
			     const struct location *location)
{
	const struct profile *profile = counter->top->frames.profile;
	const char *object = location_mapping_name(profile, location);
	bool is_inlined = location->kind == FRAME_INLINED;

	if (location_is_marker(profile, location))
		return 0;
	if (counter->top->grouping.by == BY_OBJECT)
		return is_inlined ? 0
				  : key_of_text(counter, *object ? object : NO_OBJECT, !*object);
	if (frame->file)
		return key_of_text(counter, text_of(counter, usual_spelling(counter, frame->file)),
				   false);
	AUTO_FREE char *text = *object && !is_inlined
				       ? xasprintf("[no file: %s]", path_base(object))
				       : xstrdup(NO_FILE);

	return key_of_text(counter, text, true);
}

static struct step describe_frame(struct counter *counter, uint32_t id,
				  const struct location *location, size_t depth)
{
	const struct grouping *grouping = &counter->top->grouping;
	const struct frame *frame = frame_table_get(&counter->top->frames, id);

	if (location && (grouping->by == BY_FILE || grouping->by == BY_OBJECT))
		return (struct step){ .key = key_of_place(counter, frame, location) };
	uint32_t key = key_of_function(counter, frame, location, depth);

	return (struct step){
		key,
		.named = counter->by_key.items[key].lacks_symbol ? 0 : frame->name,
		.is_subject = grouping->function &&
			      function_match_is(grouping->function, text_of(counter, frame->name),
						text_of(counter, key_at(counter, key)->file)),
	};
}

static uint32_t counted_key(enum relation relation, const struct step *caller,
			    const struct step *step)
{
	switch (relation) {
	case RELATION_ITSELF:
		return step->is_subject ? step->key : 0;
	case RELATION_CALLER:
		return step->is_subject && !caller->is_subject ? caller->key : 0;
	case RELATION_CALLEE:
		return caller->is_subject && !step->is_subject ? step->key : 0;
	default:
		return step->key;
	}
}

static void open_call(struct sum *sum, struct weights weights)
{
	sum->weights.self = value_sum(sum->weights.self, weights.self);
	if (!sum->open_calls++)
		sum->weights.total = value_sum(sum->weights.total, weights.total);
}

static void take_step(struct counter *counter, struct step step, struct weights weights)
{
	struct step caller = counter->path.items[counter->path.count - 1];

	step.key = step.key ?: caller.key;
	if (!step.key && weights.self)
		step.key = key_of_text(
			counter, counter->top->grouping.by == BY_FILE ? NO_FILE : NO_OBJECT, true);
	step.named = step.named ?: caller.named;
	step.counted = counted_key(counter->top->grouping.relation, &caller, &step);
	vec_push(&counter->path, step);
	if (!step.counted)
		return;
	struct row_sum *row = &counter->by_key.items[step.counted];

	if (row->lacks_symbol && caller.named && !row->sum.open_calls)
		tally_add(&counter->callers, (struct tally_row){ step.counted, caller.named,
								 .time_ns = weights.total });
	row->is_seen = true;
	open_call(&row->sum, weights);
	open_call(&counter->by_text.items[key_at(counter, step.counted)->text], weights);
}

static struct stack_node node_at(const struct counter *counter, uint32_t id)
{
	return counter->nodes ? (struct stack_node){ .caller = counter->nodes[id].parent }
			      : profile_stack(counter->top->frames.profile, id);
}

static struct frame_list frames_at(const struct counter *counter, uint32_t id)
{
	struct frame_table *table = &counter->top->frames;

	if (!counter->nodes)
		return frame_table_location(table, node_at(counter, id).location);
	const struct flame_node *node = &counter->nodes[id];
	bool is_process = !node->parent && !frame_table_get(table, node->frame)->libtype;

	return (struct frame_list){ &node->frame, !(is_process && counter->omits_processes) };
}

static void enter(struct counter *counter, uint32_t id, const struct branch *branch)
{
	const struct frame_table *table = &counter->top->frames;
	struct frame_list list = frames_at(counter, id);
	const struct location *location =
		counter->nodes ? NULL
			       : profile_location(table->profile, node_at(counter, id).location);
	bool is_by_frame = counter->top->grouping.by == BY_FUNCTION;

	for (size_t i = 0; i < list.count; i++) {
		struct step *known = vec_slot(
			&counter->known,
			is_by_frame ? list.ids[i] : (size_t)(&list.ids[i] - table->lists.items));

		if (!known->key)
			*known = describe_frame(counter, list.ids[i], location, i);
		take_step(
			counter, *known,
			(struct weights){ i + 1 == list.count ? branch->self : 0, branch->total });
	}
}

static void leave(struct counter *counter, uint32_t id)
{
	for (size_t left = frames_at(counter, id).count; left; left--) {
		uint32_t key = counter->path.items[--counter->path.count].counted;

		if (!key)
			continue;
		counter->by_key.items[key].sum.open_calls--;
		counter->by_text.items[key_at(counter, key)->text].open_calls--;
	}
}

static void add_rows(struct counter *counter)
{
	AUTO_FREE struct tally_row *callers = xcalloc(counter->by_key.count + 1, sizeof(*callers));

	vec_for_each(caller, &counter->callers.rows)
		if (caller->time_ns > callers[caller->key].time_ns)
			callers[caller->key] = *caller;
	for (uint32_t id = 1; id < counter->by_key.count; id++) {
		const struct row_sum *row = &counter->by_key.items[id];
		const struct row_key *key = key_at(counter, id);

		if (!row->is_seen)
			continue;
		vec_push(&counter->top->rows,
			 (struct top_row){
				 .text = text_of(counter, key->text),
				 .name = row->name,
				 .self = row->sum.weights.self,
				 .total = row->sum.weights.total,
				 .file = text_of(counter, key->file),
				 .line = key->line,
				 .start_line = row->start_line,
				 .namesakes = counter->by_text.items[key->text].weights,
				 .caller = callers[id].part ? text_of(counter, callers[id].part)
							    : NULL,
				 .caller_total = callers[id].time_ns,
				 .is_missing = row->is_missing,
			 });
	}
	top_arrange(counter->top);
}

/* Walks the branches depth first, which uses them up. */
static void count_branches(struct counter *counter, struct branch *branches)
{
	function_files_init(&counter->files, counter->top->frames.profile);
	vec_push(&counter->path, (struct step){ 0 });
	for (uint32_t id = 0; id || branches[0].first_child;) {
		uint32_t child = branches[id].first_child;

		if (child) {
			branches[id].first_child = branches[child].next_sibling;
			enter(counter, child, &branches[child]);
			id = child;
		} else {
			leave(counter, id);
			id = node_at(counter, id).caller;
		}
	}
	add_rows(counter);
}

static int count_stacks(const struct view_query *query, struct top *top, struct error *err)
{
	const struct profile *profile = top->frames.profile;
	SCOPED(counter_deinit) struct counter counter = { .top = top };
	SCOPED(stack_sums_deinit) struct stack_sums sums = { 0 };
	int rc = stack_sums_build(profile, query, &sums, err);

	if (top->grouping.has_all_functions)
		for (uint32_t id = 1; id <= profile->stacks.count; id++)
			vec_push(&sums.stacks, (struct weighted_stack){ .stack = id });
	AUTO_FREE struct branch *branches = build_branches(profile, &sums);

	top->total = sums.total;
	count_branches(&counter, branches);
	return rc;
}

/* The caller frees it. NULL if the label set has none. */
static char *label_value(const struct profile *profile, uint32_t labels, const char *key)
{
	const struct label *label = profile_find_label(profile, labels, key);

	if (!label)
		return strcmp(key, DEVICE_LABEL) != 0 ? NULL : xstrdup(DEVICE_CPU);
	return label->text ? xstrdup(profile_text(profile, label->text))
			   : xasprintf("%" PRId64, label->number);
}

/* The table has no other texts, so the id of a row's text is its number. */
static uint32_t row_of_labels(struct top *top, uint32_t labels)
{
	AUTO_FREE char *value = label_value(top->frames.profile, labels, top->grouping.label);
	AUTO_FREE char *missing = value ? NULL : xasprintf("[no %s]", top->grouping.label);
	uint32_t text = pool_intern_text(&top->frames.texts, value ?: missing);

	if (text > top->rows.count)
		vec_push(&top->rows, (struct top_row){ frame_table_text(&top->frames, text),
						       .file = "", .is_missing = !value });
	return text;
}

static int count_labels(const struct view_query *query, struct top *top, struct error *err)
{
	const struct profile *profile = top->frames.profile;
	AUTO_FREE uint32_t *row_of = xcalloc(pool_count(&profile->label_sets) + 1, sizeof(*row_of));
	bool is_pid = !strcmp(top->grouping.label, "pid"),
	     is_tid = !strcmp(top->grouping.label, "tid");
	SCOPED(matcher_deinit) struct matcher matcher;
	int rc = matcher_init(&matcher, profile, &query->filter, err);

	if (rc < 0)
		return rc;
	vec_for_each(sample, &profile->samples) {
		int64_t value = matcher_value(&matcher, &query->measure, sample);
		const struct task *task = &matcher.tasks[sample->labels];
		uint32_t *number = &row_of[sample->labels];
		uint32_t name = is_pid ? task->comm : is_tid ? task->thread ?: task->comm : 0;

		if (!value)
			continue;
		*number = *number ?: row_of_labels(top, sample->labels);
		struct top_row *row = vec_slot(&top->rows, *number - 1);

		/* The last name, since a new process first has its parent's. */
		if (name && !row->is_missing)
			row->task_name = profile_text(profile, name);
		row->self = row->total = value_sum(row->total, value);
		top->total = value_sum(top->total, value);
	}
	top_arrange(top);
	return 0;
}

int top_build_by(const struct profile *profile, const struct view_query *query,
		 const struct grouping *grouping, struct top *top, struct error *err)
{
	*top = (struct top){ .measure = query->measure,
			     .grouping = *grouping,
			     .unsampled = profile_unsampled(profile),
			     .frames.profile = profile };
	return (grouping->by == BY_LABEL ? count_labels : count_stacks)(query, top, err);
}

int top_build(const struct profile *profile, const struct view_query *query, struct top *top,
	      struct error *err)
{
	return top_build_by(profile, query, &(struct grouping){ 0 }, top, err);
}

void top_from_flame(struct flame *flame, bool omits_processes, struct top *top)
{
	SCOPED(counter_deinit)
	struct counter counter = { top, flame->nodes.items, .omits_processes = omits_processes };
	AUTO_FREE struct branch *branches = xcalloc(flame->nodes.count + 1, sizeof(*branches));

	vec_for_each(node, &flame->nodes)
		branches[node - flame->nodes.items] =
			(struct branch){ node->self, node->total, node->first_child,
					 .next_sibling = node->next_sibling };
	*top = (struct top){ .total = flame_total(flame),
			     .measure = flame->measure,
			     .unsampled = profile_unsampled(flame->frames.profile),
			     .frames = flame->frames };
	flame->frames = (struct frame_table){ 0 };
	count_branches(&counter, branches);
}

int top_build_flavored(const struct profile *profile, const struct view_query *query,
		       const struct flame_options *options, struct top *top, struct error *err)
{
	struct flame_options upright = { options->flavor,
					 .by_package_name = options->by_package_name,
					 .omits_processes = !options->by_package_name };

	if (upright.flavor == FLAVOR_STANDARD && !upright.by_package_name)
		return top_build(profile, query, top, err);
	SCOPED(flame_deinit) struct flame flame = { 0 };
	int rc = flame_build(profile, query, &upright, &flame, err);

	if (!rc)
		top_from_flame(&flame, false, top);
	return rc;
}

void top_deinit(struct top *top)
{
	vec_free(&top->rows);
	frame_table_deinit(&top->frames);
}

void top_functions(const struct profile *profile, size_t value, struct top *top)
{
	struct error unused;

	top_build(profile, &(struct view_query){ .measure.index = value }, top, &unused);
	vec_keep(row, &top->rows, row->name);
}

int64_t *top_self_by_location(const struct profile *profile, size_t value)
{
	int64_t *weights = xcalloc(profile->locations.count + 1, sizeof(*weights));

	vec_for_each(sample, &profile->samples) {
		int64_t *weight = &weights[profile_leaf(profile, sample->stack)];

		*weight = value_sum(*weight, profile_values(profile, sample)[value]);
	}
	return weights;
}
