/* Keys that change when a file is replaced or written to. A build id would be only a claim. */
#pragma once

#include "base/clock.h"
#include "object/object.h"

struct file_stamp {
	uint64_t device, inode, size, modified_ns, changed_ns;
};

/* Of all the files that an object's names come from. It has no padding. */
struct object_stamp {
	struct file_stamp object, debug, supplement, package;
	uint64_t fingerprint;
};

static inline struct file_stamp file_stamp_of(const struct stat *status)
{
	return (struct file_stamp){ status->st_dev, status->st_ino, status->st_size,
				    timespec_ns(status->st_mtim), timespec_ns(status->st_ctim) };
}

/* All zeros for -1. */
static inline struct file_stamp file_stamp_at(int fd)
{
	struct stat status = { 0 };

	if (fd >= 0)
		fstat(fd, &status);
	return file_stamp_of(&status);
}

static inline struct object_stamp object_stamp_of(const struct object *object)
{
	return (struct object_stamp){ file_stamp_of(&object->status),
				      file_stamp_at(object->debug_fd),
				      file_stamp_at(object->supplement_fd),
				      file_stamp_at(object->package_fd), object->fingerprint };
}
