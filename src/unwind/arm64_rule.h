/* Packs a frame of arm64 into a compact rule. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bpf/shared/tables.h"

/* In bytes. The places are offsets from the CFA, and count only where the register is saved. */
struct frame_shape {
	enum rule_kind kind; /* RULE_SP or RULE_FP */
	int64_t size;	     /* from that register to the CFA */
	bool saves_link, saves_fp;
	int64_t link_at, fp_at;
};

/* RULE_COMPLEX if it has no compact form. */
struct rule rule_from_shape(struct frame_shape shape);
