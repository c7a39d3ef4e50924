#include "record/runtime_frames.h"

#include <inttypes.h>

#include "base/hash.h"
#include "profile/metadata.h"

/* A few samples lack their frames in any case: those taken before we knew of the process. */
#define LEAST_SAMPLES_TO_DOUBT 50

void runtime_frames_init(struct runtime_frames *frames, struct profile *profile,
			 void *const *states)
{
	*frames = (struct runtime_frames){ .profile = profile };
	for (size_t i = 0; i < RUNTIME_COUNT; i++)
		if (states[i] && runtimes[i]->namer)
			frames->namers[i] = runtimes[i]->namer->open(states[i], profile);
	vec_push(&frames->tallies,
		 (struct runtime_tally){ .program = xstrdup(""), .problem = xstrdup("") });
}

void runtime_frames_deinit(struct runtime_frames *frames)
{
	for (size_t i = 0; i < RUNTIME_COUNT; i++) {
		if (frames->namers[i])
			runtimes[i]->namer->close(frames->namers[i]);
		intmap_deinit(&frames->by_line[i]);
	}
	vec_for_each(tally, &frames->tallies) {
		free(tally->program);
		free(tally->problem);
	}
	vec_free(&frames->tallies);
}

uint32_t runtime_frames_at_line(struct runtime_frames *frames, const struct frame_pool *pool,
				const struct resolved_frame *frame)
{
	struct profile *profile = frames->profile;
	struct function function = {
		.name = profile_string(profile, pool_text(&pool->texts, frame->name)),
		.file = profile_string(profile, pool_text(&pool->texts, frame->detail)),
		.start_line = (int64_t)frame->address,
	};
	struct line line = { .function = profile_intern_function(profile, function),
			     .line = frame->line };
	uint64_t key = hash_u64(line.function) ^ line.line;
	uint32_t location = intmap_get(&frames->by_line[frame->runtime], key);

	if (location)
		return location;
	location = profile_add_location(profile, (struct location){ .kind = FRAME_INTERPRETED });
	profile_set_lines(profile, location, &line, 1);
	intmap_put(&frames->by_line[frame->runtime], key, location);
	return location;
}

uint32_t runtime_frames_in_generated_code(struct runtime_frames *frames, struct process *process,
					  const struct event *sample, uint64_t runtime_addr)
{
	uint32_t location = 0;

	for (size_t i = 0; !location && i < RUNTIME_COUNT; i++)
		if (frames->namers[i])
			location = runtimes[i]->namer->location(frames->namers[i], process, sample,
								runtime_addr);
	return location;
}

static bool is_of_program(const struct runtime_tally *tally, uint32_t runtime, const char *program,
			  const char *problem)
{
	return tally->outcome.runtime == runtime && !strcmp(tally->program, program) &&
	       !strcmp(tally->problem, problem);
}

uint32_t runtime_frames_tally(struct runtime_frames *frames, const struct resolver *resolver,
			      const struct resolved_stack *stack)
{
	if (!stack->outcome)
		return 0;
	const struct runtime_outcome *outcome = pool_get(&resolver->outcomes, stack->outcome).bytes;
	const char *program = pool_text(&resolver->pool.texts, outcome->program);
	const char *problem = pool_text(&resolver->pool.texts, outcome->problem);

	vec_for_each(tally, &frames->tallies)
		if (tally->outcome.was_walked == outcome->was_walked &&
		    tally->outcome.has_frames == outcome->has_frames &&
		    tally->outcome.lacks_frames == outcome->lacks_frames &&
		    is_of_program(tally, outcome->runtime, program, problem))
			return tally - frames->tallies.items;
	vec_push(&frames->tallies,
		 (struct runtime_tally){ *outcome, xstrdup(program), xstrdup(problem), 0 });
	return frames->tallies.count - 1;
}

void runtime_frames_end_batch(struct runtime_frames *frames)
{
	for (size_t i = 0; i < RUNTIME_COUNT; i++)
		if (frames->namers[i])
			runtimes[i]->namer->end_batch(frames->namers[i]);
}

/* NULL if it has none, or if an earlier tally is of the same program. */
static const char *problem_of(const struct runtime_frames *frames,
			      const struct runtime_tally *first)
{
	uint64_t with_frames = 0, without = 0;

	vec_for_each(tally, &frames->tallies) {
		if (!is_of_program(tally, first->outcome.runtime, first->program, first->problem))
			continue;
		if (tally < first)
			return NULL;
		with_frames += tally->outcome.has_frames ? tally->samples : 0;
		without += tally->outcome.was_walked && tally->outcome.lacks_frames ? tally->samples
										    : 0;
	}
	if (!with_frames && without >= LEAST_SAMPLES_TO_DOUBT)
		return runtimes[first->outcome.runtime]->if_never_placed;
	return *first->problem ? first->problem : NULL;
}

static void add_mapping(struct runtime_frames *frames, size_t runtime)
{
	struct profile *profile = frames->profile;
	AUTO_FREE char *name = xasprintf("[%s]", runtimes[runtime]->name);
	uint32_t mapping = profile_add_mapping(
		profile, (struct mapping){ .file = profile_string(profile, name),
					   .has_functions = true,
					   .has_filenames = true,
					   .has_line_numbers = true });

	intmap_for_each(slot, &frames->by_line[runtime])
		profile_location(profile, slot->value)->mapping = mapping;
}

void runtime_frames_finish(struct runtime_frames *frames, struct recording *recording)
{
	uint64_t lacking[RUNTIME_COUNT] = { 0 };

	vec_for_each(tally, &frames->tallies) {
		const char *problem = problem_of(frames, tally);

		lacking[tally->outcome.runtime] += tally->outcome.lacks_frames ? tally->samples : 0;
		if (problem)
			vec_push(&recording->runtime_problems,
				 xasprintf("No %s frames of %s: %s",
					   runtimes[tally->outcome.runtime]->title, tally->program,
					   problem));
	}
	for (size_t i = 0; i < RUNTIME_COUNT; i++) {
		if (frames->namers[i])
			runtimes[i]->namer->finish(frames->namers[i], &recording->notes);
		if (lacking[i])
			profile_add_fact(frames->profile, FACT_LACKING_FRAMES, runtimes[i]->title,
					 .count = (int64_t)lacking[i]);
		if (frames->by_line[i].count)
			add_mapping(frames, i);
	}
}
