#include "format/kineto.h"

#include <inttypes.h>
#include <strings.h>

#include "base/hash.h"
#include "base/parse.h"
#include "base/text.h"

#define DEVICE_PREFIX "gpu-"
#define STEP_NAME "ProfilerStep"

enum slice_role kineto_role(const char *category)
{
	/* The capitalized ones are of PyTorch 1. */
	static const struct {
		const char *category;
		enum slice_role role;
	} roles[] = {
		{ KINETO_KERNEL, SLICE_OPERATION }, { "Kernel", SLICE_OPERATION },
		{ KINETO_COPY, SLICE_OPERATION },   { "Memcpy", SLICE_OPERATION },
		{ KINETO_MEMSET, SLICE_OPERATION }, { "Memset", SLICE_OPERATION },
		{ "Runtime", SLICE_LAUNCH },	    { "gpu_user_annotation", SLICE_ON_DEVICE },
		{ "cuda_sync", SLICE_ON_DEVICE },   { IDLE_CATEGORY, SLICE_IDLE },
	};

	for (size_t i = 0; i < ARRAY_SIZE(roles); i++)
		if (*category == *roles[i].category && !strcmp(category, roles[i].category))
			return roles[i].role;
	return text_ends_with(category, "_runtime") || text_ends_with(category, "_driver")
		       ? SLICE_LAUNCH
		       : SLICE_ON_HOST;
}

const char *kineto_operation_category(const char *name)
{
	if (!strncasecmp(name, "memcpy", 6))
		return KINETO_COPY;
	return strncasecmp(name, "memset", 6) != 0 ? KINETO_KERNEL : KINETO_MEMSET;
}

bool kineto_is_script(const char *category)
{
	return !strcmp(category, "python_function");
}

void kineto_drop_step_number(char *name)
{
	uint64_t unused;

	if (text_starts_with(name, STEP_NAME "#") &&
	    parse_number(name + strlen(STEP_NAME "#"), 0, UINT64_MAX, &unused))
		name[strlen(STEP_NAME)] = '\0';
}

bool kineto_is_own_span(const struct slices *slices, const struct slice *slice)
{
	return !strcmp(slices_text(slices, slice->category), "Trace") &&
	       !strcmp(slices_text(slices, slices_process(slices, slice)->name), "Spans");
}

uint32_t kineto_device(struct slices *slices, int64_t ordinal)
{
	char name[32];

	snprintf(name, sizeof(name), DEVICE_PREFIX "%" PRId64, ordinal);
	return slices_string(slices, name);
}

int64_t kineto_device_ordinal(const char *device)
{
	uint64_t ordinal;

	return strchr(device, '-') && parse_number(strrchr(device, '-') + 1, 0, INT32_MAX, &ordinal)
		       ? (int64_t)ordinal
		       : 0;
}

uint32_t kineto_device_labels(struct slices *slices, uint32_t device)
{
	const char *name = slices_text(slices, device);
	AUTO_FREE char *labels = text_starts_with(name, DEVICE_PREFIX)
					 ? xasprintf("GPU %s", name + strlen(DEVICE_PREFIX))
					 : NULL;

	return slices_string(slices, labels ?: "GPU");
}

void kineto_read_arguments(struct slices *slices, struct slice *slice, struct json_ref arguments)
{
	enum slice_role role = kineto_role(slices_text(slices, slice->category));
	struct slice_link link = { .stream = -1, .has_events = true };
	int64_t number;

	if (role == SLICE_ON_HOST || role == SLICE_ON_DEVICE) {
		slice->role = role;
		return;
	}
	if (json_as_fixed(json_member(arguments, "correlation"), 0, &number) && number >= 0)
		link.correlation = number + 1;
	json_as_fixed(json_member(arguments, "stream"), 0, &link.stream);
	number = slices_process(slices, slice)->pid;
	bool has_device = json_as_fixed(json_member(arguments, "device"), 0, &number);

	/* Other tools use the category "kernel" for the operating system. */
	if (role != SLICE_IDLE && !link.correlation &&
	    (role == SLICE_LAUNCH || (!has_device && link.stream < 0)))
		return;
	if (role == SLICE_OPERATION) {
		link.device = kineto_device(slices, number);
		link.group = slices_string(slices,
					   json_as_text(json_member(arguments, KINETO_GROUP_KEY)));
	}
	slice->role = role;
	slice->link = slices_add_link(slices, link);
}

/* A GPU's pid is its ordinal, and in a container a process may have that pid too. */
struct separation {
	struct slices *slices;
	bool *is_of_host;	 /* by track, for those that were there before */
	struct intmap processes; /* new ones: by the old one and a device, or 0 for any */
	struct intmap streams;	 /* the new track of an old one */
	struct intmap moments;	 /* likewise, by a hash of the old one and an operation's start */
};

static void label_device(struct slices *slices, struct track *process, uint32_t device)
{
	process->device = device;
	process->labels = process->labels ?: kineto_device_labels(slices, device);
}

static uint32_t process_apart(struct separation *separation, uint32_t old, uint32_t device)
{
	struct slices *slices = separation->slices;
	uint32_t id = intmap_get(&separation->processes, (uint64_t)old << 32 | device);

	if (id)
		return id;
	id = slices_add_spare_track(slices, 0);
	struct track *process = slices_track(slices, id), *shared = slices_track(slices, old);

	process->name = shared->name;
	label_device(slices, process, device);
	if (separation->is_of_host[old])
		shared->labels = slices_string(slices, "CPU");
	intmap_put(&separation->processes, (uint64_t)old << 32 | device, id);
	intmap_put(&separation->processes, (uint64_t)old << 32, id);
	return id;
}

static uint64_t moment_of(const struct slice *slice)
{
	return hash_u64(slice->track) ^ (uint64_t)slice->start_ns;
}

static void move(struct separation *separation, struct slice *slice, uint32_t process)
{
	struct slices *slices = separation->slices;
	struct track old = *slices_track(slices, slice->track);
	uint32_t id = slices_intern_track(slices, slices_track(slices, process)->pid, old.tid);

	if (!separation->is_of_host[slice->track]) {
		slices_track(slices, id)->name = old.name;
		intmap_put(&separation->streams, slice->track, id);
	}
	intmap_put(&separation->moments, moment_of(slice), id);
	slice->track = id;
}

static void separate(struct separation *separation, struct slice *slice)
{
	struct slices *slices = separation->slices;
	uint32_t id = slices_track(slices, slice->track)->process;
	struct track *process = slices_track(slices, id);
	uint32_t device = slices_link(slices, slice)->device;

	if (separation->is_of_host[id] || (process->device && process->device != device))
		move(separation, slice, process_apart(separation, id, device));
	else if (!process->device)
		label_device(slices, process, device);
}

static void separate_devices(struct slices *slices)
{
	AUTO_FREE bool *is_of_host = xcalloc(slices->tracks.count + 1, sizeof(*is_of_host));
	struct separation separation = { slices, .is_of_host = is_of_host };

	vec_for_each(slice, &slices->list) {
		const struct track *process = slices_process(slices, slice);

		if (slice->role == SLICE_ON_HOST || slice->role == SLICE_LAUNCH)
			is_of_host[slice->track] = is_of_host[process - slices->tracks.items + 1] =
				!process->device;
		/* In a trace of ours, processes say which device they are. */
		if (slice->role == SLICE_OPERATION && process->device)
			slices_link(slices, slice)->device = process->device;
	}
	vec_for_each(slice, &slices->list)
		if (slice->role == SLICE_OPERATION)
			separate(&separation, slice);
	vec_for_each(slice, &slices->list) {
		uint32_t old = slices_track(slices, slice->track)->process;
		uint32_t process = intmap_get(&separation.processes, (uint64_t)old << 32);

		if (slice->role == SLICE_ON_DEVICE && process && is_of_host[old])
			move(&separation, slice, process);
	}
	vec_for_each(event, &slices->others)
		event->track = intmap_get(&separation.moments, moment_of(event))
				       ?: intmap_get(&separation.streams, event->track)
					  ?: event->track;
	intmap_deinit(&separation.processes);
	intmap_deinit(&separation.streams);
	intmap_deinit(&separation.moments);
}

void kineto_finish(struct slices *slices, struct json_ref top)
{
	const char *rank = json_as_text(json_member(json_member(top, "distributedInfo"), "rank"));
	const char *host = json_as_text(json_member(top, "host_name"));
	SCOPED(intmap_deinit) struct intmap models = { 0 };

	separate_devices(slices);
	json_for_each(device, json_member(top, "deviceProperties")) {
		uint32_t model = slices_string(slices, json_as_text(json_member(device, "name")));
		int64_t ordinal;

		if (model && json_as_fixed(json_member(device, "id"), 0, &ordinal))
			intmap_put(&models, kineto_device(slices, ordinal), model);
	}
	vec_for_each(track, &slices->tracks) {
		if (track->process)
			continue;
		track->rank = track->rank ?: slices_string(slices, *rank == '-' ? "" : rank);
		track->host = track->host ?: slices_string(slices, host);
		track->model = track->model ?: intmap_get(&models, track->device);
		slices_note_origin(slices, track);
	}
}
