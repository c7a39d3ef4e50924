#include "web/panel/stored.h"

#include <sys/param.h>

#include "analysis/table/top.h"
#include "web/answers.h"
#include "web/panel/answers.h"
#include "web/panel/heaviest.h"

#define MAX_ROWS 200
#define MAX_FUNCTIONS 100 /* of the default sample type. The others get a quarter */
#define MAX_SIZE ((size_t)4 << 20)
#define MAX_LABELS 2000

/* Each answer is a pass over the samples and the stacks. This many of those take a few seconds. */
#define MAX_STEPS 100000000
#define MIN_ANSWERS 16

struct shelf {
	const struct datasets *datasets;
	struct json *json;
	size_t size, answers_left;
};

struct stored_panel {
	const char *name;
	int (*answer)(const struct view_request *request, FILE *to, struct error *err);
};

static const struct stored_panel groups = { "groups", answer_top },
				 waits = { "waits", answer_waits },
				 callers = { "callers", answer_callers },
				 source = { "source", answer_source };

static size_t count_passes(const struct profile *profile)
{
	size_t steps = profile->samples.count + 10 * profile->stacks.count + 1;

	return MAX(MAX_STEPS / steps, MIN_ANSWERS);
}

static struct view_request request_for(const struct shelf *shelf, size_t type)
{
	const struct dataset *dataset = &shelf->datasets->main;

	return (struct view_request){ .dataset = dataset,
				      .code = &shelf->datasets->code,
				      .query.measure = measure_at(dataset->profile, type),
				      .limit = MAX_ROWS };
}

/* What fails or does not fit is left out. The page then tells how to get it. */
static void store(struct shelf *shelf, const struct stored_panel *panel,
		  const struct view_request *request)
{
	AUTO_FREE char *text = NULL;
	size_t size = 0;
	struct error unused;

	if (!shelf->answers_left)
		return;
	FILE *to = xopen_memstream(&text, &size);
	int rc = panel->answer(request, to, &unused);

	fclose(to);
	shelf->answers_left--;
	if (rc < 0 || shelf->size + size > MAX_SIZE)
		return;
	shelf->size += size;
	json_begin_object(shelf->json, NULL);
	json_text(shelf->json, "panel", panel->name);
	json_text(shelf->json, "type", request->query.measure.type);
	json_text(shelf->json, "group", request->group);
	json_text(shelf->json, "function", request->function);
	json_text(shelf->json, "file", request->file);
	json_verbatim(shelf->json, "answer", text);
	json_end_object(shelf->json);
}

static void store_tables(struct shelf *shelf, size_t type)
{
	static const char *const frame_keys[] = { "line", "file", "object" };
	struct view_request request = request_for(shelf, type);
	SCOPED(text_list_deinit) text_list keys = { 0 };

	if (is_time_of_waiting(request.query.measure.type))
		store(shelf, &waits, &request);
	for (size_t i = 0; i < ARRAY_SIZE(frame_keys); i++)
		vec_push(&keys, xstrdup(frame_keys[i]));
	list_label_groups(request.dataset->profile, &keys);
	vec_for_each(key, &keys) {
		request.group = *key;
		store(shelf, &groups, &request);
	}
}

/* The first answers name no function, so that the page opens on the one that a server would. */
static void store_functions(struct shelf *shelf, size_t type, size_t count)
{
	struct view_request request = request_for(shelf, type);
	SCOPED(function_list_deinit) function_list list = { 0 };
	struct error unused;

	if (count && shelf->answers_left) {
		list_own_heaviest(request.dataset->profile, &request.query, count / 4, &list,
				  &unused);
		list_heaviest(request.dataset->profile, &request.query, count, &list, &unused);
	}
	for (size_t i = 0; i < MAX(list.count, !count); i++) {
		request.function = count ? list.items[i].name : NULL;
		request.file = count ? list.items[i].file : NULL;
		store(shelf, &callers, &request);
		store(shelf, &source, &request);
	}
}

/* The default type comes first, and counts last, since most have a twin in a unit. */
static void order_types(const struct profile *profile, vec_u32 *order)
{
	size_t usual = measure_default(profile, MEASURE_WEIGHT).index;

	for (int rank = 0; rank < 3; rank++)
		for (uint32_t i = 0; i < profile->sample_types.count; i++)
			if (rank ==
			    (i == usual ? 0 : 1 + measure_is_count(measure_at(profile, i).type)))
				vec_push(order, i);
}

void stored_answers_write_json(const struct datasets *datasets, const char *key, struct json *json)
{
	const struct profile *profile = datasets->main.profile;
	struct shelf shelf = { datasets, json, .answers_left = count_passes(profile) };
	AUTO_VEC vec_u32 order = { 0 };

	order_types(profile, &order);
	json_begin_array(json, key);
	vec_for_each(type, &order) {
		store_tables(&shelf, *type);
		store_functions(&shelf, *type, 0);
		if (type == order.items)
			store_functions(&shelf, *type,
					MIN(MAX_FUNCTIONS, shelf.answers_left / 4 + 1));
	}
	for (size_t i = 1; i < order.count; i++)
		store_functions(&shelf, order.items[i], MAX_FUNCTIONS / 4);
	json_end_array(json);
}

/* The page filters by these without help, as its menus do. */
static bool is_of_task(const char *key)
{
	static const char *const keys[] = { "pid",    "tid",	  "comm",    "thread",
					    "device", HOST_LABEL, RANK_LABEL };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (!strcmp(key, keys[i]))
			return true;
	return false;
}

/* As KEY=VALUE: the values that the stored groups have. */
static void list_labels(const struct profile *profile, size_t max, struct pool *pairs)
{
	SCOPED(text_list_deinit) text_list keys = { 0 };
	AUTO_VEC vec_u32 order = { 0 };
	size_t passes_left = count_passes(profile);
	struct error unused;

	list_label_groups(profile, &keys);
	order_types(profile, &order);
	for (size_t i = 0; i < order.count * keys.count && passes_left; i++) {
		struct view_query query = { .measure = measure_at(profile,
								  order.items[i / keys.count]) };
		struct grouping grouping = grouping_of(keys.items[i % keys.count]);
		SCOPED(top_deinit) struct top top = { 0 };

		if (is_of_task(grouping.label))
			continue;
		passes_left--;
		top_build_by(profile, &query, &grouping, &top, &unused);
		for (size_t row = 0; row < MIN(top.rows.count, MAX_ROWS) && pool_count(pairs) < max;
		     row++) {
			AUTO_FREE char *pair =
				xasprintf("%s=%s", grouping.label, top.rows.items[row].text);

			if (!top.rows.items[row].is_missing)
				pool_intern_text(pairs, pair);
		}
	}
}

static void write_matches(const struct profile *profile, const char *pair, struct json *json)
{
	SCOPED(filter_deinit) struct filter filter = { 0 };
	SCOPED(matcher_deinit) struct matcher matcher = { 0 };
	struct error unused;

	vec_push(&filter.labels, xstrdup(pair));
	if (matcher_init(&matcher, profile, &filter, &unused) < 0)
		return;
	json_begin_array(json, pair);
	for (uint32_t set = 1; set <= pool_count(&profile->label_sets); set++)
		if (matcher.label_sets[set])
			json_integer(json, NULL, set);
	json_end_array(json);
}

void stored_labels_write_json(const struct datasets *datasets, const struct profile *profile,
			      const char *key, struct json *json)
{
	const struct profile *main = datasets->main.profile,
			     *base = datasets_base(datasets)->profile;
	size_t sets = MAX(pool_count(&main->label_sets), pool_count(&base->label_sets));
	SCOPED(pool_deinit) struct pool pairs = { 0 };

	list_labels(main, MIN(MAX_LABELS, MAX_STEPS / 10 / (sets + 1)), &pairs);
	json_begin_object(json, key);
	for (uint32_t id = 1; id <= pool_count(&pairs); id++)
		write_matches(profile, pool_text(&pairs, id), json);
	json_end_object(json);
}
