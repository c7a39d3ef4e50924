/* What a file from --html holds for the panels, so that the page need not work them out. */
#pragma once

#include "web/dataset.h"

/* An array of answers for the whole profile. Its size, and the time that it takes, are bounded. */
void stored_answers_write_json(const struct datasets *datasets, const char *key, struct json *json);

/* For the values of the main profile's labels: the ids of the label sets that each filter takes. */
void stored_labels_write_json(const struct datasets *datasets, const struct profile *profile,
			      const char *key, struct json *json);
