/* What PHP's walker and user space exchange. */
#pragma once

#include "bpf/walker/shared.h"

/* The offsets that differ between versions. */
struct php_offsets {
	__u16 current_frame; /* in executor_globals */

	/* In a zend_op_array. Its first line follows its file. */
	__u16 opline_count, oplines, file;

	/* In a zend_generator. */
	__u16 generator_frame, generator_parent, generator_placeholder;
};

struct php_process {
	__u64 current_frame; /* the variable's address */
	struct php_offsets offsets;
} __attribute__((may_alias));

enum php_function_type {
	PHP_UNREAD_FUNCTION, /* not PHP's own */
	PHP_INTERNAL_FUNCTION,
	PHP_USER_FUNCTION,
	PHP_EVAL_CODE = 4,
};

enum php_text {
	PHP_NAME,
	PHP_CLASS,
	PHP_FILE,
	PHP_TEXT_COUNT
};

#define PHP_MAX_TEXT_SIZE 1024

/*
 * A description. Its texts follow it, in order.
 *
 * opcache keeps code in shared memory, of which a forked worker has only the pages that it has
 * touched. The kernel side cannot read the others, so it tells user space where to look.
 */
struct php_function {
	__u64 texts[PHP_TEXT_COUNT]; /* the addresses of zend_strings, or 0 */
	__u64 unread_class;	     /* the address of one whose name is not in `texts` */
	__u64 unread_function;	     /* likewise, with PHP_UNREAD_FUNCTION */
	__u32 first_line;
	__u16 sizes[PHP_TEXT_COUNT];
	__u8 type; /* enum php_function_type */
	__u8 lacks_texts;
} __attribute__((may_alias));

/* The flags of a walked frame. Its place is its line, or 0. An anchor ends those of a fiber. */
enum {
	PHP_ENTRY = 2,		/* it is the first that an execute_ex() runs */
	PHP_CALLED_FROM_C = 4,	/* an internal function, as a callback */
	PHP_RUNNING = 8,	/* it has called no other, so its saved opline may be an old one */
	PHP_LINE_IS_UNREAD = 16 /* the place is the low half of the line's address instead */
};

#define PHP_HIGH_ADDRESS_SHIFT 8 /* the flags have the rest of that address from this bit on */
