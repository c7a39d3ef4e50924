/* Puts a sample's Python frames among its native ones, and says what each is. */
#include "base/file.h"
#include "runtime/python/code.h"
#include "runtime/python/watch.h"

#define UNKNOWN_FUNCTION "[unknown Python function]"

bool python_describe_frame(void *state, struct placed_frame frame, struct source_line *line)
{
	const struct python_code *code =
		python_codes_find(&((struct python_watch *)state)->codes, frame.key);

	if (!code) {
		line->function = xstrdup(UNKNOWN_FUNCTION);
	} else if (!python_code_is_shim(code)) {
		AUTO_FREE char *name = python_code_name(code);

		*line = (struct source_line){ xstrdup(*name ? name : UNKNOWN_FUNCTION),
					      python_code_file(code),
					      code->first_line > 0 ? code->first_line : 0,
					      python_code_line(code, (int32_t)frame.position) };
	}
	return code;
}

/* With -X perf, each function's evaluation is called from a stub that has its name. */
static bool is_trampoline(const struct process *process, uint64_t runtime_addr)
{
	const struct region *region = process_region_at(process, runtime_addr);

	return region && region->backing->kind == BACKING_ANONYMOUS;
}

static void describe_natives(struct python_watch *watch,
			     const struct python_interpreter *interpreter,
			     const struct native_stack *stack)
{
	const struct python_process *process = &interpreter->process;
	const uint32_t *pointers = stack->stack_pointers->items;

	watch->natives.count = 0;
	for (size_t i = 0; i < stack->checked_count; i++) {
		uint64_t address = frame_lookup_address(stack->frames->items[i]);
		struct python_native native = { .role = PYTHON_ROLE_FOREIGN };

		if (address >= process->text_start && address < process->text_end)
			native.role =
				python_build_role(interpreter->build, address - interpreter->bias);
		else if (i && watch->natives.items[i - 1].role == PYTHON_ROLE_EVALUATION &&
			 is_trampoline(stack->process, address))
			native.role = PYTHON_ROLE_CALL;
		if (i + 1 < stack->stack_pointers->count) {
			native.stack_pointer = pointers[i];
			native.size = pointers[i + 1] - pointers[i];
		}
		vec_push(&watch->natives, native);
	}
}

/* These modules start a new chain of Python frames on top of the thread's evaluation frames. */
static bool starts_own_chain(const char *path)
{
	return strstr(path_base(path), "greenlet") || strstr(path_base(path), "subinterpreters");
}

/* After describe_natives(). */
static bool has_other_chains(const struct python_watch *watch, const struct native_stack *stack)
{
	const struct region *region = NULL;

	for (size_t i = 0; i < stack->checked_count; i++) {
		uint64_t address = frame_lookup_address(stack->frames->items[i]);

		if (watch->natives.items[i].role != PYTHON_ROLE_FOREIGN ||
		    (region && address >= region->start && address < region->end))
			continue;
		region = process_region_at(stack->process, address);
		if (region && starts_own_chain(region->backing->path))
			return true;
	}
	return false;
}

bool python_place(void *state, const struct native_stack *stack, struct placement *placement)
{
	struct python_watch *watch = state;
	const struct python_interpreter *interpreter = python_watch_sample(watch, stack, placement);
	const struct python_stack *walked =
		(const void *)sample_section(&stack->event->sample, WALKER_python).data;
	struct placement_outcome *outcome = &placement->outcome;

	if (!interpreter)
		return false;
	*outcome = (struct placement_outcome){ .program = interpreter->build->path,
					       .problem = interpreter->build->problem };
	if (outcome->problem)
		return true;
	const struct python_process *process = &interpreter->process;

	describe_natives(watch, interpreter, stack);
	struct python_mix mix = {
		.natives = watch->natives.items,
		.native_count = watch->natives.count,
		.reaches_root = stack->end == STACK_WHOLE,
		.is_cut = stack->end == STACK_TOO_DEEP,
		.has_other_chains = walked && process->offsets.chain == PYTHON_ONE_EACH &&
				    has_other_chains(watch, stack),
		.python = walked && walked->runtime == process->runtime ? walked : NULL,
		.chain = process->offsets.chain,
		.shows_interpreter = watch->host->shows_interpreter,
	};

	outcome->was_walked = mix.python;
	outcome->lacks_frames = python_interleave(&mix, &watch->mixed);
	vec_for_each(frame, &watch->mixed.frames) {
		const struct python_frame *own =
			frame->is_python ? &python_stack_frames(walked)[frame->index] : NULL;

		vec_push(&placement->frames, own ? (struct placed_frame){ own->code, own->place }
						 : (struct placed_frame){ 0, frame->index });
		outcome->has_frames |= frame->is_python;
	}
	if (outcome->has_frames && walked && walked->end == PYTHON_TOO_DEEP && !mix.is_cut)
		placement->end = STACK_TOO_DEEP_IN_python;
	return true;
}
