/* Tells the very files that names came from, since a build id is only a claim. */
#pragma once

#include "base/clock.h"
#include "object/object.h"

struct file_stamp {
	uint64_t device, inode, size, modified_ns, changed_ns;
};

/* It has no padding. */
struct object_stamp {
	struct file_stamp object, debug;
	uint64_t fingerprint;
};

static inline struct file_stamp file_stamp_of(const struct stat *status)
{
	return (struct file_stamp){ status->st_dev, status->st_ino, status->st_size,
				    timespec_ns(status->st_mtim), timespec_ns(status->st_ctim) };
}

static inline struct object_stamp object_stamp_of(const struct object *object)
{
	struct stat debug = { 0 };

	fstat(object->debug_fd, &debug);
	return (struct object_stamp){ file_stamp_of(&object->status), file_stamp_of(&debug),
				      object->fingerprint };
}
