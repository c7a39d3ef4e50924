/*
 * Stacks as flame graphs and text formats see them: one frame for each function, inlined or not,
 * with no addresses. Equal frames get equal ids, which count from 1.
 */
#pragma once

#include "base/error.h"
#include "profile/profile.h"

#define MAX_TREE_NODES 30000000

/* What stands for an empty stack where a format needs a frame. */
#define NO_STACK_NAME "[no stack]"

/* Interned by its bytes. Its texts are the table's own. */
struct frame {
	uint32_t name, libtype, file;
	enum frame_kind kind;
	/* Where the function starts. V8's count from 0 here, as they do in FlameScope. */
	uint32_t line, column;
};

/* Start with { .profile = ... }. It fills as it is used, and leaves the profile alone. */
struct frame_table {
	const struct profile *profile;
	struct pool texts, frames;
	vec_u32 by_location; /* where its frame ids start in `lists`, or 0 */
	vec_u32 lists;	     /* each is its length, and then frame ids */
};

struct frame_list {
	const uint32_t *ids; /* outermost first */
	size_t count;	     /* at least 1 */
};

void frame_table_deinit(struct frame_table *table);

/* Valid until the next call. Code without a name is BASENAME+0xOFFSET, or its address. */
struct frame_list frame_table_location(struct frame_table *table, uint32_t location);

/* A frame that is no function, such as a process's name. */
uint32_t frame_table_plain(struct frame_table *table, const char *name, const char *libtype);

/* Replaces `ids` with a stack's frames, outermost first. `comm`, unless 0, leads them. */
void frame_table_stack(struct frame_table *table, uint32_t comm, uint32_t stack, vec_u32 *ids);

/* How many frames each stack has, inlined ones too, by its id. The caller frees it. */
uint32_t *stack_depths(const struct profile *profile);

/*
 * Stacks share their callers, so a small file can spell out to billions of frames. Whatever goes
 * through every frame of every stack asks here first.
 */
int frames_check_total(uint64_t total, struct error *err);

/*
 * A call tree has more nodes than there are stacks if it is inverted, or if many processes share
 * them. Whatever builds one stops when this fails.
 */
int frames_check_nodes(size_t count, struct error *err);

static inline uint32_t frame_table_intern(struct frame_table *table, struct frame frame)
{
	return pool_intern(&table->frames, &frame, sizeof(frame));
}

static inline const struct frame *frame_table_get(const struct frame_table *table, uint32_t id)
{
	return table->frames.entries.items[id - 1].bytes;
}

static inline const char *frame_table_text(const struct frame_table *table, uint32_t text)
{
	return pool_text(&table->texts, text);
}
