/* The BPF sampler's part for blocked time: its hooks, and the waits that span a start or an end. */
#pragma once

#include "sampler/sampler.h"

struct sampler_bpf;

/* Before the load. Without `samples_off_cpu`, none of this part is loaded. */
void bpf_off_cpu_configure(struct sampler_bpf *program, const struct sampler_options *options);
int bpf_off_cpu_attach(struct sampler_bpf *program, struct error *err);

void bpf_off_cpu_enable(struct sampler_bpf *program, bool enabled, uint64_t now_ns);

/* See sampler_take_open_waits(). */
void bpf_off_cpu_take_open(struct sampler_bpf *program, struct wait_bucket *buckets,
			   uint64_t until_ns, const struct open_wait_handler *handler);
