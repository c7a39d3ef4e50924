#include "record/draft.h"

#include "analysis/devices.h"
#include "record/recording.h"

#define MAX_LABELS 11

struct label_keys label_keys_in(struct profile *profile)
{
	return (struct label_keys){
		.pid = profile_string(profile, "pid"),
		.tid = profile_string(profile, "tid"),
		.cpu = profile_string(profile, "cpu"),
		.comm = profile_string(profile, "comm"),
		.thread = profile_string(profile, "thread"),
		.device = profile_string(profile, DEVICE_LABEL),
		.evidence = profile_string(profile, "device_evidence"),
		.rank = profile_string(profile, "rank"),
		.cgroup = profile_string(profile, "cgroup"),
		.container = profile_string(profile, "container"),
		.pod = profile_string(profile, "pod"),
		.id = profile_string(profile, "id"),
	};
}

struct draft draft_of(struct profile *profile, const struct event *event)
{
	const struct sample_event *sample = &event->sample;

	return (struct draft){
		.time_ns = event->time_ns,
		.pid = event->pid,
		.tid = event->tid,
		.cpu = sample->cpu,
		/* Outside our pid namespace a thread has no id, and 0 would make it the idle task.
		 */
		.has_ids = event->pid || !sample->is_bystander,
		.image = sample->image,
		.process_name = profile_string(profile, sample->process_name),
		.thread_name = profile_string(profile, sample->thread_name),
		.counter = sample->counter,
		.weight = sample->weight,
	};
}

void draft_set_cgroup(struct draft *draft, struct profile *profile, struct cgroup_names names)
{
	draft->cgroup = profile_string(profile, names.path);
	draft->container = profile_string(profile, names.container);
	draft->pod = profile_string(profile, names.pod);
}

static struct label text_label(uint32_t key, uint32_t text)
{
	return (struct label){ .key = key, .text = text };
}

static struct label id_label(const struct label_keys *keys, uint32_t key, uint32_t id)
{
	return (struct label){ .key = key, .number = id, .unit = keys->id };
}

static uint32_t intern_labels(const struct draft *draft, const struct label_keys *keys,
			      struct sample_devices *devices)
{
	struct profile *profile = devices->profile;
	struct label labels[MAX_LABELS];
	size_t count = 0;
	char digits[16];

	if (draft->has_ids) {
		labels[count++] = id_label(keys, keys->pid, draft->pid);
		labels[count++] = id_label(keys, keys->tid, draft->tid);
	}
	labels[count++] = text_label(keys->comm, draft->process_name);
	labels[count++] = text_label(keys->thread, draft->thread_name);
	labels[count++] =
		text_label(keys->device, sample_devices_name(devices, draft->whose.owner));
	if (draft->whose.evidence)
		labels[count++] =
			text_label(keys->evidence,
				   profile_string(profile, evidence_name(draft->whose.evidence)));
	if (draft->rank >= 0) {
		snprintf(digits, sizeof(digits), "%d", draft->rank);
		labels[count++] = text_label(keys->rank, profile_string(profile, digits));
	}
	if (draft->cgroup)
		labels[count++] = text_label(keys->cgroup, draft->cgroup);
	if (draft->container)
		labels[count++] = text_label(keys->container, draft->container);
	if (draft->pod)
		labels[count++] = text_label(keys->pod, draft->pod);
	if (draft->epoch_ns && draft->cpu != UNKNOWN_CPU)
		labels[count++] = id_label(keys, keys->cpu, draft->cpu);
	return profile_intern_labels(profile, labels, count);
}

void draft_commit(const struct draft *draft, const struct label_keys *keys,
		  struct sample_devices *devices)
{
	struct sample sample = { draft->stack, intern_labels(draft, keys, devices),
				 draft->epoch_ns };
	int64_t *values = profile_add_sample(devices->profile, sample);
	int64_t *weight = &values[weight_index(draft->counter)];

	values[samples_index(draft->counter)]++;
	*weight = value_sum(*weight, (int64_t)draft->weight);
}
