#include "record/frame_chain.h"

#include "base/hash.h"

/* Unless a program asks for more, its addresses have 48 bits. Above them may be a signature. */
#define USUAL_ADDRESS_MASK ((UINT64_C(1) << 48) - 1)

static enum chain_step step_from(struct chain_steps *steps, const struct address_space *space,
				 uint64_t version, uint64_t frame)
{
	struct known_step *known = &steps->known[hash_u64(frame + version) % KNOWN_CHAIN_STEPS];

	if (known->frame != frame || known->process_version != version)
		*known = (struct known_step){
			frame, version,
			chain_step_from(space->locate(space->context, frame_lookup_address(frame)),
					frame & FRAME_EXACT)
		};
	return known->step;
}

static void insert(vec_u64 *frames, size_t index, uint64_t frame)
{
	vec_push(frames, 0);
	memmove(frames->items + index + 1, frames->items + index,
		(frames->count - 1 - index) * sizeof(frame));
	frames->items[index] = frame;
}

/*
 * The outermost of the callers that are missing under `frame` is what the next frame has called.
 * Returns its first instruction, if that call is direct; else 0.
 */
static uint64_t outermost_in_gap(const struct address_space *space, uint64_t frame, uint64_t next)
{
	struct code_place inner = space->locate(space->context, frame_lookup_address(frame));
	struct code_place outer = space->locate(space->context, frame_lookup_address(next));
	uint64_t target;

	if (outer.kind != PLACE_OBJECT || !code_is_native(unwind_info_object(outer.info)) ||
	    !unwind_info_callee_has_cfi(outer.info, outer.elf_vaddr + 1) ||
	    !code_follows_call(unwind_info_object(outer.info), outer.elf_vaddr + 1, &target) ||
	    (inner.info == outer.info &&
	     unwind_info_function_start(inner.info, inner.elf_vaddr) == target))
		return 0;
	uint64_t runtime_addr = frame_lookup_address(next) - outer.elf_vaddr + target;
	struct code_place callee = space->locate(space->context, runtime_addr);

	return callee.info == outer.info && callee.elf_vaddr == target ? runtime_addr | FRAME_EXACT
								       : 0;
}

size_t frame_chain_mend(struct chain_steps *steps, const struct address_space *space,
			uint64_t process_version, uint64_t link, vec_u64 *frames)
{
	size_t first_doubt = SIZE_MAX;

	link &= USUAL_ADDRESS_MASK;
	for (size_t i = 0; i < frames->count; i++) {
		enum chain_step step = step_from(steps, space, process_version, frames->items[i]);

		if (step == CHAIN_STEP_SKIPS_LINK && link) {
			insert(frames, i + 1, link);
			continue;
		}
		if (step == CHAIN_STEP_SOUND || i + 1 == frames->count)
			continue;
		first_doubt = i < first_doubt ? i : first_doubt;
		if (step == CHAIN_STEP_IN_DOUBT)
			continue;
		uint64_t outermost =
			outermost_in_gap(space, frames->items[i], frames->items[i + 1]);

		insert(frames, ++i, FRAME_GAP);
		if (outermost)
			insert(frames, ++i, outermost);
	}
	return first_doubt;
}
