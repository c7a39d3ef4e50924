/* What the BPF program and user space exchange about V8. */
#pragma once

#include "bpf/walker/shared.h"

/* What differs between builds. Offsets are in bytes from an object's start. */
struct v8_layout {
	__u64 wasm_frames, regexp_frames; /* a bit for each type of frame */
	__u16 shared_type, script_type, scope_type, bytecode_type;
	__u16 stream_type; /* of the object that holds machine code */

	__u8 function_shared, shared_name, script_url;
	__u8 scope_locals; /* where they start. The source range lies before or after them */
	__u8 bytecode_start, bytecode_positions;
	__u8 stream_start;   /* of the instructions */
	__u8 stream_is_code; /* else it points at a Code object */
	__u8 code_data, code_flags, code_size;
	__u8 baseline_kind; /* higher kinds are optimized */
	__u8 deopt_shift;   /* by so many words, most fields of deoptimization data come later */
	__u8 deopt_wraps_shared;
} __attribute__((may_alias));

/*
 * The frames of a section. Each has in `flags` the mark of its native frame, and there may be dead
 * ones among them. The first two are for code that is interrupted, and so may have no frame.
 */
enum {
	V8_LEAF, /* the running code, unless it has made the next one */
	V8_TOP,	 /* the frame at the frame pointer. Its mark is without an address of code */
	V8_FIRST_CALLER,
};

/* From a frame pointer to the caller's stack pointer, as frame_pointer_rule() has it. */
#define V8_FRAME_LINK_SIZE 16

static inline __u32 v8_mark(__u64 cfa, __u64 return_address)
{
	return (__u32)cfa ^ (__u32)return_address * 0x9e3779b1u;
}

/* With a key, `place` is an offset in the machine code or the bytecode, or this. */
#define V8_SOMEWHERE (-2)

/* Without a key, it is one of these. */
enum v8_other_frame {
	V8_NO_FRAME,
	V8_STUB,
	V8_WASM,
	V8_REGEXP,
	V8_UNREAD,
};

/* Optimized code ends with its exits for deoptimization: those of checks, then those of calls. */
#define V8_EAGER_EXIT_SIZE 4

enum v8_tier {
	V8_INTERPRETED, /* or a builtin, which has no script */
	V8_BASELINE,
	V8_OPTIMIZED,
};

/*
 * A description comes in parts, a record each, since it can have any size. Long contents take
 * several parts of one kind. A record's `fingerprint` is the number of parts before it.
 */
enum v8_part_kind {
	V8_CODE,      /* comes first. `number` is an enum v8_tier */
	V8_POSITIONS, /* in the source, by offset in the code */
	V8_INLININGS,
	V8_BASELINE_SIZES, /* of the machine code for each bytecode */
	V8_BYTECODE,
	V8_BODY, /* Maglev's, like the next two */
	V8_RELOCATIONS,
	V8_EXITS,    /* `number` is their offset, and `address` that of the instructions' end */
	V8_FUNCTION, /* first the code's own, and then those that are inlined */
	V8_RANGE,    /* that function's: `number` is the start in the source, `address` the end */
	V8_NAME,
	V8_INFERRED_NAME,
	V8_CODE_END,

	/* These have a script's key, which is also the `address` of its V8_FUNCTIONs. */
	V8_SCRIPT, /* `number` is added to its lines */
	V8_SCRIPT_NAME,
	V8_SOURCE_URL,
	V8_SOURCE,
	V8_SOURCE_HEAD, /* of one that cannot move: `number` characters are at `address` */
	V8_SCRIPT_END,
};

/* The contents follow. */
struct v8_part {
	__u8 kind;
	__u8 width; /* of a character */
	__u8 is_unread;
	__u8 unused;
	__u32 number;
	__u64 address;
} __attribute__((may_alias));
