#include "web/panel/answers.h"

#include "analysis/table/callers.h"
#include "analysis/wait/waits.h"
#include "annotate/annotation.h"
#include "base/text.h"
#include "web/panel/heaviest.h"

#define MAX_GROUPS 200

#define NO_FUNCTION "{}\n"

int answer_waits(const struct view_request *request, FILE *to, struct error *err)
{
	SCOPED(waits_deinit) struct wait_table table = { 0 };
	int rc = waits_build(request->dataset->profile, &request->query, &table, err);

	if (!rc)
		waits_write_json(&table, request->limit, to);
	return rc;
}

/* The function that an answer is about. Either text may be NULL. */
struct subject {
	const char *name, *file;
	function_list candidates;
	char *raw_name, *raw_file;
};

static void subject_deinit(struct subject *subject)
{
	function_list_deinit(&subject->candidates);
	free(subject->raw_name);
	free(subject->raw_file);
}

/* JSON gave the page \xNN for bytes that are not UTF-8. `raw` may come to own the result. */
static const char *as_in_profile(const struct profile *profile, const char *text, char **raw)
{
	return !text || pool_find_text(&profile->strings, text) ? text
								: (*raw = text_from_utf8(text));
}

static int find_subject(const struct view_request *request, bool wants_source,
			struct subject *subject, struct error *err)
{
	const struct profile *profile = request->dataset->profile;
	function_list *found = &subject->candidates;
	int rc = 0;

	if (!request->function && wants_source && !is_time_of_waiting(request->query.measure.type))
		rc = list_own_heaviest(profile, &request->query, 1, found, err);
	if (!request->function && !found->count)
		rc = rc ?: list_heaviest(profile, &request->query, 1, found, err);
	const char *file = found->count ? found->items->file
					: as_in_profile(profile, request->file, &subject->raw_file);

	subject->name = found->count
				? found->items->name
				: as_in_profile(profile, request->function, &subject->raw_name);
	subject->file = file && *file ? file : NULL;
	return rc;
}

int answer_callers(const struct view_request *request, FILE *to, struct error *err)
{
	SCOPED(subject_deinit) struct subject subject = { 0 };
	SCOPED(function_match_deinit) struct function_match match = { 0 };
	SCOPED(callers_deinit) struct callers calls = { 0 };
	int rc = find_subject(request, false, &subject, err);

	if (rc < 0 || !subject.name) {
		fputs(NO_FUNCTION, to);
		return rc;
	}
	function_match_exact(request->dataset->profile, subject.name, subject.file, &match);
	rc = callers_build(request->dataset->profile, &request->query, &match, &calls, err);
	calls.callers.writes_all_files = calls.callees.writes_all_files = true;
	if (!rc)
		callers_write_json(&calls, request->limit, to);
	return rc;
}

/* A function's amounts are worth showing even without its instructions. */
static void write_lack(const struct annotation *annotation, const char *reason, FILE *to)
{
	SCOPED(json_deinit) struct json json;

	json_init(&json, to, false);
	json_begin_object(&json, NULL);
	json_text(&json, "function", annotation->function);
	measure_write_json(&annotation->query.measure, annotation->weight.total, &json);
	json_integer(&json, "self", annotation->weight.self);
	json_integer(&json, "profile_total", annotation->profile_total);
	json_begin_array(&json, "notes");
	json_text(&json, NULL, reason);
	json_end_array(&json);
	json_end_object(&json);
}

static int annotate(const struct view_request *request, bool wants_instructions, FILE *to,
		    struct error *err)
{
	const struct code_access *code = request->code;
	SCOPED(subject_deinit) struct subject subject = { 0 };
	SCOPED(annotation_deinit) struct annotation annotation = { 0 };
	struct error lack;
	int rc = find_subject(request, !wants_instructions, &subject, err);

	if (rc < 0 || !subject.name) {
		fputs(NO_FUNCTION, to);
		return rc;
	}
	rc = annotation_build(request->dataset->profile, &request->query, subject.name,
			      subject.file, &annotation, err);
	if (rc < 0)
		return rc;
	if (wants_instructions && code->is_shown &&
	    annotation_add_instructions(&annotation, &code->binaries, &lack) < 0) {
		write_lack(&annotation, lack.text, to);
		return 0;
	}
	if (code->is_shown)
		annotation_add_source(&annotation, &code->sources);
	annotation_write_json(&annotation, to);
	return 0;
}

int answer_source(const struct view_request *request, FILE *to, struct error *err)
{
	return annotate(request, false, to, err);
}

int answer_instructions(const struct view_request *request, FILE *to, struct error *err)
{
	return annotate(request, true, to, err);
}

void list_label_groups(const struct profile *profile, text_list *groups)
{
	SCOPED(pool_deinit) struct pool keys = { 0 };

	profile_list_label_keys(profile, &keys);
	for (uint32_t id = 1; id <= pool_count(&keys) && groups->count < MAX_GROUPS; id++) {
		const char *key = pool_text(&keys, id);

		/* No filter could name a key with that sign. */
		if (!strchr(key, '='))
			vec_push(groups,
				 xasprintf("%s%s",
					   grouping_of(key).label == key ? "" : "label:", key));
	}
}

void panel_facts_write_json(const struct datasets *datasets, const char *key, struct json *json)
{
	const struct profile *profile = datasets->main.profile;
	SCOPED(text_list_deinit) text_list keys = { 0 };

	list_label_groups(profile, &keys);
	json_begin_object(json, key);
	json_begin_array(json, "label_groups");
	vec_for_each(label, &keys)
		json_text(json, NULL, *label);
	json_end_array(json);
	json_begin_array(json, "wait_types");
	vec_for_each(type, &profile->sample_types)
		if (is_time_of_waiting(profile_text(profile, type->type)))
			json_text(json, NULL, profile_text(profile, type->type));
	json_end_array(json);
	json_text(json, "waits_type", waits_default_type(profile) ?: "");
	json_bool(json, "shows_code", datasets->code.is_shown);
	json_end_object(json);
}
