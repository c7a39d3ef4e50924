/* The perf events that run the BPF program: one for each sampled counter on each CPU. */
#pragma once

#include "bpf/shared/ticks.h"
#include "sampler/sampler.h"

struct bpf_program;

struct attachment {
	uint32_t trigger, cpu;
	int fd;
	struct bpf_link *link; /* owns the descriptor */
};

/* Of one stream: the sums of struct ticks as last read, and what has been made of them. */
struct missed_ticks {
	uint64_t skipped, displaced, delayed;
	uint64_t busy, throttled;
};

/* Start with the first three, and the rest zeros. */
struct triggers {
	struct bpf_program *program;
	volatile struct ticks *ticks; /* MAX_STREAMS for each possible CPU */
	uint32_t cpu_count;
	VEC(struct attachment) attachments;
	struct missed_ticks missed[MAX_STREAMS];
	bool are_enabled;
};

#define ANY_TRIGGER UINT32_MAX
#define ANY_CPU UINT32_MAX

void triggers_deinit(struct triggers *triggers);

/* A CPU that is off line is passed over. */
int triggers_attach(struct triggers *triggers, uint32_t index, struct trigger trigger, uint32_t cpu,
		    struct error *err);
void triggers_detach(struct triggers *triggers, uint32_t index, uint32_t cpu);
void triggers_enable(struct triggers *triggers, bool enabled);
void triggers_set_period(struct triggers *triggers, uint32_t index, uint64_t period_ns);

/* The samples for which the program never ran. */
void triggers_add_losses(struct triggers *triggers, uint32_t index, uint32_t hz,
			 struct sampler_losses *sum);
