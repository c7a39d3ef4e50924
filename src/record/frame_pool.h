/* Frames as the resolver finds them, for all profile builders alike. Their ids count from 1. */
#pragma once

#include "base/pool.h"
#include "object/object.h"

enum frame_source {
	FRAME_IN_KERNEL,
	FRAME_IN_OBJECT,
	FRAME_IN_UNREADABLE_FILE,
	FRAME_OF_RUNTIME,
	FRAME_MARKS_END, /* the root of an incomplete stack */
	FRAME_MARKS_GAP, /* where callers are missing within one */

	/* What lies at these addresses depends on the sample's process and time. */
	FRAME_IN_GENERATED_CODE,
	FRAME_IN_FOREIGN_FILE, /* of another tool's recording, and not at hand */
};

/* Interned by its bytes. */
struct resolved_frame {
	uint32_t source;  /* enum frame_source */
	uint32_t runtime; /* its index, for FRAME_OF_RUNTIME */
	/* Texts of the pool: a runtime's function and its file, or an unreadable file and why it
	 * is. */
	uint32_t name, detail;
	/* An object's own address, else the runtime's; or a start line; or an enum stack_end. */
	uint64_t address;
	union {
		struct object *object;
		int64_t line;
	};
};

/* All zeros is an empty one. */
struct frame_pool {
	struct pool frames, texts;
};

static inline uint32_t frame_pool_intern(struct frame_pool *pool, struct resolved_frame frame)
{
	return pool_intern(&pool->frames, &frame, sizeof(frame));
}

static inline const struct resolved_frame *frame_pool_get(const struct frame_pool *pool,
							  uint32_t id)
{
	return pool->frames.entries.items[id - 1].bytes;
}
