/*
 * What the steps through HotSpot's frames know of a JVM, and what they say of each frame.
 *
 * All generated code lies in the *code cache*, in *blobs*. A blob is an *nmethod*, which is one
 * compiled method with those inlined into it, or the interpreter, or holds *stubs*.
 */
#pragma once

#include "bpf/walker/shared.h"

#define HOTSPOT_MAX_HEAPS 4
#define HOTSPOT_MAX_HEADER 512 /* of an nmethod, or of a ConstMethod */

/* Of fields, from the VM's own tables. */
struct hotspot_offsets {
	__u8 segment_shift, block_size, block_is_used;
	__u8 has_pointers; /* for `code` and `deopt_handler`, which else are offsets in the blob */
	__u16 name, size, header_size, frame_size, frame_complete, code;
	__u16 nmethod_size, compile_id, stubs, deopt_handler, original_pc;
	__u16 const_method, const_method_size, constants, total_size, code_size, name_index;
	__u16 pool_size, pool_holder, class_name, symbol_length, symbol_body;
	__u16 bytecode_slot; /* in words below an interpreted frame's pointer */
};

/* Offsets count from the code cache's start, which is that of the stepped range. */
struct hotspot_process {
	__u64 collections; /* the address of their count */
	__u64 segment_maps[HOTSPOT_MAX_HEAPS];
	__u32 heap_starts[HOTSPOT_MAX_HEAPS]; /* rising; all ones for none */
	__u32 interpreter_start, interpreter_end;
	__u32 entries_start, entries_end; /* its code that builds frames, and calls JNI */
	__u32 call_stub_return;		  /* through which C++ calls Java */
	struct hotspot_offsets offsets;
};

/*
 * Each frame in the code cache gives a struct walked_frame. Its key is an address with one of these
 * in the low bits, and its flags are a *check*, by which to tell later whether the address still
 * holds the same.
 */
enum hotspot_kind {
	HOTSPOT_NOTHING,
	HOTSPOT_INTERPRETED, /* a Method; the place is a bytecode's index, or -1 */
	HOTSPOT_STUB,	     /* a blob; the place is an offset in it, as for all the following */
	HOTSPOT_CALLING,     /* an nmethod, at a return address */
	HOTSPOT_RUNNING,
	HOTSPOT_ENTERING, /* before its frame is complete */
	HOTSPOT_LEAVING,  /* after its frame is popped */
	HOTSPOT_PASSING,  /* on the way from it to a callee, so its frame follows */
};

#define HOTSPOT_KIND_MASK 7ull
