/* What instructions of any architecture do to a follower's path. */
#pragma once

#include "bpf/follow/state.h"

/* The includer defines these two. The first reads code or the stack, and returns 0 if it could. */
static inline long follow_read(struct follower *follower, void *to, __u32 size, __u64 address);
WALK_GLOBAL int follow_kind_of(struct follower *follower, __u64 address); /* enum code_kind */

/* 0 if it cannot be read. */
WALK_INLINE __u64 follow_peek(struct follower *follower, __u64 address)
{
	__u64 word;

	return follow_read(follower, &word, sizeof(word), address) ? 0 : word;
}

/* A register that is 0 is as good as lost, and nothing has its frame at that address. */
WALK_INLINE __u64 follow_sum(__u64 value, __s64 offset)
{
	return value ? value + offset : 0;
}

WALK_INLINE int follow_has_first_fp(const struct follower *follower)
{
	return follower->path.fp == follower->start.fp && !follower->path.fp_saved_at;
}

WALK_INLINE void follow_save_fp(struct follow_path *path, __u64 address)
{
	if (path->fp_saved_at)
		return;
	path->fp_saved_at = address;
	path->saved_fp = path->fp;
}

/* Loading the frame pointer from where it points takes a frame down. */
WALK_INLINE enum follow_flow follow_load_fp(struct follower *follower, __u64 address)
{
	struct follow_path *path = &follower->path;

	if (address && address == follower->start.fp && follow_has_first_fp(follower))
		return PATH_HAS_FRAME;
	if (address != path->fp_saved_at) {
		path->fp = follow_peek(follower, address);
		return PATH_GOES_ON;
	}
	path->fp = address ? path->saved_fp : 0;
	path->fp_saved_at = 0;
	return PATH_GOES_ON;
}

/* Sets the frame pointer to a place on the stack. Returns whether that makes a frame. */
WALK_INLINE int follow_point_fp(struct follower *follower, __u64 address)
{
	struct follow_path *path = &follower->path;

	path->fp = address;
	if (path->fp_saved_at)
		return address == path->fp_saved_at;
	return address && follower->start.fp &&
	       follow_peek(follower, address) == follower->start.fp;
}
