/*
 * Reads dicts, attributes and numbers of a running interpreter. They may change meanwhile, so each
 * object's type is checked, and each loop has a bound. An address of 0 is "none".
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bpf/runtime/python/shared.h"

/* Its state is that of a reader, which keeps the pages, so it is for one moment. */
struct python_heap {
	struct walker_state *state;
	const struct python_process *process;
	uint32_t items_left; /* that may yet be looked at, in all dicts together */
};

struct python_items {
	uint64_t entry, values; /* the next ones. `values` is 0 where the entries hold them */
	uint32_t left, entry_size;
};

/* It has none unless that is a dict. */
struct python_items python_dict_items(struct python_heap *heap, uint64_t dict);
/* Those of an instance of a class, or of a module. */
struct python_items python_attributes(struct python_heap *heap, uint64_t object);

/* Returns false at the end. It skips deleted items. */
bool python_next_item(struct python_heap *heap, struct python_items *items, uint64_t *key,
		      uint64_t *value);

/* The value under a key that is a str. */
uint64_t python_find_item(struct python_heap *heap, struct python_items items, const char *key);

/* The caller frees it. NULL unless that is a str. */
char *python_str(struct python_heap *heap, uint64_t object);

/* 0 unless that is an int from 1 up to 2^30. */
uint32_t python_small_int(struct python_heap *heap, uint64_t object);
