#include "runtime/v8/maglev.h"

#include "base/intmap.h"
#include "bpf/runtime/v8/shared.h"

/*
 * An exit has four relocations in a row, with consecutive modes: its offset in the source, its
 * inlining, its reason and its index. Each starts with its mode and a step in the code.
 */
enum {
	NOTE_OFFSET = 0,
	NOTE_INLINING = 6,
	NOTE_REASON = 12,
	NOTE_INDEX = 15,
	NOTE_SIZE = 21,
};

#define MODE_STEP 4 /* the two bits below a mode are set */
#define SAFEPOINTS_HEADER_SIZE 16

/* Relocations are written backwards. */
static uint32_t note_field(const uint8_t *note, size_t offset)
{
	const uint8_t *at = note - offset - 2;

	return at[0] | at[-1] << 8 | at[-2] << 16 | (uint32_t)at[-3] << 24;
}

static void read_exits(struct bytes relocations, struct intmap *positions)
{
	for (size_t left = relocations.size; left >= NOTE_SIZE; left--) {
		const uint8_t *note = relocations.data + left - 1;

		if (*note % MODE_STEP != MODE_STEP - 1 ||
		    note[-NOTE_INLINING] != *note + MODE_STEP || note[-NOTE_INLINING - 1] ||
		    note[-NOTE_REASON] != *note + 2 * MODE_STEP || note[-NOTE_REASON - 1] ||
		    note[-NOTE_INDEX] != *note + 3 * MODE_STEP || note[-NOTE_INDEX - 1])
			continue;
		uint64_t position =
			v8_position(note_field(note, NOTE_OFFSET), note_field(note, NOTE_INLINING));

		if (position)
			intmap_put(positions, note_field(note, NOTE_INDEX), position);
		left -= NOTE_SIZE - 1;
	}
}

static void add_point(v8_points *points, uint64_t end, uint64_t position)
{
	if (position && end)
		vec_push(points, (struct v8_point){ end - 1, position });
}

/* An entry has a return address, its exit's index and offset, each plus 1, and what we skip. */
static void add_calls(const struct v8_maglev_code *code, const struct intmap *positions,
		      v8_points *points)
{
	struct cursor c =
		cursor_at(code->body, (uint64_t)code->safepoints_offset + code->count_offset);
	uint32_t count = cursor_u32(&c), form = cursor_u32(&c);
	size_t skipped = 1 + (form >> 1 & 7), offset_size = form >> 4 & 7,
	       index_size = form >> 7 & 7;

	c = cursor_at(code->body, (uint64_t)code->safepoints_offset + SAFEPOINTS_HEADER_SIZE);
	for (uint32_t i = 0; (form & 1) && i < count && !c.failed; i++) {
		uint64_t return_offset = cursor_uint(&c, offset_size);
		uint64_t position = intmap_get(positions, cursor_uint(&c, index_size) - 1);

		add_point(points, return_offset, position);
		/* Deoptimization makes the exit the return address. */
		add_point(points, cursor_uint(&c, offset_size) - 1, position);
		cursor_take(&c, skipped);
	}
}

/* If a conditional jump ends at this offset, how far it goes from there; else 0. */
static int64_t jump_before(struct bytes body, size_t end)
{
	uint32_t last = bytes_uint_at(body, end - 4, 4);

#ifdef HAS_LINK_REGISTER
	if (end % 4)
		return 0;
	if ((last & 0xff000010) == 0x54000000 || (last & 0x7e000000) == 0x34000000)
		return 4ll * (last >> 5 & 0x7ffff) - 4; /* b.cond, cbz and cbnz */
	return (last & 0x7e000000) == 0x36000000 ? 4ll * (last >> 5 & 0x3fff) - 4
						 : 0; /* tbz, tbnz */
#else
	return body.data[end - 6] == 0x0f && body.data[end - 5] >> 4 == 8 ? (int32_t)last : 0;
#endif
}

static void add_checks(const struct v8_maglev_code *code, const struct intmap *positions,
		       v8_points *points)
{
	for (size_t end = 8; end < code->exits_offset && end <= code->body.size; end++) {
		uint64_t exit = end + jump_before(code->body, end) - code->exits_offset;

		if (exit < code->body.size && exit % V8_EAGER_EXIT_SIZE == 0)
			add_point(points, end, intmap_get(positions, exit / V8_EAGER_EXIT_SIZE));
	}
}

static int by_offset(const void *left, const void *right)
{
	return ORDER(((const struct v8_point *)left)->offset,
		     ((const struct v8_point *)right)->offset);
}

void v8_maglev_points(const struct v8_maglev_code *code, v8_points *points)
{
	SCOPED(intmap_deinit) struct intmap positions = { 0 }; /* by the index of an exit */

	read_exits(code->relocations, &positions);
	add_calls(code, &positions, points);
	add_checks(code, &positions, points);
	vec_sort(points, by_offset);
}
