#include "profile/task.h"

#include "base/parse.h"

static int64_t id_of(const struct profile *profile, const struct label *label)
{
	uint64_t id;

	if (!label->text)
		return label->number;
	return parse_number(profile_text(profile, label->text), 0, INT64_MAX, &id) ? (int64_t)id
										   : NO_ID;
}

static void take_label(const struct profile *profile, const struct label *label, struct task *task)
{
	const char *key = profile_text(profile, label->key);

	if (!strcmp(key, "pid"))
		task->pid = id_of(profile, label);
	else if (!strcmp(key, "tid") || !strcmp(key, "thread_id"))
		task->tid = id_of(profile, label);
	else if (!strcmp(key, "cpu"))
		task->cpu = id_of(profile, label);
	else if (!strcmp(key, "comm"))
		task->comm = label->text;
	else if (!strcmp(key, "thread") || !strcmp(key, "thread_name"))
		task->thread = label->text;
	else if (!strcmp(key, "device"))
		task->device = label->text;
	else if (!strcmp(key, HOST_LABEL))
		task->host = label->text;
	else if (!strcmp(key, RANK_LABEL))
		task->rank = label->text;
}

struct task *profile_tasks(const struct profile *profile)
{
	struct task *tasks = xcalloc(pool_count(&profile->label_sets) + 1, sizeof(*tasks));

	for (uint32_t id = 0; id <= pool_count(&profile->label_sets); id++) {
		size_t count;
		const struct label *labels = profile_labels(profile, id, &count);

		tasks[id] = UNKNOWN_TASK;
		for (size_t i = 0; labels && i < count; i++)
			take_label(profile, &labels[i], &tasks[id]);
	}
	return tasks;
}

uint32_t profile_intern_task(struct profile *profile, const struct task *task)
{
	const struct {
		const char *key;
		int64_t number;
		uint32_t text;
	} fields[] = {
		{ "pid", task->pid, 0 },	   { "tid", task->tid, 0 },
		{ "comm", NO_ID, task->comm },	   { "thread", NO_ID, task->thread },
		{ "device", NO_ID, task->device }, { "cpu", task->cpu, 0 },
		{ RANK_LABEL, NO_ID, task->rank }, { HOST_LABEL, NO_ID, task->host },
	};
	struct label labels[ARRAY_SIZE(fields)];
	size_t count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		if (fields[i].number == NO_ID && !fields[i].text)
			continue;
		labels[count] = (struct label){ .key = profile_string(profile, fields[i].key),
						.text = fields[i].text };
		if (!fields[i].text) {
			labels[count].number = fields[i].number;
			labels[count].unit = profile_string(profile, "id");
		}
		count++;
	}
	return profile_intern_labels(profile, labels, count);
}
