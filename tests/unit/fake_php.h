/* The memory of a PHP 8.3 process, in which {main} has called Shop::sell, and that strlen. */
#pragma once

#include "bpf/runtime/php/walk.h"
#include "runtime/php/build.h"
#include "walker/watch.h"

#define ADDRESS(object) ((uint64_t)(uintptr_t)(&(object)))

extern const struct watched_runtime php_watched;

struct fake_string {
	struct php_string head;
	char text[PHP_USUAL_TEXT_SIZE];
};

struct fake_opline {
	uint8_t operands[PHP_OPLINE_LINE];
	uint32_t line, opcode;
};

/* A zend_op_array, field by field as PHP 8.3 declares it. */
struct fake_function {
	struct php_function_head head;
	uint64_t prototype;
	uint32_t argument_count, required_count;
	uint64_t arguments, attributes, cache;
	uint32_t temporaries, cache_size, variable_count, opline_count;
	uint64_t oplines, statics[2], variables, references;
	uint32_t live_range_count, try_count;
	uint64_t live_ranges, tries, file;
	uint32_t first_line, last_line;
	uint64_t rest[10];
};

struct fake_php {
	struct php_stack stack;
	struct php_frame main_frame, method_frame, internal_frame;
	struct fake_function main, method, internal;
	uint64_t class[2];
	struct fake_opline main_oplines[1], method_oplines[2];
	struct fake_string file, class_name, method_name, internal_name;
};

static inline uint64_t fake_string(struct fake_string *string, const char *text)
{
	string->head = (struct php_string){ 1, PHP_IS_STRING, 0, strlen(text) };
	memcpy(string->text, text, strlen(text) + 1);
	return ADDRESS(*string);
}

static inline struct runtime_process fake_php_init(struct fake_php *p)
{
	struct runtime_process process = { .walker = WALKER_php };

	memset(p, 0, sizeof(*p));
	p->main_oplines[0].line = 30;
	p->method_oplines[0].line = 11;
	p->method_oplines[1].line = 12;
	p->class[1] = fake_string(&p->class_name, "Shop");
	p->main = (struct fake_function){ { .type = PHP_USER_FUNCTION },
					  .opline_count = 1,
					  .oplines = ADDRESS(p->main_oplines),
					  .file = fake_string(&p->file, "/srv/index.php") };
	p->method = (struct fake_function){ { PHP_USER_FUNCTION,
					      .name = fake_string(&p->method_name, "sell"),
					      .class = ADDRESS(p->class) },
					    .opline_count = 2,
					    .oplines = ADDRESS(p->method_oplines),
					    .file = p->main.file,
					    .first_line = 10 };
	p->internal.head.type = PHP_INTERNAL_FUNCTION;
	p->internal.head.name = fake_string(&p->internal_name, "strlen");
	p->main_frame = (struct php_frame){ p->main.oplines, .function = ADDRESS(p->main),
					    .flags = PHP_CALL_TOP };
	p->method_frame = (struct php_frame){ p->method.oplines, .function = ADDRESS(p->method),
					      .previous = ADDRESS(p->main_frame) };
	p->internal_frame = (struct php_frame){ .function = ADDRESS(p->internal),
						.previous = ADDRESS(p->method_frame) };
	p->stack.frame = ADDRESS(p->internal_frame);
	*(struct php_process *)process.facts =
		(struct php_process){ ADDRESS(p->stack.frame), *php_offsets_of_version(803) };
	return process;
}
