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

/* Start with the first four, and the rest zeros. */
struct triggers {
	struct bpf_program *program;
	volatile struct ticks *ticks; /* MAX_STREAMS for each possible CPU */
	uint32_t cpu_count;
	bool may_rest; /* see bpf/programs/rest.h */
	VEC(struct attachment) attachments;
	uint64_t lost_to_rests;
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

/* Stops and starts the clock on each CPU, as the program has asked. */
void triggers_follow_rests(struct triggers *triggers);

/* The samples for which the program never ran. */
void triggers_add_losses(const struct triggers *triggers, uint32_t index,
			 struct sampler_losses *sum);
