/*
 * The walk of a thread's Python frames. It is compiled into the BPF program, and into user space
 * for threads that are blocked. The includer defines PYTHON_GLOBAL, PYTHON_MAY_WALK and the
 * functions declared first.
 *
 * Nothing that it reads is trusted: each loop has a bound, and each offset a mask.
 */
#pragma once

#include "bpf/runtime/python/shared.h"
#include "bpf/shared/verifier.h"

#define PYTHON_MAX_THREADS 4096 /* that a search looks at, interpreters included */
#define PYTHON_MEMO_SIZE 128
#define PYTHON_DESCRIBED_SIZE 2048
#define PYTHON_FIRST_READ 192 /* of a string, whose size is not known yet */
#define PYTHON_MAX_HEADER 96  /* of a string */
#define PYTHON_GENERATOR_OWNER 1
#define PYTHON_LINK_BEFORE_FRAME 24 /* from 3.11 on, a generator holds its frame */
#define PYTHON_ENTRY_OWNER 3	    /* and above */
#define PYTHON_TAG_BITS 3	    /* in a reference to a code object */
#define PYTHON_THREAD_DISTANCE 4096 /* from a pthread_t up to its thread pointer, at most */
#define PYTHON_UNREAD_KEY_SHIFT 30  /* a key that lacks contents holds for so many ns */

/* Where the contents of a str or a bytes are. */
struct python_text {
	__u64 address, size, width;
	__u64 digest; /* of its size, and of as much as is kept; 0 if it could not be read */
};

/* What is known of an object in the present walk, in which it cannot change. */
struct python_memo {
	__u64 address, walk, value;
};

struct python_walk {
	struct python_process process;
	__u64 seed, time_ns, serial;
	__u64 thread_pointer, interpreter, thread;
	__u64 frame, c_frame, outer_c_frame, outer_frame;
	__u32 count, max_count; /* of words */
	__u32 end;
	__s32 bytes_left; /* for descriptions */

	/* Doubled for the verifier's range arithmetic. */
	__u8 fields[2 * PYTHON_MAX_STRUCT_SIZE], code_fields[2 * PYTHON_MAX_STRUCT_SIZE];
	struct python_text text;
	__u64 text_words[(PYTHON_MAX_HEADER + PYTHON_MAX_TEXT_SIZE) / 8 + 1];
	struct python_memo memos[PYTHON_MEMO_SIZE];

	struct python_code_record record;
	__u8 contents[2 * PYTHON_MAX_TEXT_SIZE + PYTHON_MAX_LINE_TABLE_SIZE];
	__u64 described[PYTHON_DESCRIBED_SIZE];
};

static inline long python_read(struct python_walk *walk, void *to, __u32 size, __u64 address);

/* Returns 0 if `record`, with its contents, is on its way. */
static inline long python_send(struct python_walk *walk, __u64 size);

WALK_INLINE __u64 python_word(const __u8 *fields, __u8 offset)
{
	return *(const __u64 *)(fields + (offset & (PYTHON_MAX_STRUCT_SIZE - 8)));
}

WALK_INLINE __s32 python_int(const __u8 *fields, __u8 offset)
{
	return *(const __s32 *)(fields + (offset & (PYTHON_MAX_STRUCT_SIZE - 4)));
}

/* 0 if it cannot be read. */
WALK_INLINE __u64 python_peek(struct python_walk *walk, __u64 address)
{
	__u64 word = 0;

	return python_read(walk, &word, sizeof(word), address) ? 0 : word;
}

WALK_INLINE __u64 python_mix(__u64 hash, __u64 word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15ull;
	return hash ^ hash >> 32;
}

/* Moves to the _PyCFrame that is next outwards, and returns its frame. */
WALK_INLINE __u64 python_enter_c_frame(struct python_walk *walk, __u64 address)
{
	__u64 offset = walk->process.offsets.c_frame_frame, fields[2] = { 0 };

	python_read(walk, fields, sizeof(fields), address + offset);
	walk->c_frame = address;
	walk->outer_c_frame = fields[1];
	if (walk->process.offsets.chain == PYTHON_BY_C_FRAMES)
		walk->outer_frame = fields[1] ? python_peek(walk, fields[1] + offset) : 0;
	return fields[0];
}

/*
 * Sets `frame` if `thread` is the current thread's state, and runs Python. The interpreter's own
 * pointer to that state is of no use: it is null while the thread does not hold the GIL.
 */
WALK_INLINE int python_try_thread(struct python_walk *walk)
{
	const struct python_offsets *offsets = &walk->process.offsets;

	walk->frame = 0;
	if (python_read(walk, walk->fields, offsets->thread_size, walk->thread) ||
	    python_word(walk->fields, offsets->thread_interpreter) != walk->interpreter)
		return 0;
	if (walk->thread_pointer - python_word(walk->fields, offsets->thread_id) >=
	    PYTHON_THREAD_DISTANCE)
		return 1;
	walk->frame = python_word(walk->fields, offsets->thread_frame);
	if (offsets->has_c_frames)
		walk->frame = python_enter_c_frame(walk, walk->frame);
	return 1;
}

/* `thread` is a guess, or 0. The newest interpreter comes first, as it is the innermost. */
WALK_INLINE void python_start(struct python_walk *walk, __u64 thread)
{
	walk->serial++;
	walk->frame = 0;
	walk->thread = thread;
	walk->interpreter = python_peek(walk, walk->process.runtime +
						      walk->process.offsets.runtime_interpreters);
	if (thread && walk->interpreter)
		python_try_thread(walk);
	if (!walk->frame)
		walk->thread = 0;
}

/* Looks at one more thread state. Repeat it, within bounds, while it returns 0. */
WALK_INLINE int python_search_turn(struct python_walk *walk)
{
	const struct python_offsets *offsets = &walk->process.offsets;

	if (!walk->interpreter)
		return 1;
	if (!walk->thread)
		walk->thread = python_peek(walk, walk->interpreter + offsets->interpreter_threads);
	if (walk->thread && !python_try_thread(walk))
		return 1;
	if (walk->frame)
		return 1;
	if (walk->thread)
		walk->thread = python_word(walk->fields, offsets->thread_next);
	if (!walk->thread)
		walk->interpreter =
			python_peek(walk, walk->interpreter + offsets->interpreter_next);
	return 0;
}

/* The offset of a string's contents, or 0 for a kind that code objects do not have. */
WALK_INLINE __u64 python_read_text_header(struct python_walk *walk, int is_bytes)
{
	const struct python_offsets *offsets = &walk->process.offsets;
	const __u8 *fields = (const __u8 *)walk->text_words;
	__u64 length = python_word(fields, offsets->length);
	__u32 state = (__u32)python_int(fields, offsets->text_state) >> offsets->text_kind_shift;
	__u32 width = state & 7, is_compact = state & 8, is_ascii = state & 16;

	walk->text.width = is_bytes ? 1 : width;
	walk->text.size = length * walk->text.width;
	if (length >> 31)
		return 0;
	if (is_bytes)
		return offsets->bytes_data;
	if (!is_compact || (width != 1 && width != 2 && width != 4))
		return 0;
	/* Others have a UTF-8 copy's size and address too, and up to 3.11 a wide copy's size. */
	return offsets->ascii_data + (is_ascii ? 0 : offsets->minor_version < 12 ? 24 : 16);
}

/* Of `size` bytes at `start` in what was read, and of the string's whole size. It is odd. */
WALK_INLINE __u64 python_hash_text_inline(struct python_walk *walk, __u64 start, __u64 size)
{
	if (start > PYTHON_MAX_HEADER || size > PYTHON_MAX_TEXT_SIZE)
		return 0;
	__u64 *words = walk->text_words + start / 8, last = size / 8;
	__u64 hash = python_mix(walk->seed, walk->text.size);

	words[last] &= (1ull << 8 * (size & 7)) - 1;
	OPAQUE(last);
	for (__u64 i = 0; i <= PYTHON_MAX_TEXT_SIZE / 8; i++) {
		hash = python_mix(hash, words[i]);
		OPAQUE(i); /* else the loop counts down from `last`, and older verifiers lose it */
		if (i >= last)
			break;
	}
	return hash | 1;
}

PYTHON_GLOBAL __u64 python_hash_text(struct python_walk *walk, __u64 start, __u64 size)
{
	return PYTHON_MAY_WALK(walk) ? python_hash_text_inline(walk, start, size) : 0;
}

/* The same for a later piece of `text`; 0 if it cannot be read. */
PYTHON_GLOBAL __u64 python_hash_more(struct python_walk *walk, __u64 done)
{
	if (!PYTHON_MAY_WALK(walk))
		return 0;
	__u64 size = walk->text.size - done;

	size = size < PYTHON_MAX_TEXT_SIZE ? size : PYTHON_MAX_TEXT_SIZE;
	OPAQUE(size);
	if (size > PYTHON_MAX_TEXT_SIZE ||
	    python_read(walk, walk->text_words, size, walk->text.address + done))
		return 0;
	return python_hash_text_inline(walk, 0, size); /* a call would take a scarce BPF frame */
}

/* Sets `text`. */
PYTHON_GLOBAL int python_find_text(struct python_walk *walk, __u64 address, int is_bytes)
{
	if (!PYTHON_MAY_WALK(walk))
		return 0;
	const struct python_offsets *offsets = &walk->process.offsets;
	__u64 header = is_bytes ? offsets->bytes_data : offsets->ascii_data;
	__u64 got = STACK_PAGE_SIZE - (address & (STACK_PAGE_SIZE - 1));

	/* The next page may be missing, and would fail the whole read. */
	walk->text.digest = 0;
	got = got < header ? header : got;
	got = got < PYTHON_FIRST_READ ? got : PYTHON_FIRST_READ;
	OPAQUE(got);
	if (got > PYTHON_FIRST_READ || python_read(walk, walk->text_words, got, address))
		return 0;
	__u64 start = python_read_text_header(walk, is_bytes), size = walk->text.size;
	size = size < PYTHON_MAX_TEXT_SIZE ? size : PYTHON_MAX_TEXT_SIZE;
	OPAQUE(start);
	OPAQUE(size);
	if (!start || start > PYTHON_MAX_HEADER || size > PYTHON_MAX_TEXT_SIZE ||
	    (start + size > got && python_read(walk, walk->text_words, start + size, address)))
		return 0;
	walk->text.address = address + start;
	__u64 digest = python_hash_text(walk, start, size);

	for (__u64 done = PYTHON_MAX_TEXT_SIZE;
	     is_bytes && done < PYTHON_MAX_LINE_TABLE_SIZE && done < walk->text.size;
	     done += PYTHON_MAX_TEXT_SIZE) {
		__u64 more = python_hash_more(walk, done);

		if (!more)
			return 0;
		digest = python_mix(digest, more) | 1;
	}
	walk->text.digest = digest;
	return 1;
}

WALK_INLINE struct python_memo *python_memo_of(struct python_walk *walk, __u64 address)
{
	return &walk->memos[(address >> 4 ^ address >> 11) & (PYTHON_MEMO_SIZE - 1)];
}

WALK_INLINE int python_remembers(struct python_walk *walk, const struct python_memo *memo,
				 __u64 address)
{
	return memo->address == address && memo->walk == walk->serial;
}

/* Of the string that a field of the code object points at; 0 if it cannot be read. */
WALK_INLINE __u64 python_digest(struct python_walk *walk, __u8 field, int is_bytes)
{
	__u64 address = python_word(walk->code_fields, field);
	struct python_memo *memo = python_memo_of(walk, address);

	if (!python_remembers(walk, memo, address)) {
		python_find_text(walk, address, is_bytes);
		*memo = (struct python_memo){ address, walk->serial, walk->text.digest };
	}
	return memo->value;
}

/* Returns a hash of its fields, or 0 if it is no code object. */
WALK_INLINE __u64 python_read_code(struct python_walk *walk, __u64 address)
{
	const struct python_offsets *offsets = &walk->process.offsets;
	const __u8 *fields = walk->code_fields;

	if (python_read(walk, walk->code_fields, offsets->code_size, address) ||
	    python_word(fields, offsets->object_type) != walk->process.code_type)
		return 0;
	__u64 hash = python_mix(address, python_int(fields, offsets->code_first_line));

	hash = python_mix(hash, python_word(fields, offsets->code_name));
	hash = python_mix(hash, python_word(fields, offsets->code_file));
	return python_mix(hash, python_word(fields, offsets->code_line_table)) | 1;
}

/* Returns how many bytes it put at `offset` in the contents, or -1. */
WALK_INLINE __s64 python_copy_text(struct python_walk *walk, __u8 field, int is_bytes, __u64 offset)
{
	__u64 limit = is_bytes ? PYTHON_MAX_LINE_TABLE_SIZE : PYTHON_MAX_TEXT_SIZE;

	if (!python_find_text(walk, python_word(walk->code_fields, field), is_bytes))
		return -1;
	__u64 size = walk->text.size < limit ? walk->text.size : limit;

	OPAQUE(size);
	OPAQUE(offset);
	if (size > limit || offset > 2 * PYTHON_MAX_TEXT_SIZE ||
	    python_read(walk, walk->contents + offset, size, walk->text.address))
		return -1;
	return (__s64)size;
}

/* Fills in `record.code` and the contents, for the code object that was read last. */
PYTHON_GLOBAL int python_describe(struct python_walk *walk)
{
	if (!PYTHON_MAY_WALK(walk))
		return 0;
	const struct python_offsets *offsets = &walk->process.offsets;
	struct python_code code = {
		.first_line = python_int(walk->code_fields, offsets->code_first_line),
		.minor_version = offsets->minor_version,
	};

	walk->record.code = (struct python_code){ 0 };
	__s64 name = python_copy_text(walk, offsets->code_name, 0, 0);

	if (name < 0)
		return 0;
	code.name_width = walk->text.width;
	__s64 file = python_copy_text(walk, offsets->code_file, 0, name);

	if (file < 0)
		return 0;
	code.file_width = walk->text.width;
	__s64 table = python_copy_text(walk, offsets->code_line_table, 1, name + file);

	if (table < 0)
		return 0;
	code.name_size = name;
	code.file_size = file;
	code.line_table_size = table;
	walk->record.code = code;
	return 1;
}

/*
 * 0 if it is no code object. The strings are read at each sample, because a code object that takes
 * the place of a freed one often has its strings in the same places too.
 */
PYTHON_GLOBAL __u64 python_code_key(struct python_walk *walk, __u64 address)
{
	if (!PYTHON_MAY_WALK(walk))
		return 0;
	const struct python_offsets *offsets = &walk->process.offsets;
	__u64 fingerprint = python_read_code(walk, address);

	if (!fingerprint)
		return 0;
	__u64 name = python_digest(walk, offsets->code_name, 0);
	__u64 file = python_digest(walk, offsets->code_file, 0);
	__u64 table = python_digest(walk, offsets->code_line_table, 1);
	__u64 key = python_mix(python_mix(python_mix(walk->seed, name), file), table);

	if (!(name & file & table & 1))
		key = python_mix(key, walk->time_ns >> PYTHON_UNREAD_KEY_SHIFT);
	key = python_mix(key, fingerprint) | 1ull << 63;
	__u64 *described = &walk->described[key & (PYTHON_DESCRIBED_SIZE - 1)];

	if (*described == key || walk->bytes_left <= 0)
		return key;
	python_describe(walk);
	walk->record.key = key;
	walk->record.address = address;
	walk->record.fingerprint = fingerprint;
	__u64 size = python_record_size(&walk->record);

	walk->record.start.size = size;
	walk->bytes_left -= (__s32)size;
	if (python_send(walk, size) == 0)
		*described = key;
	return key;
}

/* In bytes from the bytecode's start; up to 3.10, as the frame has it. */
WALK_INLINE __s32 python_place(struct python_walk *walk, __u64 code)
{
	const struct python_offsets *offsets = &walk->process.offsets;
	__u64 start = code + offsets->code_bytecode;

	if (offsets->chain == PYTHON_ONE_EACH)
		return python_int(walk->fields, offsets->frame_instruction);
	__u64 copy = offsets->frame_copy ? (__u32)python_int(walk->fields, offsets->frame_copy) : 0;

	if (copy)
		start = python_peek(walk,
				    python_peek(walk, code + offsets->code_copies) + 8 + 8 * copy);
	return (__s32)(python_word(walk->fields, offsets->frame_instruction) - start);
}

/* Only while a generator runs is its exception state linked to the thread's. */
WALK_INLINE __u64 python_is_suspended(struct python_walk *walk, __u64 frame)
{
	const struct python_offsets *offsets = &walk->process.offsets;

	if (offsets->chain != PYTHON_ONE_EACH)
		return walk->fields[offsets->frame_owner] == PYTHON_GENERATOR_OWNER &&
		       !python_peek(walk, frame - PYTHON_LINK_BEFORE_FRAME);
	__u64 generator = python_word(walk->fields, offsets->frame_generator);

	return generator && !python_peek(walk, generator + offsets->generator_link);
}

/* `rest` is the second word of a struct python_frame. */
WALK_INLINE void python_emit(struct python_walk *walk, __u64 words[MAX_FRAMES], __u64 code,
			     __u64 rest)
{
	__u64 index = walk->count;

	OPAQUE(index);
	if (index > MAX_FRAMES - 2)
		return;
	words[index] = code;
	words[index + 1] = rest;
	walk->count = index + 2;
}

/* Stores a struct python_frame or two. Repeat it while it says PYTHON_GOES_ON. */
WALK_INLINE enum python_end python_turn(struct python_walk *walk, __u64 words[MAX_FRAMES])
{
	const struct python_offsets *offsets = &walk->process.offsets;
	__u64 frame = walk->frame;

	if (!frame)
		return PYTHON_AT_ROOT;
	if (walk->count + 4 > walk->max_count)
		return PYTHON_TOO_DEEP;
	if (python_read(walk, walk->fields, offsets->frame_size, frame))
		return PYTHON_BROKEN;
	walk->frame = python_word(walk->fields, offsets->frame_previous);
	if (offsets->chain == PYTHON_BY_ENTRY_FRAMES &&
	    walk->fields[offsets->frame_owner] >= PYTHON_ENTRY_OWNER) {
		python_emit(walk, words, 0, (__u32)frame);
		return PYTHON_GOES_ON;
	}
	__u64 code = python_word(walk->fields, offsets->frame_code) & ~(__u64)PYTHON_TAG_BITS;

	/* Strings have memos too, and a reference to one must not pass for a code object's. */
	struct python_memo *memo = python_memo_of(walk, code);
	__u64 key = python_remembers(walk, memo, ~code) ? memo->value : python_code_key(walk, code);

	if (!key)
		return PYTHON_BROKEN;
	*memo = (struct python_memo){ ~code, walk->serial, key };
	python_emit(walk, words, key,
		    python_is_suspended(walk, frame) << 32 | (__u32)python_place(walk, code));
	if (offsets->chain == PYTHON_BY_C_FRAMES && walk->frame == walk->outer_frame) {
		python_emit(walk, words, 0, (__u32)walk->c_frame);
		python_enter_c_frame(walk, walk->outer_c_frame);
	}
	return PYTHON_GOES_ON;
}

#define PYTHON_STACK_WORDS (sizeof(struct python_stack) / 8)

/* The struct python_stack goes at index `start`, and its frames may reach up to `end`. */
WALK_INLINE void python_make_room(struct python_walk *walk, __u32 start, __u32 end, __u32 max_depth)
{
	walk->count = start + PYTHON_STACK_WORDS;
	walk->max_count = walk->count + 4 * (max_depth + 1);
	if (walk->max_count > end)
		walk->max_count = end;
}

WALK_INLINE struct python_stack python_stack_of(const struct python_walk *walk, __u32 start)
{
	return (struct python_stack){ .runtime = walk->process.runtime,
				      .frame_count = (walk->count - start - PYTHON_STACK_WORDS) / 2,
				      .end = walk->end };
}
