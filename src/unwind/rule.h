/* Converts between full CFI rows and the compact rules that the kernel side follows. */
#pragma once

#include "bpf/tables.h"
#include "unwind/cfi.h"

/* RULE_COMPLEX if the row has no compact form. */
struct rule rule_from_row(const struct cfi_row *row);

/* For the rules that are found without CFI: RULE_ROOT, RULE_SP, RULE_FP and RULE_SIGNAL. */
struct cfi_row row_from_rule(struct rule rule);

static inline bool rule_equal(struct rule a, struct rule b)
{
	return a.kind == b.kind && a.guessed == b.guessed && a.fp_slot == b.fp_slot &&
	       a.offset == b.offset;
}

static inline uint64_t rule_to_bits(struct rule rule)
{
	return (union cell){ .row = rule }.bits;
}

static inline struct rule rule_from_bits(uint64_t bits)
{
	return (union cell){ .bits = bits }.row;
}
