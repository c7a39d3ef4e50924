/* The frames of one profile that lie in code made at run time. */
#include "profile/libtype.h"
#include "runtime/jit/watch.h"

#define UNNAMED "[anonymous code]"

/*
 * An address, for as long as the JIT's files give it one name. A JIT may write them late, so the
 * name is settled only when the process or the recording ends.
 */
struct jit_site {
	uint64_t runtime_addr, first_ns, last_ns;
	const char *name_at_first; /* as far as was known */
	uint32_t location;
};

struct jit_process {
	struct watched_jit *watched; /* held */
	VEC(struct jit_site) sites;
	struct intmap by_address; /* the newest site, from 1 */
};

struct jit_frames {
	struct jit_watch *watch;
	struct profile *profile;
	VEC(struct jit_process *) processes; /* that are not settled */
	struct intmap by_serial;
	vec_u32 locations, unnamed_locations; /* that are settled */
	char *problem;
};

static void *open_frames(void *watch, struct profile *profile)
{
	struct jit_frames *frames = xmalloc(sizeof(*frames));

	*frames = (struct jit_frames){ .watch = watch, .profile = profile };
	return frames;
}

static void jit_process_free(struct jit_process *jit)
{
	jit->watched->holders--;
	vec_free(&jit->sites);
	intmap_deinit(&jit->by_address);
	free(jit);
}

static void close_frames(void *namer)
{
	struct jit_frames *frames = namer;

	vec_for_each(jit, &frames->processes)
		jit_process_free(*jit);
	vec_free(&frames->processes);
	intmap_deinit(&frames->by_serial);
	vec_free(&frames->locations);
	vec_free(&frames->unnamed_locations);
	free(frames->problem);
	free(frames);
}

static struct jit_process *process_for(struct jit_frames *frames, struct watched_jit *watched)
{
	struct jit_process *jit = intmap_get_pointer(&frames->by_serial, watched->serial);

	if (jit)
		return jit;
	jit = xmalloc(sizeof(*jit));
	*jit = (struct jit_process){ .watched = watched };
	watched->holders++;
	vec_push(&frames->processes, jit);
	intmap_put_pointer(&frames->by_serial, watched->serial, jit);
	return jit;
}

static uint32_t location_of(void *namer, struct process *process, const struct event *sample,
			    uint64_t runtime_addr)
{
	struct jit_frames *frames = namer;
	struct jit_process *jit =
		process_for(frames, jit_watch_get(frames->watch, process, sample->tid));
	uint64_t time_ns = sample->time_ns;
	const char *name = jit_files_name(&jit->watched->files, runtime_addr, time_ns);
	size_t id = intmap_get(&jit->by_address, runtime_addr);

	if (!id || jit->sites.items[id - 1].name_at_first != name) {
		uint32_t location = profile_add_location(frames->profile,
							 (struct location){ .kind = FRAME_JIT });

		vec_push(&jit->sites,
			 (struct jit_site){ runtime_addr, time_ns, 0, name, location });
		id = jit->sites.count;
		intmap_put(&jit->by_address, runtime_addr, id);
	}
	jit->sites.items[id - 1].last_ns = time_ns;
	return jit->sites.items[id - 1].location;
}

static void settle(struct jit_frames *frames, struct jit_process *jit)
{
	vec_for_each(site, &jit->sites) {
		const char *name =
			jit_files_name(&jit->watched->files, site->runtime_addr, site->first_ns);

		/* If the code changed meanwhile, either name would be wrong for some samples. */
		if (name != jit_files_name(&jit->watched->files, site->runtime_addr, site->last_ns))
			name = NULL;
		profile_set_name(frames->profile, site->location, name ?: UNNAMED, name ?: UNNAMED);
		vec_push(&frames->locations, site->location);
		if (!name)
			vec_push(&frames->unnamed_locations, site->location);
	}
	if (!frames->problem && jit->watched->files.problem)
		frames->problem = xstrdup(jit->watched->files.problem);
	intmap_remove(&frames->by_serial, jit->watched->serial);
	jit_process_free(jit);
}

/* Settles the frames of the processes that have ended. */
static void end_batch(void *namer)
{
	struct jit_frames *frames = namer;

	for (size_t i = frames->processes.count; i-- > 0;) {
		struct jit_process *jit = frames->processes.items[i];

		if (!jit->watched->has_ended)
			continue;
		frames->processes.items[i] = frames->processes.items[--frames->processes.count];
		settle(frames, jit);
	}
}

static void finish(void *namer, object_notes *notes)
{
	struct jit_frames *frames = namer;
	struct profile *profile = frames->profile;

	vec_for_each(jit, &frames->processes) {
		jit_watch_refresh(frames->watch, (*jit)->watched);
		settle(frames, *jit);
	}
	frames->processes.count = 0;
	if (!frames->locations.count)
		return;
	/* Their addresses stay 0, since they would give ASLR away. */
	uint32_t mapping = profile_add_mapping(
		profile, (struct mapping){ .file = profile_string(profile, JIT_MAPPING),
					   .has_functions = true });

	vec_for_each(location, &frames->locations)
		profile_location(profile, *location)->mapping = mapping;
	if (!frames->unnamed_locations.count)
		return;
	AUTO_FREE int64_t *self = object_notes_self(profile);
	int64_t samples = 0;

	vec_for_each(location, &frames->unnamed_locations)
		samples += self[*location];
	object_notes_add(notes, JIT_MAPPING,
			 frames->problem
				 ?: "no perf map or jitdump names it (node: --perf-basic-prof; "
				    "java: jcmd PID Compiler.perfmap)",
			 samples);
}

const struct code_namer jit_namer = { open_frames, close_frames, location_of, end_batch, finish };
