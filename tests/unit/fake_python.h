/* The memory of a CPython 3.12 in which one thread runs `outer`, which has called `inner`. */
#pragma once

#include <stddef.h>
#include <string.h>

#include "runtime/python/offsets.h"

#define FAKE_THREAD_POINTER 0x7000
#define FAKE_CODE_TYPE 0xc0de

struct fake_text {
	uint64_t head[2], length, hash, state;
	char data[88];
};

struct fake_code {
	uint64_t references, type;
	int32_t before[13], first_line;
	uint64_t between[5], file, name, qualified_name, line_table, after[6];
	uint8_t bytecode[8];
};

struct fake_frame {
	uint64_t code, previous, between[5], instruction;
	uint8_t before[6], owner;
};

struct fake_python {
	uint64_t runtime[6], interpreter[10], thread[18], c_frame[2];
	struct fake_frame inner, outer, entry;
	struct fake_code codes[2];
	struct fake_text names[2], file;
	struct {
		uint64_t head[2], length, hash;
		uint8_t data[8];
	} line_table;
};

#define ADDRESS(field) ((uintptr_t) & (field))

static inline struct fake_text fake_text_of(const char *ascii)
{
	struct fake_text text = { .length = strlen(ascii), .state = 0x64 };

	memcpy(text.data, ascii, text.length);
	return text;
}

static inline struct runtime_process fake_python_init(struct fake_python *p)
{
	struct python_process process = { ADDRESS(p->runtime), .code_type = FAKE_CODE_TYPE };
	struct runtime_process facts = { .walker = WALKER_python };
	const uint64_t type[] = { [4] = offsetof(struct fake_code, bytecode) };

	*p = (struct fake_python){
		.runtime[5] = ADDRESS(p->interpreter),
		.interpreter[9] = ADDRESS(p->thread),
		.thread = { [2] = ADDRESS(p->interpreter),
			    [7] = ADDRESS(p->c_frame),
			    [17] = FAKE_THREAD_POINTER },
		.c_frame[0] = ADDRESS(p->inner),
		.inner = { ADDRESS(p->codes[0]), ADDRESS(p->outer),
			   .instruction = ADDRESS(p->codes[0].bytecode[2]) },
		.outer = { ADDRESS(p->codes[1]), ADDRESS(p->entry),
			   .instruction = ADDRESS(p->codes[1].bytecode[0]) },
		.entry.owner = 3,
		.names = { fake_text_of("inner"), fake_text_of("outer") },
		.file = fake_text_of("job.py"),
		/* Two instructions, each one line further. */
		.line_table = { .length = 6, .data = { 0xd8, 0, 0, 0xd8, 0, 0 } },
	};
	for (int i = 0; i < 2; i++)
		p->codes[i] = (struct fake_code){ .type = FAKE_CODE_TYPE,
						  .first_line = 10 + 10 * i,
						  .file = ADDRESS(p->file),
						  .qualified_name = ADDRESS(p->names[i]),
						  .line_table = ADDRESS(p->line_table) };
	python_offsets_of(12, (struct bytes){ 0 },
			  (struct bytes){ (const uint8_t *)type, sizeof(type) }, &process.offsets);
	memcpy(facts.facts, &process, sizeof(process));
	return facts;
}
