#include "record/user_stack.h"

#include "runtime/python/interleave.h"
#include "unwind/code.h"

struct resolver {
	struct user_stacks *stacks;
	struct process *process;
	const struct event *event;
	const struct region *last_region;
	bool has_overridden;
};

/* An address, as far as it can be traced. */
struct spot {
	struct code_place place;
	const struct region *region;
	struct object *object;
	uint64_t file_offset;
};

static struct spot find_spot(struct resolver *resolver, uint64_t runtime_addr)
{
	const struct region *region = resolver->last_region;

	if (!region || runtime_addr < region->start || runtime_addr >= region->end)
		region = resolver->last_region = process_region_at(resolver->process, runtime_addr);
	if (!region)
		return (struct spot){ .place.kind = PLACE_UNMAPPED };
	const struct backing *backing = process_open_backing(
		resolver->process, region, resolver->event->tid, resolver->stacks->objects);
	struct spot spot = { .region = region, .file_offset = region_offset(region, runtime_addr) };
	const struct segment *segment =
		backing->object ? object_code_at_offset(backing->object, spot.file_offset) : NULL;

	if (segment) {
		spot.object = backing->object;
		spot.place = (struct code_place){
			PLACE_OBJECT, unwind_cache_get(resolver->stacks->unwind, spot.object),
			segment_vaddr(segment, spot.file_offset)
		};
	} else if (backing->kind == BACKING_OBJECT) {
		spot.place.kind = PLACE_UNMAPPED;
	} else {
		spot.place.kind =
			backing->kind == BACKING_ANONYMOUS ? PLACE_ANONYMOUS : PLACE_UNREADABLE;
	}
	return spot;
}

static struct code_place locate(void *context, uint64_t runtime_addr)
{
	return find_spot(context, runtime_addr).place;
}

static void override(void *context, uint64_t frame, struct rule rule)
{
	struct resolver *resolver = context;
	struct tables *tables = resolver->stacks->tables;
	struct spot spot = find_spot(resolver, frame_lookup_address(frame));

	if (!tables || !spot.object)
		return;
	tables_require(tables, spot.place.info, spot.file_offset);
	tables_override(tables, spot.object, spot.file_offset, !(frame & FRAME_EXACT), rule);
}

/* For a frame at which the kernel may have a wrong rule in its cache. */
static void correct(struct resolver *resolver, uint64_t frame, enum rule_kind kind)
{
	override(resolver, frame, (struct rule){ .kind = kind });
	resolver->has_overridden = true;
}

static enum stack_end end_in_kernel(const struct sample_event *sample)
{
	switch (sample->end) {
	case WALK_AT_ZERO:
		return stack_end_at_zero(&sample->stack);
	case WALK_AT_ROOT:
		return STACK_WHOLE;
	case WALK_TOO_DEEP:
		return STACK_TOO_DEEP;
	case WALK_32_BIT:
		return STACK_32_BIT;
	case WALK_NO_FILE:
		return STACK_NO_FILE;
	default:
		return STACK_NO_CFI;
	}
}

/* Where the last frame's file is not at hand, there is no telling. */
static enum stack_end end_of_chain(struct resolver *resolver, uint64_t last_frame)
{
	struct spot spot = find_spot(resolver, frame_lookup_address(last_frame));
	struct cfi_row row;

	if (spot.place.kind == PLACE_ANONYMOUS)
		return STACK_CHAIN_ENDS;
	if (!spot.object || !code_is_native(spot.object))
		return STACK_WHOLE;
	if (unwind_info_row(spot.place.info, spot.place.elf_vaddr, &row) == ROW_FOUND)
		return row.rules.registers[REGISTER_IP].kind == CFI_UNDEFINED ? STACK_WHOLE
									      : STACK_CHAIN_ENDS;
	return unwind_info_guess(spot.place.info,
				 spot.place.elf_vaddr + !(last_frame & FRAME_EXACT),
				 &(bool){ false })
				       .kind == RULE_ROOT
		       ? STACK_WHOLE
		       : STACK_CHAIN_ENDS;
}

/* The kernel notes them only where there is an interpreter. */
static void take_stack_pointers(const struct sample_event *sample, vec_u32 *pointers)
{
	pointers->count = 0;
	for (size_t i = 0; sample->python && i < sample->python->pointer_count; i++)
		vec_push(pointers, python_stack_pointers(sample->python)[i]);
	if (sample->registers && pointers->count + 1 == sample->user_count)
		vec_push(pointers, sample->registers->value[REGISTER_SP]);
}

static enum stack_end finish_walk(struct resolver *resolver, size_t max_frames, vec_u64 *frames)
{
	const struct sample_event *sample = &resolver->event->sample;
	struct address_space space = { locate, override, resolver };
	vec_u32 *pointers = &resolver->stacks->stack_pointers;

	frames->count = 0;
	take_stack_pointers(sample, pointers);
	size_t known_pointers = pointers->count;
	for (size_t i = 0; i < sample->user_count && i < max_frames; i++)
		vec_push(frames, sample->user_frames[i]);
	if (sample->user_count > max_frames)
		return STACK_TOO_DEEP;
	if (sample->known_end)
		return sample->known_end;
	if (sample->is_by_frame_pointers)
		return end_of_chain(resolver, sample->user_frames[sample->user_count - 1]);
	if (!sample->registers)
		return end_in_kernel(sample);
	enum stack_end end = unwind_stack(&space, &sample->stack, *sample->registers, max_frames,
					  frames, pointers);

	if (known_pointers < sample->user_count)
		pointers->count = known_pointers;

	if (sample->copy_is_cut && end == STACK_NOT_COPIED)
		return STACK_COPY_CUT;
	return sample->copy_refused && (end == STACK_NOT_COPIED || end == STACK_NO_CFI)
		       ? STACK_NO_ROOM
		       : end;
}

/* What to do after a frame. */
struct verdict {
	bool keep, stop;
	enum stack_end end; /* if it stops */
};

/* Each return address must follow a call, which next to no stray stack word does. */
static struct verdict judge_return(struct resolver *resolver, const vec_u64 *frames, size_t index,
				   struct spot *spot)
{
	const struct sample_event *sample = &resolver->event->sample;
	uint64_t frame = frames->items[index];
	bool is_last = index + 1 == frames->count;
	bool kernel_knew = is_last && !sample->registers;
	enum return_kind kind =
		unwind_info_return_kind(spot->place.info, spot->place.elf_vaddr + 1);

	if (kind == RETURN_AFTER_CALL)
		return (struct verdict){ .keep = true };
	if (kind == RETURN_TO_NOWHERE || !object_code_at(spot->object, spot->place.elf_vaddr + 1)) {
		if (!kernel_knew)
			correct(resolver, frame, RULE_STOP);
		return (struct verdict){ .stop = true, .end = STACK_BAD_RETURN };
	}
	/* Nothing was called from here: the address itself is where the function starts. */
	spot->place.elf_vaddr++;
	if (kind == RETURN_TO_SIGNAL_TRAMPOLINE) {
		if (is_last || (frames->items[index + 1] & FRAME_EXACT))
			return (struct verdict){ .keep = true };
		correct(resolver, frame, RULE_SIGNAL);
		return (struct verdict){ true, true, STACK_NO_CFI };
	}
	if (frame & FRAME_GUESSED)
		return (struct verdict){ .stop = true, .end = STACK_BAD_RETURN };
	if (!kernel_knew)
		correct(resolver, frame, RULE_ROOT);
	return (struct verdict){ true, true, STACK_WHOLE };
}

static struct verdict judge(struct resolver *resolver, const vec_u64 *frames, size_t index,
			    struct spot *spot)
{
	const struct sample_event *sample = &resolver->event->sample;
	const struct tables *tables = resolver->stacks->tables;
	uint64_t frame = frames->items[index];
	struct verdict verdict = { .keep = true };

	if (spot->place.kind == PLACE_UNMAPPED)
		return (struct verdict){ .stop = true,
					 .end = frame & FRAME_EXACT ? STACK_UNMAPPED
								    : STACK_BAD_RETURN };
	if (spot->object && !(frame & FRAME_EXACT) && code_is_native(spot->object))
		verdict = judge_return(resolver, frames, index, spot);
	/* The frame itself is right even so, but the kernel's step from it was not. */
	bool kernel_stepped =
		sample->layout.serial && index + !!sample->registers < sample->user_count;

	if (!verdict.stop && tables && kernel_stepped &&
	    !tables_agree(tables, &sample->layout, spot->region, frame_lookup_address(frame)))
		return (struct verdict){ true, true, STACK_MAPPINGS_CHANGED };
	return verdict;
}

static uint32_t location_of(const struct resolver *resolver, const struct spot *spot,
			    uint64_t frame)
{
	struct user_stacks *stacks = resolver->stacks;

	if (spot->object)
		return user_frames_in_object(stacks->frames, spot->object, spot->place.elf_vaddr);
	if (spot->place.kind == PLACE_UNREADABLE && stacks->files)
		return recorded_files_location(stacks->files, stacks->frames->profile,
					       spot->region->backing, spot->file_offset);
	if (spot->place.kind == PLACE_UNREADABLE)
		return user_frames_unreadable(stacks->frames, spot->region->backing);
	return jit_frames_location(stacks->jit_frames,
				   jit_watch_get(stacks->jits, resolver->process,
						 resolver->event->tid, stacks->objects),
				   frame_lookup_address(frame), resolver->event->time_ns);
}

enum stack_end user_stack_resolve(struct user_stacks *stacks, struct process *process,
				  const struct event *event, size_t max_frames, vec_u32 *locations)
{
	const struct sample_event *sample = &event->sample;
	struct resolver resolver = { stacks, process, event, NULL, false };
	enum stack_end end = finish_walk(&resolver, max_frames, &stacks->walked);

	for (size_t i = 0; i < stacks->walked.count; i++) {
		struct spot spot =
			find_spot(&resolver, frame_lookup_address(stacks->walked.items[i]));

		if (stacks->tables && sample->registers && spot.object)
			tables_require(stacks->tables, spot.place.info, spot.file_offset);
		struct verdict verdict = judge(&resolver, &stacks->walked, i, &spot);

		if (verdict.keep)
			vec_push(locations, location_of(&resolver, &spot, stacks->walked.items[i]));
		if (verdict.stop) {
			end = sample->is_by_frame_pointers && i && verdict.end ? STACK_CHAIN_ENDS
									       : verdict.end;
			break;
		}
	}
	if (stacks->tables &&
	    (sample->registers || resolver.has_overridden || end == STACK_MAPPINGS_CHANGED)) {
		tables_note_sample(stacks->tables, event->pid, sample->code_pages,
				   resolver.has_overridden || sample->end == WALK_NO_LAYOUT);
		/* What was opened for a forked child serves its parent's later children too. */
		tables_note_change(stacks->tables, process->parent_pid);
	}
	return end;
}
