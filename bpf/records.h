/* What the BPF program and user space exchange, beside the unwind tables. */
#pragma once

#include "tables.h"
#include "x86_64.h"

#define MAX_USER_FRAMES 8192
#define MAX_KERNEL_FRAMES 256
#define MAX_EVENTS 16
#define CPUS_PER_RING 16
#define COMM_SIZE 16
#define STACK_PAGE_SIZE 4096
#define MAX_STACK_PAGES 160

/* Flags in the top bits of a user frame, which is otherwise a return address. */
#define FRAME_EXACT (1ull << 63)   /* an interrupted instruction instead */
#define FRAME_GUESSED (1ull << 62) /* found without CFI */
#define FRAME_ADDRESS ((1ull << 57) - 1)

/* Why a walk ended. */
enum walk_end {
	WALK_GOES_ON,
	WALK_AT_ROOT,
	WALK_AT_ZERO, /* a return address of 0 */
	WALK_NO_USER_STACK,
	WALK_TOO_DEEP,
	WALK_STOPPED, /* by RULE_STOP */
	WALK_NO_FILE,
	WALK_32_BIT,
	/* From here on, the sample is handed over. */
	WALK_COMPLEX_RULE,
	WALK_BAD_STACK,
	/* From here on, user space can also mend the tables, and is woken. */
	WALK_NO_RULE,
	WALK_NO_ROWS,
	WALK_NO_REGION,
	WALK_NO_LAYOUT,
};

enum record_kind {
	RECORD_STACK_PAGE,
	RECORD_SAMPLE,
};

struct record_header {
	__u32 kind;
	__u32 cpu;
	__u64 time_ns;
};

/* The pages of a handed-over stack precede their sample, with its CPU and time. */
struct stack_page_record {
	struct record_header header;
	__u64 address;
	__u8 bytes[STACK_PAGE_SIZE];
};

/* Registers by DWARF number, of which those in the bit mask `known` hold values. */
struct registers {
	__u64 value[REGISTER_COUNT];
	__u64 known;
};

/*
 * Followed by the kernel frames, then the user frames, then, if `handed_over`, the registers of
 * the last user frame.
 */
struct sample_record {
	struct record_header header;
	__u32 pid, tid;
	struct image_id image;
	struct layout_id layout; /* that the walk used; zeros if none */
	__u64 code_pages;
	__u64 weight;
	char process_name[COMM_SIZE];
	char thread_name[COMM_SIZE];
	__u16 kernel_frames, user_frames;
	__u8 event;
	__u8 end; /* enum walk_end */
	__u8 handed_over;
	__u8 copy_refused : 1; /* the budget or the ring had no room for the whole copy */
	__u8 on_own_stack : 1; /* the thread's, and not a fiber's */
};
_Static_assert(sizeof(struct sample_record) == 120, "shared with BPF");

enum selection {
	SELECT_PROCESSES,
	SELECT_THREADS,
	SELECT_NAMESPACE,
	SELECT_CGROUP,
};

/* Values of the `targets` map. */
enum target_state {
	TARGET_ACTIVE = 1,
	TARGET_AFTER_EXEC, /* our own child, which is not the command yet */
};

/* A perf event's cookie is its index, with this set if it fires at each occurrence. */
#define COOKIE_THIN_OUT 0x100

struct cpu_counters {
	__u64 lost_ring_full;
	__u64 unfollowed_tasks;
	__u64 unused[6]; /* a cache line for each CPU */
};
