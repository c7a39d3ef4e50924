/* Converts between full CFI rows and the compact rules that the kernel side follows. */
#pragma once

#include "bpf/shared/tables.h"
#include "unwind/cfi.h"

/* RULE_COMPLEX if the row has no compact form. */
struct rule rule_from_row(const struct cfi_row *row);

/* For the rules that are found without CFI: RULE_ROOT, RULE_SP, RULE_FP, RULE_REGISTER and
 * RULE_SIGNAL. */
struct cfi_row row_from_rule(struct rule rule);

/* The parts of row_from_rule() that each architecture implements. */
void rule_describe_frame(struct rule rule, struct cfi_rules *rules);
void rule_describe_signal_frame(struct cfi_rules *rules);

/* For a frame as Go lays it out, by RULE_SP or RULE_FP. The prologue made `first_size` of it. */
struct rule rule_of_go_frame(int32_t stack_size, int32_t first_size, enum rule_kind kind);

static inline struct cfi_rule cfi_saved_at(int64_t offset)
{
	return (struct cfi_rule){ .kind = CFI_AT_CFA_OFFSET, .offset = offset };
}

/* Whether the caller's stack pointer is the CFA. */
static inline bool row_has_usual_sp(const struct cfi_row *row)
{
	const struct cfi_rule *sp = &row->rules.registers[REGISTER_SP];

	/* Go's CFI states this default explicitly. */
	return sp->kind == CFI_UNCHANGED || (sp->kind == CFI_IS_CFA_OFFSET && !sp->offset);
}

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
