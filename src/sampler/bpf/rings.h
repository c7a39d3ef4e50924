/* Reads the BPF program's rings, and joins each sample with its stack pages. */
#pragma once

#include "event/queue.h"

struct bpf_rings;

struct bpf_rings *bpf_rings_new(uint32_t cpu_count, uint64_t ring_size);
void bpf_rings_free(struct bpf_rings *rings);

/* Borrows the map, and adds it to `epoll_fd`. */
int bpf_rings_add(struct bpf_rings *rings, int map_fd, int epoll_fd, struct error *err);

void bpf_rings_drain(struct bpf_rings *rings, struct event_queue *queue);

/* The event points into `frames`, and lacks what follows them. */
struct event bpf_sample_event(const struct sample_record *record, const void *frames);
