/*
 * The table-driven stack walk. It is compiled into the BPF program, and into the host tests, which
 * run it under sanitizers. The includer defines the four functions declared first.
 *
 * All state lies in one struct in a map, so the verifier tracks none of it from frame to frame.
 */
#pragma once

#include "records.h"

#define RULE_CACHE_SIZE 4096
#define PLAIN_FRAMES_PER_TURN 32
#define MAX_FRAMES (MAX_KERNEL_FRAMES + MAX_USER_FRAMES)
#define MAX_STACK_POINTERS 2048

struct cached_rule {
	__u64 tag;
	struct rule rule;
};

struct walk {
	__u64 frame; /* the instruction pointer, with FRAME_ flags */
	__u64 sp, fp;
	__u64 salt;
	struct layout_id layout;
	__u32 count, max_count; /* of frames, the kernel's included */
	__u32 end;
	__u32 needs_more_than_stack; /* to get this far, so user space could not do it again */
	__u64 thread_pointer;
	struct rule found; /* by walk_find_rule() */
	__u64 notes_stack_pointers;

	/* The stack from window_start to the end of that page, at its offset in the page. */
	__u64 window_start, window_end;
	__u8 window[2 * STACK_PAGE_SIZE]; /* doubled for the verifier's range arithmetic */
	struct cached_rule cache[RULE_CACHE_SIZE];
	__u32 stack_pointers[MAX_STACK_POINTERS]; /* their low halves, at the frames' indexes */
};

static inline const union cell *walk_cell(__u32 index);
static inline const struct rule *walk_lesson(__u64 key);
static inline long walk_read_memory(void *to, __u32 size, __u64 address);

/* Calls walk_search_tables(). In BPF it is a function that is verified once, on its own. */
int walk_find_rule(struct walk *walk);

#define WALK_INLINE static inline __attribute__((always_inline))

/* Keeps the compiler from dropping a bound that it can prove and the verifier cannot. */
#define OPAQUE(variable) __asm__ volatile("" : "+r"(variable))

/* All ones if a <= b, for values below 2^63. A branch would double the verifier's paths. */
WALK_INLINE __u64 mask_if_at_most(__u64 a, __u64 b)
{
	__s64 difference = (__s64)(a - b - 1);

	OPAQUE(difference);
	return difference >> 63;
}

/* The directory cell for an address, one of enum directory_mark, or -1 outside all regions. */
WALK_INLINE __s64 walk_find_page(const struct layout_id *layout, __u64 address)
{
	__u32 first = layout->first_cell, count = layout->region_count;

	for (int i = 0; i < MAX_REGIONS_SHIFT && count > 1; i++) {
		__u32 half = count / 2;
		const union cell *middle = walk_cell(first + 2 * half);

		if (!middle)
			return -1;
		first += (2 * half) & mask_if_at_most(middle->region_start, address);
		count -= half;
	}
	const union cell *start = walk_cell(first), *rest = walk_cell(first + 1);

	if (!count || !start || !rest)
		return -1;
	__u64 page = (address - start->region_start) >> TABLE_PAGE_SHIFT;

	if (page >= rest->region.pages)
		return -1;
	if (rest->region.directory < DIRECTORY_FIRST_CELL)
		return rest->region.directory;
	return (__s64)(rest->region.directory + page);
}

WALK_INLINE enum walk_end walk_find_row(__u32 page_cell, __u64 address, struct rule *rule)
{
	const union cell *cell = walk_cell(page_cell);

	if (!cell)
		return WALK_NO_ROWS;
	union cell page = { .bits = *(const volatile __u64 *)&cell->bits };
	__u32 first = page.page.first_row, count = page.page.row_count;

	for (int i = 0; i < TABLE_PAGE_SHIFT && count > 1; i++) {
		__u32 half = count / 2;

		cell = walk_cell(first + half);
		if (!cell)
			return WALK_NO_ROWS;
		first += half & mask_if_at_most(cell->row.page_offset, address & TABLE_PAGE_MASK);
		count -= half;
	}
	cell = walk_cell(first);
	if (!count || !cell)
		return WALK_NO_ROWS;
	*rule = cell->row;
	return rule->kind == RULE_NONE ? WALK_NO_RULE : WALK_GOES_ON;
}

/* Sets walk->found for the current frame, or says why not. */
WALK_INLINE enum walk_end walk_search_tables(struct walk *walk)
{
	int is_return = !(walk->frame & FRAME_EXACT);
	__u64 address = (walk->frame & FRAME_ADDRESS) - is_return;
	__s64 page = walk_find_page(&walk->layout, address);

	switch (page) {
	case -1:
		return WALK_NO_REGION;
	case DIRECTORY_MISSING:
		return WALK_NO_ROWS;
	case DIRECTORY_ANONYMOUS:
		walk->found = frame_pointer_rule();
		return WALK_GOES_ON;
	case DIRECTORY_UNREADABLE:
		return WALK_NO_FILE;
	default:
		break;
	}
	const struct rule *lesson =
		walk_lesson(lesson_key(walk->layout.epoch, page, address, is_return));

	if (!lesson)
		return walk_find_row(page, address, &walk->found);
	walk->found = *lesson;
	return WALK_GOES_ON;
}

WALK_INLINE int walk_peek(__u64 address, __u64 *word)
{
	return walk_read_memory(word, sizeof(*word), address) == 0;
}

WALK_INLINE __u64 walk_window_word(const struct walk *walk, __u64 address)
{
	return *(const __u64 *)(walk->window + (address & (STACK_PAGE_SIZE - 8)));
}

/* One read of user memory costs as much as copying a kilobyte, so read up to the page's end. */
WALK_INLINE int walk_read_word(struct walk *walk, __u64 address, __u64 *word)
{
	__u64 offset = address & (STACK_PAGE_SIZE - 8);

	if (address & 7)
		return walk_peek(address, word);
	if (address < walk->window_start || address >= walk->window_end) {
		walk->window_end = 0;
		if (walk_read_memory(walk->window + offset, STACK_PAGE_SIZE - offset, address))
			return 0;
		walk->window_start = address;
		walk->window_end = address - offset + STACK_PAGE_SIZE;
	}
	*word = walk_window_word(walk, address);
	return 1;
}

WALK_INLINE enum walk_end walk_leave_signal_frame(struct walk *walk)
{
	__u64 fp, sp, ip;

	if (!walk_read_word(walk, walk->sp + SIGNAL_CONTEXT_FP, &fp) ||
	    !walk_read_word(walk, walk->sp + SIGNAL_CONTEXT_SP, &sp) ||
	    !walk_read_word(walk, walk->sp + SIGNAL_CONTEXT_IP, &ip) || ip > FRAME_ADDRESS)
		return WALK_BAD_STACK;
	walk->frame = ip | FRAME_EXACT;
	walk->sp = sp;
	walk->fp = fp;
	return WALK_GOES_ON;
}

WALK_INLINE enum walk_end walk_to_goroutine(struct walk *walk, struct rule rule)
{
	__u64 pointer, g[GO_SAVED_IP / 8 + 1], sp = walk->sp, ip;

	if (!walk_peek(walk->thread_pointer + rule.go.current, &pointer) ||
	    !walk_peek(pointer + GO_THREAD, &pointer) ||
	    !walk_peek(pointer + rule.go.goroutine, &pointer))
		return WALK_STOPPED;
	if (!pointer)
		return WALK_AT_ROOT;
	if (walk_read_memory(g, sizeof(g), pointer))
		return WALK_STOPPED;
	int has_switched = sp < g[GO_STACK_LOW / 8] || sp >= g[GO_STACK_HIGH / 8];

	if (has_switched && rule.kind == RULE_GO_GROW) {
		sp = g[GO_SAVED_SP / 8];
		ip = g[GO_SAVED_IP / 8];
	} else {
		sp = (has_switched ? g[GO_SAVED_SP / 8] : sp) + 8 * (__u64)rule.fp_slot + 8;
		if (!walk_peek(sp - 8, &ip))
			return WALK_STOPPED;
	}
	if (sp <= g[GO_STACK_LOW / 8] || sp > g[GO_STACK_HIGH / 8] || ip - 1 >= FRAME_ADDRESS)
		return WALK_STOPPED;
	walk->frame = ip;
	walk->sp = sp;
	walk->needs_more_than_stack = 1;
	return WALK_GOES_ON;
}

/* For the rules that give no CFA. */
WALK_INLINE enum walk_end walk_apply_special(struct walk *walk, struct rule rule)
{
	if (rule.kind == RULE_SIGNAL)
		return walk_leave_signal_frame(walk);
	if (rule.kind == RULE_GO_CALL || rule.kind == RULE_GO_GROW)
		return walk_to_goroutine(walk, rule);
	return rule.kind == RULE_STOP ? WALK_STOPPED : WALK_COMPLEX_RULE;
}

/* Moves to the caller. On failure the registers stay, for user space to go on from. */
WALK_INLINE enum walk_end walk_apply(struct walk *walk, struct rule rule)
{
	__u64 cfa, ip, fp = walk->fp, fp_address = 0;
	__u64 flags = rule.guessed ? FRAME_GUESSED : 0;

	if (rule.kind == RULE_SP) {
		cfa = walk->sp + rule.offset;
	} else if (rule.kind == RULE_FP) {
		cfa = fp + rule.offset;
	} else if (rule.kind == RULE_PLT) {
		cfa = walk->sp + ((__s32)(walk->frame & 15) >= rule.offset ? 16 : 8);
	} else if (rule.kind == RULE_AT_SP) {
		if (!walk_read_word(walk, walk->sp + rule.offset, &cfa))
			return WALK_BAD_STACK;
		cfa += 8;
	} else if (rule.kind == RULE_AT_FP) {
		if (!walk_read_word(walk, fp + rule.offset, &cfa))
			return WALK_BAD_STACK;
		fp_address = fp;
	} else {
		return walk_apply_special(walk, rule);
	}
	if (rule.fp_slot)
		fp_address = cfa - 8 * (__u64)rule.fp_slot;
	if ((flags && cfa <= walk->sp) || (fp_address && !walk_read_word(walk, fp_address, &fp)) ||
	    !walk_read_word(walk, cfa - 8, &ip) || ip > FRAME_ADDRESS)
		return WALK_BAD_STACK;
	if (!ip)
		return flags ? WALK_BAD_STACK : WALK_AT_ZERO;
	walk->frame = ip | flags;
	walk->sp = cfa;
	walk->fp = fp;
	return WALK_GOES_ON;
}

/* The frames are stored from index `first` on. */
WALK_INLINE void walk_start(struct walk *walk, __u64 ip, __u64 sp, __u64 fp, __u32 first)
{
	walk->frame = (ip & FRAME_ADDRESS) | FRAME_EXACT;
	walk->sp = sp;
	walk->fp = fp;
	walk->salt = walk->layout.serial * 0x9e3779b97f4a7c15ull;
	walk->count = first;
	walk->needs_more_than_stack = 0;
	walk->window_end = 0;
}

WALK_INLINE struct cached_rule *walk_cache_slot(struct walk *walk, __u64 tag)
{
	return &walk->cache[(tag ^ tag >> 12) & (RULE_CACHE_SIZE - 1)];
}

/*
 * Passes a run of frames whose rule is cached and plain, and whose words are in the window. That is
 * nearly all, and this loop is most of the cost of a sample. Where the kernel guards against
 * Retbleed, each return from a bpf_loop() turn is mispredicted, so there are few.
 */
WALK_INLINE void walk_plain_frames(struct walk *walk, __u64 frames[MAX_FRAMES])
{
	__u64 frame = walk->frame, sp = walk->sp, first = walk->count;
	int i;

	OPAQUE(first);
	if (first > MAX_FRAMES - PLAIN_FRAMES_PER_TURN ||
	    first + PLAIN_FRAMES_PER_TURN >= walk->max_count)
		return;
	frames += first;
	for (i = 0; i < PLAIN_FRAMES_PER_TURN; i++) {
		__u64 tag = frame ^ walk->salt;
		const struct cached_rule *cached = walk_cache_slot(walk, tag);

		OPAQUE(cached);
		if (cached->tag != tag)
			break;
		__u64 cfa = (cached->rule.kind == RULE_SP ? sp : walk->fp) + cached->rule.offset;

		if ((cfa & 7) || cfa <= sp || cfa > walk->window_end || cfa <= walk->window_start)
			break;
		__u64 ip = walk_window_word(walk, cfa - 8);

		if (ip - 1 >= FRAME_ADDRESS)
			break;
		if (cached->rule.fp_slot) {
			__u64 fp_address = cfa - 8 * (__u64)cached->rule.fp_slot;

			if (fp_address < walk->window_start)
				break;
			walk->fp = walk_window_word(walk, fp_address);
		}
		frames[i] = frame;
		frame = ip | cached->rule.guessed * FRAME_GUESSED;
		sp = cfa;
	}
	walk->frame = frame;
	walk->sp = sp;
	walk->count += i;
}

/* Other rules are cached under another tag, so that the loop above needs no test for them. */
#define TAG_NOT_PLAIN (1ull << 61)

/* Stores at least one frame. Repeat it while it says WALK_GOES_ON. */
WALK_INLINE enum walk_end walk_turn(struct walk *walk, __u64 frames[MAX_FRAMES])
{
	if (!walk->notes_stack_pointers)
		walk_plain_frames(walk, frames);
	__asm__ volatile("" ::: "memory"); /* all ways out of that loop are one to the verifier */
	__u64 tag = walk->frame ^ walk->salt, count = walk->count;
	struct cached_rule *cached = walk_cache_slot(walk, tag);

	OPAQUE(count);
	if (count >= MAX_FRAMES)
		return WALK_TOO_DEEP;
	frames[count] = walk->frame;
	if (count < MAX_STACK_POINTERS)
		walk->stack_pointers[count] = walk->sp;
	walk->count = count + 1;
	if ((cached->tag ^ tag) & ~TAG_NOT_PLAIN) {
		enum walk_end end = walk_find_rule(walk);
		int is_plain = walk->found.kind == RULE_SP || walk->found.kind == RULE_FP;

		if (end != WALK_GOES_ON)
			return end;
		cached->tag = is_plain ? tag : tag ^ TAG_NOT_PLAIN;
		cached->rule = walk->found;
	}
	if (cached->rule.kind == RULE_ROOT)
		return WALK_AT_ROOT;
	if (walk->count >= walk->max_count)
		return WALK_TOO_DEEP;
	return walk_apply(walk, cached->rule);
}
