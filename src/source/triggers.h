/* The perf events that run the BPF program: one for each sampled counter on each CPU. */
#pragma once

#include "bpf/records.h"
#include "source/counter.h"

struct bpf_program;

struct trigger {
	const struct counter *counter; /* NULL if this one is not in use */
	uint32_t hz;
};

struct attachment {
	uint32_t trigger, cpu;
	int fd;
	struct bpf_link *link; /* owns the descriptor */
};

/* Start with the program, and the rest zeros. */
struct triggers {
	struct bpf_program *program;
	struct trigger list[MAX_EVENTS]; /* samples carry the index */
	vec_u32 cpus;
	VEC(struct attachment) attachments;
	bool are_enabled;
};

void triggers_deinit(struct triggers *triggers);

/* A failure leaves nothing of it behind. */
int triggers_add(struct triggers *triggers, uint32_t index, struct trigger trigger,
		 struct error *err);
void triggers_remove(struct triggers *triggers, uint32_t index);
void triggers_enable(struct triggers *triggers, bool enabled);

/* For a CPU that is new, or has been off line: the kernel does not revive its events. */
int triggers_renew_cpu(struct triggers *triggers, uint32_t cpu, struct error *err);
