#include "record/late_labels.h"

#include "profile/task.h"

#define SEVERAL UINT32_MAX /* programs, under one pid and name */

/* Interned by its bytes. An exec changes the program, and the thread is then another. */
struct thread_key {
	uint32_t pid, tid, program, kernel_name;
};

void late_labels_deinit(struct late_labels *late)
{
	pool_deinit(&late->threads);
	vec_free(&late->names);
}

void late_labels_note_thread(struct late_labels *late, const struct pending_sample *sample)
{
	struct thread_key key = { sample->pid, sample->tid, sample->program, sample->kernel_name };
	uint32_t *name = vec_slot(&late->names, pool_intern(&late->threads, &key, sizeof(key)));

	*name = *name ?: sample->thread_name;
}

static uint32_t program_in(const struct profile *profile, uint32_t set)
{
	const struct label *label = profile_find_label(profile, set, PROGRAM_LABEL);

	return label ? label->text : 0;
}

static uint32_t with_text(struct profile *profile, uint32_t set, const char *key, uint32_t text)
{
	return profile_with_label(profile, set,
				  (struct label){ profile_string(profile, key), .text = text });
}

static uint64_t process_key(const struct task *task)
{
	return (uint64_t)task->pid << 32 | task->comm;
}

void late_labels_apply(struct late_labels *late, struct profile *profile)
{
	uint32_t count = pool_count(&profile->label_sets) + 1;
	AUTO_FREE struct task *tasks = profile_tasks(profile);
	AUTO_FREE uint32_t *completed = xcalloc(count, sizeof(*completed));
	SCOPED(intmap_deinit) struct intmap programs = { 0 };
	bool has_changed = false;

	for (uint32_t set = 0; set < count; set++) {
		uint32_t program = program_in(profile, set),
			 other = intmap_get(&programs, process_key(&tasks[set]));

		if (program)
			intmap_put(&programs, process_key(&tasks[set]),
				   other && other != program ? SEVERAL : program);
	}
	for (uint32_t set = 0; programs.count && set < count; set++) {
		const struct task *task = &tasks[set];
		uint32_t program =
			program_in(profile, set) ?: intmap_get(&programs, process_key(task));
		struct thread_key key = { task->pid, task->tid, program, task->thread };
		uint32_t name =
			*vec_slot(&late->names, pool_intern(&late->threads, &key, sizeof(key)));

		completed[set] = set;
		if (program && program != SEVERAL && !program_in(profile, set))
			completed[set] = with_text(profile, set, PROGRAM_LABEL, program);
		if (name && name != task->thread)
			completed[set] = with_text(profile, completed[set], "thread", name);
		has_changed |= completed[set] != set;
	}
	if (!has_changed)
		return;
	vec_for_each(sample, &profile->samples)
		sample->labels = completed[sample->labels];
	profile_merge_equal_samples(profile);
}
