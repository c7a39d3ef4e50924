#include "web/request.h"

#include <errno.h>
#include <inttypes.h>

#include "analysis/align.h"
#include "base/clock.h"
#include "base/parse.h"

#define MAX_COLUMNS 10000
#define MAX_ROWS 500
#define DEFAULT_PIXELS 2500

/* Takes parameters by name, so that those left over can be refused. The first failure sticks. */
struct reader {
	const struct http_request *http;
	bool *is_taken;
	struct error *err;
	int rc;
};

static const char *take_text(struct reader *reader, const char *name)
{
	const char *value = NULL;

	vec_for_each(parameter, &reader->http->parameters) {
		if (strcmp(parameter->name, name) != 0)
			continue;
		reader->is_taken[parameter - reader->http->parameters.items] = true;
		value = parameter->value;
	}
	return reader->rc ? NULL : value;
}

static uint64_t take_number(struct reader *reader, const char *name, uint64_t max, uint64_t number)
{
	const char *text = take_text(reader, name);

	if (text && !parse_number(text, 0, max, &number))
		reader->rc = error_set(reader->err, -EINVAL,
				       "%s takes a whole number up to %" PRIu64 ", not \"%s\"",
				       name, max, text);
	return number;
}

static double take_factor(struct reader *reader, const char *name)
{
	const char *text = take_text(reader, name);
	char *end = NULL;
	double factor = text ? strtod(text, &end) : 0;

	if (text && (*end || !(factor > 0 && factor < 1e18)))
		reader->rc = error_set(reader->err, -EINVAL,
				       "%s takes a number above 0, not \"%s\"", name, text);
	return factor;
}

static bool take_flag(struct reader *reader, const char *name)
{
	return take_number(reader, name, 1, 0);
}

/* The index of the value among `words`, which are parted by "|". The first is the default. */
static unsigned take_word(struct reader *reader, const char *name, const char *words)
{
	const char *text = take_text(reader, name);
	AUTO_FREE char *list = xstrdup(words);
	unsigned index = 0;

	if (!text)
		return 0;
	for (char *rest = list, *word; (word = strsep(&rest, "|")); index++)
		if (!strcmp(text, word))
			return index;
	reader->rc = error_set(reader->err, -EINVAL, "%s takes %s, not \"%s\"", name, words, text);
	return 0;
}

static void take_time(struct reader *reader, const char *name, struct time_range *range)
{
	const char *text = take_text(reader, name);

	if (text)
		reader->rc = time_range_set(range, name, text, reader->err);
}

static void choose_measure(struct reader *reader, const struct dataset *dataset, const char *type,
			   struct measure *measure)
{
	reader->rc = reader->rc
			     ?: measure_choose(dataset->profile, type, MEASURE_WEIGHT, measure,
					       reader->err);
}

static void take_flame(struct reader *reader, struct view_request *request)
{
	const char *flavor = take_text(reader, "flavor");

	if (flavor && !flavor_find(flavor, &request->flame.flavor))
		reader->rc = error_set(reader->err, -EINVAL,
				       "flavor takes " FLAVOR_NAMES ", not \"%s\"", flavor);
	request->flame.is_inverted = take_flag(reader, "inverted");
	request->flame.by_package_name = take_flag(reader, "package_name");
	request->excerpt.zoom = take_number(reader, "zoom", UINT32_MAX, 0);
	request->excerpt.pixels = take_number(reader, "pixels", UINT32_MAX, 0) ?: DEFAULT_PIXELS;
}

static void take_search(struct reader *reader, struct name_book *names, struct search *search)
{
	search->book = names;
	search->known = take_number(reader, "known", UINT32_MAX, 0);
	search->marks = take_text(reader, "marks");
	if (search->marks && !search_is_valid(search))
		reader->rc = error_set(reader->err, -EINVAL,
				       "marks takes a hex digit for each four known names");
}

static void take_grid(struct reader *reader, struct heatmap_grid *grid)
{
	grid->start_ns = take_number(reader, "from_ns", INT64_MAX, 0);
	grid->column_ns = take_number(reader, "column_ns", INT64_MAX, NS_PER_S);
	grid->columns = take_number(reader, "columns", MAX_COLUMNS, 1);
	grid->rows = take_number(reader, "rows", MAX_ROWS, HEATMAP_DEFAULT_ROWS);
}

/* filter_set() would also try what is between a name's commas. */
static void take_exact_names(struct reader *reader, struct filter *filter)
{
	const char *keys[] = { "comm", "thread", "device", "host", "dso" };
	text_list *lists[] = { &filter->comms, &filter->threads, &filter->devices, &filter->hosts,
			       &filter->dsos };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		const char *name = take_text(reader, keys[i]);

		if (name)
			vec_push(lists[i], xstrdup(name));
	}
	vec_for_each(parameter, &reader->http->parameters) {
		if (strcmp(parameter->name, "label") != 0 || !strchr(parameter->value, '='))
			continue;
		reader->is_taken[parameter - reader->http->parameters.items] = true;
		vec_push(&filter->labels, xstrdup(parameter->value));
	}
}

static void take_rank(struct reader *reader, struct filter *filter)
{
	const char *rank = take_text(reader, RANK_LABEL);

	if (rank)
		vec_push(&filter->labels, xasprintf(RANK_LABEL "=%s", rank));
}

static void take_rest_as_filters(struct reader *reader, struct filter *filter)
{
	const struct http_parameter *all = reader->http->parameters.items;

	for (size_t i = 0; i < reader->http->parameters.count && !reader->rc; i++)
		if (!reader->is_taken[i])
			reader->rc = filter_set(filter, all[i].name, all[i].value, reader->err);
}

/* After the filters. `label` is KEY=VALUE, or NULL. */
static void choose_base_filter(struct reader *reader, const char *label, bool is_exact,
			       struct view_request *request)
{
	text_list *labels = &request->relabelled.labels;

	request->base_query.filter = request->query.filter;
	if (!label || reader->rc)
		return;
	AUTO_FREE char *pair = xstrdup(label);

	reader->rc = filter_with_labels(&request->query.filter, &pair, 1, &request->relabelled,
					reader->err);
	/* That also took what is between the value's commas. */
	vec_for_each(other, labels) {
		if (!is_exact || strncmp(*other, pair, strcspn(pair, "=") + 1) != 0)
			continue;
		free(*other);
		*other = xstrdup(pair);
	}
	request->base_query.filter = request->relabelled;
}

static void hide_frames(struct reader *reader, const struct frame_filter *filter,
			const struct dataset **dataset, struct shown_dataset *shown)
{
	const struct profile *profile = (*dataset)->profile;

	if (reader->rc || !frame_filter_hides(filter))
		return;
	reader->rc = frame_filter_hide(filter, &profile, &shown->overlay, reader->err);
	shown->dataset = **dataset;
	shown->dataset.profile = &shown->overlay.profile;
	*dataset = &shown->dataset;
}

int view_request_parse(const struct datasets *datasets, struct name_book *names,
		       const struct http_request *http, struct view_request *request,
		       struct error *err)
{
	AUTO_FREE bool *is_taken = xcalloc(http->parameters.count, sizeof(*is_taken));
	struct reader reader = { http, is_taken, .err = err };
	const char *base_type = take_text(&reader, "base_type");
	const char *base_label = take_text(&reader, "base_label");
	bool is_exact = take_flag(&reader, "exact");
	struct time_range base_range = { 0 };

	request->code = &datasets->code;
	request->base = datasets_base(datasets);
	request->dataset = take_word(&reader, "of", "main|base") ? request->base : &datasets->main;
	choose_measure(&reader, request->dataset, take_text(&reader, "type"),
		       &request->query.measure);
	request->comparison = take_word(&reader, "compare", "none|differential|elided");
	if (request->comparison)
		choose_measure(&reader, request->base, base_type ?: request->query.measure.type,
			       &request->base_query.measure);
	request->compare_by = take_word(&reader, "by", COMPARE_BY_NAMES);
	take_time(&reader, "base_start", &base_range);
	take_time(&reader, "base_end", &base_range);
	take_flame(&reader, request);
	take_search(&reader, names, &request->excerpt.search);
	take_grid(&reader, &request->grid);
	request->group = take_text(&reader, "group");
	request->function = take_text(&reader, "function");
	request->file = take_text(&reader, "file");
	request->subtitle = take_text(&reader, "subtitle");
	request->limit = take_number(&reader, "limit", SIZE_MAX, SIZE_MAX);
	request->selection.keeps_times = take_flag(&reader, "timeline");
	request->selection.pair = take_flag(&reader, "common") ? datasets : NULL;
	request->selection.scale = take_factor(&reader, "scale");
	if (is_exact)
		take_exact_names(&reader, &request->query.filter);
	take_rank(&reader, &request->query.filter);
	take_text(&reader, "seconds"); /* from `pprof -seconds` */
	take_rest_as_filters(&reader, &request->query.filter);
	choose_base_filter(&reader, base_label, is_exact, request);
	request->base_query.filter.range = base_range;
	bool is_own_base = request->base == request->dataset;

	hide_frames(&reader, &request->query.filter.frames, &request->dataset, &request->shown[0]);
	if (is_own_base)
		request->base = request->dataset;
	else if (request->comparison)
		hide_frames(&reader, &request->query.filter.frames, &request->base,
			    &request->shown[1]);
	request->flame.omits_processes =
		request->comparison && !reader.rc &&
		(datasets->omits_processes ||
		 (base_label &&
		  align_omits_processes(request->dataset->profile, &request->query,
					request->base->profile, &request->base_query)));
	return reader.rc;
}

void view_request_deinit(struct view_request *request)
{
	filter_deinit(&request->query.filter);
	filter_deinit(&request->relabelled);
	overlay_deinit(&request->shown[0].overlay);
	overlay_deinit(&request->shown[1].overlay);
}
