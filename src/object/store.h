/*
 * Opens the files that processes have mapped, and keeps them open, so that they can be read after
 * they are deleted or their container is gone. Copies of one file share one object.
 */
#pragma once

#include "object/mapped_file.h"
#include "object/object.h"

struct object_store;

struct object_store *object_store_new(void);
void object_store_free(struct object_store *store);

typedef int object_finder(void *context, struct object_store *store,
			  const struct object_request *request, struct object **out,
			  struct error *err);

/* For a recording whose processes are gone: `finder` then stands in for object_store_open(). */
void object_store_set_finder(struct object_store *store, object_finder *finder, void *context);

/* Whether the ids in requests are those of tasks that may be running. */
bool object_store_is_live(const struct object_store *store);

/* The store owns the object. Fails with -ENOEXEC for a file that is not ELF. */
int object_store_open(struct object_store *store, const struct object_request *request,
		      struct object **out, struct error *err);

bool request_maps_code_of(const struct object_request *request, const struct object *object);

/*
 * For a finder: the library that a request maps from inside a zip. Fails with -ENOEXEC, and leaves
 * `out` alone, if there is none.
 */
int object_store_open_member(struct object_store *store, const struct object_request *request,
			     int zip_fd, struct object **out, struct error *err);

/* Takes over an object that was opened by other means. Its root is ours. */
struct object *object_store_adopt(struct object_store *store, struct object *object);

/* The same, but it returns the store's copy of that file if there is one. */
struct object *object_store_adopt_once(struct object_store *store, struct object *object);

uint32_t object_store_highest_id(const struct object_store *store);

/* NULL for an id that is free. */
struct object *object_store_get(const struct object_store *store, uint32_t id);

/* Closes those that are marked, by id. Nothing may refer to them any more: the ids are reused. */
void object_store_drop(struct object_store *store, const bool *is_dropped);

/* Just finds the file. Returns a descriptor for the caller to close, or -1. */
int object_store_open_file(const struct object_store *store, const struct object_request *request);

#define VDSO_PATH "[vdso]"

/* A copy of our own vdso, or -1. */
int object_open_own_vdso(void);

/* The kernel's vdso for 64-bit processes, or NULL. */
struct object *object_store_vdso(struct object_store *store);
