/* The panels beside the flame graph, from the code behind `ctprof report`. */
#pragma once

#include "web/request.h"

/*
 * These write JSON, whose shapes are in assets/panel_types.d.ts. A request that names no function
 * gets the heaviest, or an empty object if there is none.
 */
int answer_waits(const struct view_request *request, FILE *to, struct error *err);
int answer_callers(const struct view_request *request, FILE *to, struct error *err);
int answer_source(const struct view_request *request, FILE *to, struct error *err);
int answer_instructions(const struct view_request *request, FILE *to, struct error *err);

/* Adds the keys of its labels, as grouping_of() takes them. */
void list_label_groups(const struct profile *profile, text_list *groups);

/* Which panels and groups the page can offer. */
void panel_facts_write_json(const struct datasets *datasets, const char *key, struct json *json);
