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
		if (step != CHAIN_STEP_IN_DOUBT)
			insert(frames, ++i, FRAME_GAP);
	}
	return first_doubt;
}
