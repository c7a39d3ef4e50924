/* Who besides its owner can use a file or a folder. */
#pragma once

#include <sys/stat.h>

struct audience {
	mode_t bits; /* those of the group and of others; 0 for the owner alone */
	gid_t group; /* the one that the group's bits are for, where others lack them */
};

#define AUDIENCE_ALL ((struct audience){ .bits = S_IRWXG | S_IRWXO })

/*
 * Those who can read a file, or pass through a folder. It errs towards fewer: nobody where an ACL
 * shuts anyone out, and nobody for a pipe, whose source is unknown.
 */
struct audience audience_of(const char *path);

/* Those who are in both. */
struct audience audience_common(struct audience a, struct audience b);

/*
 * Gives a file or folder of ours the mode, less what would let in anyone outside the audience. It
 * moves the file to the audience's group if it may. Returns 0 or a negative errno.
 */
int audience_apply(struct audience audience, int fd, mode_t mode);
