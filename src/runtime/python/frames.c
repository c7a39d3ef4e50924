#include "runtime/python/frames.h"

#include <inttypes.h>

#include "analysis/comments.h"
#include "base/file.h"
#include "base/hash.h"
#include "profile/libtype.h"
#include "runtime/python/code.h"

#define UNKNOWN_FUNCTION "[unknown Python function]"
#define NO_LOCATION UINT32_MAX

/* A few samples lack their Python frames in any case: those taken before we knew of the process. */
#define LEAST_SAMPLES_TO_DOUBT 50

void python_frames_deinit(struct python_frames *frames)
{
	intmap_deinit(&frames->by_place);
	intmap_deinit(&frames->by_line);
	vec_for_each(tally, &frames->tallies) {
		free(tally->path);
		free(tally->problem);
	}
	vec_free(&frames->tallies);
	vec_free(&frames->natives);
	python_mixed_deinit(&frames->mixed);
	vec_free(&frames->native_locations);
}

static uint32_t location_at_line(struct python_frames *frames, const struct python_code *code,
				 int32_t place)
{
	struct profile *profile = frames->profile;
	AUTO_FREE char *name = code ? python_code_name(code) : xstrdup(UNKNOWN_FUNCTION);
	AUTO_FREE char *file = code ? python_code_file(code) : xstrdup("");
	struct function function = {
		.name = profile_string(profile, *name ? name : UNKNOWN_FUNCTION),
		.file = profile_string(profile, file),
		.start_line = code && code->first_line > 0 ? code->first_line : 0,
	};
	struct line line = { .function = profile_intern_function(profile, function),
			     .line = code ? python_code_line(code, place) : 0 };
	uint64_t key = hash_u64(line.function) ^ line.line;
	uint32_t location = intmap_get(&frames->by_line, key);

	if (location)
		return location;
	location = profile_add_location(profile, (struct location){ .kind = FRAME_INTERPRETED });
	profile_set_lines(profile, location, &line, 1);
	intmap_put(&frames->by_line, key, location);
	return location;
}

static uint32_t location_of(struct python_frames *frames, const struct python_codes *codes,
			    const struct python_frame *frame)
{
	uint64_t id;
	const struct python_code *code = python_codes_find(codes, frame->code, &id);
	uint64_t key = code ? hash_u64(id) ^ (uint32_t)frame->place : 0;
	uint32_t location = intmap_get(&frames->by_place, key);

	if (location)
		return location;
	location = code && python_code_is_shim(code) ? NO_LOCATION
						     : location_at_line(frames, code, frame->place);
	intmap_put(&frames->by_place, key, location);
	return location;
}

/* With -X perf, each function's evaluation is called from a stub that has its name. */
static bool is_trampoline(const struct process *process, uint64_t runtime_addr)
{
	const struct region *region = process_region_at(process, runtime_addr);

	return region && region->backing->kind == BACKING_ANONYMOUS;
}

static void describe_natives(struct python_frames *frames, const struct python_sample *sample)
{
	const struct python_interpreter *interpreter = sample->interpreter;
	const struct python_process *process = &interpreter->process;
	const uint32_t *pointers = sample->stack_pointers->items;

	frames->natives.count = 0;
	for (size_t i = 0; i < sample->frame_count; i++) {
		uint64_t address = frame_lookup_address(sample->frames[i]);
		struct python_native native = { .role = PYTHON_ROLE_FOREIGN };

		if (address >= process->text_start && address < process->text_end)
			native.role =
				python_build_role(interpreter->build, address - interpreter->bias);
		else if (i && frames->natives.items[i - 1].role == PYTHON_ROLE_EVALUATION &&
			 is_trampoline(sample->process, address))
			native.role = PYTHON_ROLE_CALL;
		if (i + 1 < sample->stack_pointers->count) {
			native.stack_pointer = pointers[i];
			native.size = pointers[i + 1] - pointers[i];
		}
		vec_push(&frames->natives, native);
	}
}

/* These modules start a new chain of Python frames on top of the thread's evaluation frames. */
static bool starts_own_chain(const char *path)
{
	return strstr(path_base(path), "greenlet") || strstr(path_base(path), "subinterpreters");
}

/* After describe_natives(). */
static bool has_other_chains(const struct python_frames *frames, const struct python_sample *sample)
{
	const struct region *region = NULL;

	for (size_t i = 0; i < sample->frame_count; i++) {
		uint64_t address = frame_lookup_address(sample->frames[i]);

		if (frames->natives.items[i].role != PYTHON_ROLE_FOREIGN ||
		    (region && address >= region->start && address < region->end))
			continue;
		region = process_region_at(sample->process, address);
		if (region && starts_own_chain(region->backing->path))
			return true;
	}
	return false;
}

static struct python_tally *tally_of(struct python_frames *frames, const struct python_build *build)
{
	const char *problem = build->problem ?: "";

	vec_for_each(tally, &frames->tallies)
		if (!strcmp(tally->path, build->path) && !strcmp(tally->problem, problem))
			return tally;
	vec_push(&frames->tallies, (struct python_tally){ .path = xstrdup(build->path),
							  .problem = xstrdup(problem) });
	return &frames->tallies.items[frames->tallies.count - 1];
}

/* Returns whether any was a Python frame. */
static bool rewrite(struct python_frames *frames, const struct python_sample *sample,
		    vec_u32 *locations)
{
	bool has_python = false;

	locations->count -= sample->frame_count;
	frames->native_locations.count = 0;
	for (size_t i = 0; i < sample->frame_count; i++)
		vec_push(&frames->native_locations, locations->items[locations->count + i]);
	vec_for_each(frame, &frames->mixed.frames) {
		uint32_t location =
			frame->is_python
				? location_of(frames, &sample->watch->codes,
					      &python_stack_frames(sample->stack)[frame->index])
				: frames->native_locations.items[frame->index];

		if (location != NO_LOCATION)
			vec_push(locations, location);
		has_python |= frame->is_python;
	}
	return has_python;
}

enum stack_end python_frames_add(struct python_frames *frames, const struct python_sample *sample,
				 vec_u32 *locations, enum stack_end end)
{
	const struct python_process *process = &sample->interpreter->process;
	struct python_tally *tally = tally_of(frames, sample->interpreter->build);
	const struct python_stack *stack = sample->stack;

	if (*tally->problem)
		return end;
	describe_natives(frames, sample);
	struct python_mix mix = {
		.natives = frames->natives.items,
		.native_count = frames->natives.count,
		.reaches_root = end == STACK_WHOLE,
		.is_cut = end == STACK_TOO_DEEP,
		.has_other_chains = stack && process->layout.chain == PYTHON_ONE_EACH &&
				    has_other_chains(frames, sample),
		.python = stack && stack->runtime == process->runtime ? stack : NULL,
		.chain = process->layout.chain,
		.shows_interpreter = sample->shows_interpreter,
	};
	bool lacks_python = python_interleave(&mix, &frames->mixed);
	bool has_python = rewrite(frames, sample, locations);

	frames->lacking_samples += lacks_python;
	tally->with_python += has_python;
	tally->without_python += lacks_python && mix.python;
	if (locations->count > sample->max_depth) {
		locations->count = sample->max_depth;
		return STACK_TOO_DEEP;
	}
	return has_python && stack && stack->end == PYTHON_TOO_DEEP && !mix.is_cut
		       ? STACK_PYTHON_TOO_DEEP
		       : end;
}

void python_frames_finish(struct python_frames *frames, struct recording *recording)
{
	struct profile *profile = frames->profile;

	vec_for_each(tally, &frames->tallies) {
		const char *problem = tally->problem;

		if (!tally->with_python && tally->without_python >= LEAST_SAMPLES_TO_DOUBT)
			problem = "its memory is not laid out as in CPython";
		if (*problem)
			vec_push(&recording->python_problems,
				 xasprintf("%s: %s", tally->path, problem));
	}
	if (frames->lacking_samples)
		profile_add_comment(profile, LACKING_PYTHON_COMMENT ": %" PRIu64,
				    frames->lacking_samples);
	if (!frames->by_line.count)
		return;
	uint32_t mapping = profile_add_mapping(
		profile, (struct mapping){ .file = profile_string(profile, PYTHON_MAPPING),
					   .has_functions = true,
					   .has_filenames = true,
					   .has_line_numbers = true });

	intmap_for_each(slot, &frames->by_line)
		profile_location(profile, slot->value)->mapping = mapping;
}
