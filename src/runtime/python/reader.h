/* Runs the walk of bpf/runtime/python/walk.h in user space, on another process's memory. */
#pragma once

#include <stdint.h>

#include "base/memory.h"
#include "bpf/runtime/python/shared.h"

struct python_reader;

typedef void python_code_handler(void *context, const struct python_code_record *record);

/* It keeps the pages that it has read, so it is for one moment of one process. */
struct python_reader *python_reader_new(const struct python_process *process, uint32_t pid,
					uint32_t tid);
void python_reader_free(struct python_reader *reader);
DEFINE_AUTO(python_reader_free, struct python_reader *)

/* For a thread that is not running. The result lasts until the next call. */
const struct python_stack *python_reader_walk(struct python_reader *reader, uint64_t thread_pointer,
					      uint32_t max_depth, python_code_handler *handler,
					      void *context);

/* What the kernel could not read; NULL if the code object is gone. It lasts likewise. */
const struct python_code *python_reader_describe(struct python_reader *reader,
						 const struct python_code_record *record);

/* 0 if it cannot be read. */
uint64_t python_reader_word(struct python_reader *reader, uint64_t address);

/* The str at an address, which the caller frees; or NULL. */
char *python_reader_text(struct python_reader *reader, uint64_t address);

/* For the keys of code objects. */
uint64_t python_new_seed(void);
