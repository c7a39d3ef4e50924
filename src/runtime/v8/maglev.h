/*
 * Maglev's code has no table of source positions. But each call and each check has an exit for
 * deoptimization, and V8 notes the position of those.
 */
#pragma once

#include "base/cursor.h"
#include "base/vec.h"

/* A source position has a bit for code that is no JavaScript, and two numbers, each plus 1. */
#define V8_POSITION_OFFSET(position) ((uint32_t)((position) >> 1 & 0x3fffffff))
#define V8_POSITION_INLINING(position) ((uint32_t)((position) >> 31 & 0xffff))

static inline uint64_t v8_position(uint32_t offset, uint32_t inlining)
{
	return (uint64_t)(inlining + 1) << 31 | ((offset + 1) & 0x3fffffff) << 1;
}

/* It may hold anything. */
struct v8_maglev_code {
	struct bytes body; /* the instructions, and then the table of safepoints */
	struct bytes relocations;
	uint32_t exits_offset, safepoints_offset;
	uint32_t count_offset; /* in the header of the safepoints */
};

struct v8_point {
	uint64_t offset; /* of the instruction's last byte */
	uint64_t position;
};

typedef VEC(struct v8_point) v8_points;

/* Appends them in the order of their offsets. */
void v8_maglev_points(const struct v8_maglev_code *code, v8_points *points);
