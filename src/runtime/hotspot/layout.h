/* Where a JVM keeps what, from the tables in which libjvm.so describes its own structures. */
#pragma once

#include "object/object.h"
#include "runtime/hotspot/memory.h"

#define HOTSPOT_NEWEST_VERSION 25
#define HOTSPOT_EXPORT_COUNT 12

/* The addresses of libjvm.so's variables. */
struct hotspot_symbols {
	uint64_t exports[HOTSPOT_EXPORT_COUNT];
	uint64_t stub_list; /* 0 if it is stripped */
};

/* Returns false if it has no such tables, as OpenJ9's has not. */
bool hotspot_symbols_read(const struct object *object, uint64_t bias,
			  struct hotspot_symbols *symbols);

/* Beside the hotspot_offsets. These are offsets of fields, and the addresses of static ones. */
struct hotspot_layout {
	unsigned version, excess; /* see hotspot_unsigned() */

	/* The code cache. Java 8 has one heap, and later ones have an array of them. */
	uint64_t heaps, array_length, array_data;
	uint64_t heap_memory, heap_map, heap_shift, space_start, space_end;
	uint64_t call_stub_return, interpreter, queue_buffer, queue_end;
	uint64_t codelet_size, codelet_name;
	uint64_t java_heap, collections;

	/* An nmethod's. They differ most: see compiled.c. */
	uint64_t method, metadata, scopes, places, places_end;
	uint64_t data, immutable, immutable_size, mutable, mutable_size, relocation_size;
	uint64_t place_size, place_offset, place_scope;

	uint64_t method_flags,
		source_file; /* the latter is in the class up to Java 14, then in the pool */
	bool has_source_in_pool;

	/* For threads' names. */
	bool has_threads;
	uint64_t threads, list_length, list_data, next_thread;
	uint64_t os_thread, thread_id, thread_object;
	uint64_t thread_class, string_class, class_pool, fields, field_count;
	uint64_t heap_base, heap_oop_shift, flags, flag_count, flag_size, flag_name, flag_address;
};

/*
 * Returns false while the tables are not filled in, or cannot be read. If they are of no use, it
 * also sets `problem`, which the caller frees.
 */
bool hotspot_layout_read(struct hotspot_walk *walk, const struct hotspot_symbols *symbols,
			 struct hotspot_layout *layout, struct hotspot_offsets *offsets,
			 char **problem);

/* Whether it can be read, and has not even begun to make its code cache. */
bool hotspot_is_idle(struct hotspot_walk *walk, const struct hotspot_layout *layout);

/* Sets the rest of the facts, and the range. Returns false until the JVM has made its interpreter.
 */
bool hotspot_locate_code(struct hotspot_walk *walk, const struct hotspot_layout *layout,
			 struct runtime_process *process);
