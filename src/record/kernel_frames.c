#include "record/kernel_frames.h"

#include "base/hash.h"
#include "symbol/demangle.h"

/* In the one mapping for all BPF programs, each has this much room. */
#define PROGRAM_SHIFT 20
#define PROGRAM_SLOTS 4096

#define UNKNOWN_NAME "[unknown kernel code]"

void kernel_frames_deinit(struct kernel_frames *frames)
{
	vec_free(&frames->frames);
	intmap_deinit(&frames->by_address);
	kernel_programs_deinit(&frames->recorded);
}

uint32_t kernel_frames_location(struct kernel_frames *frames, uint64_t address)
{
	const struct kernel_program *program = kernel_programs_at(&frames->recorded, address);
	size_t id = intmap_get(&frames->by_address, address);
	const struct kernel_frame *known = id ? &frames->frames.items[id - 1] : NULL;
	struct kernel_frame frame = { .address = address };

	if (program) {
		frame.is_gone = true;
		frame.name = profile_string(frames->profile, program->name);
		frame.code_start = program->start;
	}
	if (known && known->name == frame.name && known->code_start == frame.code_start)
		return known->location;
	frame.location =
		profile_add_location(frames->profile, (struct location){ .kind = FRAME_KERNEL });
	vec_push(&frames->frames, frame);
	intmap_put(&frames->by_address, address, frames->frames.count);
	return frame.location;
}

/* Whether the code comes or goes, what was sampled there so far is not what will be. */
void kernel_frames_note_code(struct kernel_frames *frames, const struct kernel_code_event *event)
{
	vec_for_each(frame, &frames->frames) {
		if (frame->is_gone || frame->address - event->start >= event->size)
			continue;
		frame->is_gone = true;
		frame->code_start = event->start;
		frame->name = event->is_removed ? profile_string(frames->profile, event->name) : 0;
		intmap_remove(&frames->by_address, frame->address);
	}
}

struct placer {
	struct profile *profile;
	const struct kallsyms *kallsyms;
	struct bases *bases;
	bool defers_names;
	uint32_t *mappings; /* by module; 0 until needed */
	uint32_t bpf_mapping;
};

static uint32_t add_mapping(struct placer *placer, const char *file, const char *build_id,
			    uint64_t start, uint64_t size)
{
	struct mapping mapping = { start, start + size,
				   .has_functions = !placer->defers_names || !*build_id };

	mapping.file = profile_string(placer->profile, file);
	mapping.build_id = profile_string(placer->profile, build_id);
	return profile_add_mapping(placer->profile, mapping);
}

static uint32_t module_mapping(struct placer *placer, uint32_t index)
{
	if (placer->mappings[index])
		return placer->mappings[index];
	const struct kernel_module *module = &placer->kallsyms->modules.items[index];
	uint64_t size = module->end - module->start, start = KERNEL_LINK_ADDRESS;
	AUTO_FREE char *build_id = kernel_build_id(module->name);
	AUTO_FREE char *file = index ? xasprintf(KERNEL_MODULE_PREFIX "%s]", module->name)
				     : xstrdup(KERNEL_MAPPING_NAME);

	if (index)
		start = bases_take(placer->bases, hash_text(*build_id ? build_id : file), 0, size);
	placer->mappings[index] = add_mapping(placer, file, build_id, start, size);
	return placer->mappings[index];
}

static void place(struct placer *placer, uint32_t location, uint32_t mapping, uint64_t offset,
		  const char *symbol)
{
	AUTO_FREE char *name = demangle_for_display(symbol);

	profile_location(placer->profile, location)->mapping = mapping;
	profile_location(placer->profile, location)->address =
		profile_mapping(placer->profile, mapping)->start + offset;
	if (profile_mapping(placer->profile, mapping)->has_functions)
		profile_set_name(placer->profile, location, name, symbol);
}

static void place_in_program(struct placer *placer, uint32_t location, uint64_t offset,
			     const char *name)
{
	static const char file[] = "[kernel.bpf]";
	const uint64_t size = (uint64_t)PROGRAM_SLOTS << PROGRAM_SHIFT;

	if (!placer->bpf_mapping)
		placer->bpf_mapping =
			add_mapping(placer, file, "",
				    bases_take(placer->bases, hash_text(file), 0, size), size);
	uint64_t slot = hash_text(name) % PROGRAM_SLOTS;

	place(placer, location, placer->bpf_mapping, (slot << PROGRAM_SHIFT | offset) % size, name);
}

static void place_frame(struct placer *placer, const struct kernel_frame *frame)
{
	const struct kallsyms *kallsyms = placer->kallsyms;
	const struct kernel_symbol *symbol =
		frame->is_gone ? NULL : kallsyms_find(kallsyms, frame->address);
	const struct kernel_module *module =
		symbol ? &kallsyms->modules.items[symbol->module] : NULL;

	if (frame->name) {
		place_in_program(placer, frame->location, frame->address - frame->code_start,
				 profile_text(placer->profile, frame->name));
	} else if (symbol && module->is_generated) {
		place_in_program(placer, frame->location, frame->address - symbol->start,
				 symbol->name);
	} else if (symbol) {
		place(placer, frame->location, module_mapping(placer, symbol->module),
		      frame->address - module->start, symbol->name);
	} else {
		profile_location(placer->profile, frame->location)->mapping =
			module_mapping(placer, 0);
		profile_set_name(placer->profile, frame->location, UNKNOWN_NAME, UNKNOWN_NAME);
	}
}

void kernel_frames_finish(struct kernel_frames *frames, const struct kallsyms *kallsyms,
			  struct bases *bases, bool defers_names)
{
	AUTO_FREE uint32_t *mappings = xcalloc(kallsyms->modules.count, sizeof(*mappings));
	struct placer placer = { frames->profile, kallsyms, bases, defers_names,
				 .mappings = mappings };

	vec_for_each(frame, &frames->frames)
		place_frame(&placer, frame);
}
