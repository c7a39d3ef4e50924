/* One trigger of the perf sampler: a ring of copied stacks for each CPU, and what it loses. */
#pragma once

#include "event/perf_sample.h"
#include "sampler/perf_ring.h"
#include "sampler/sampler.h"

struct stream_options {
	struct trigger trigger;
	uint64_t ring_size;
	bool is_size_fixed;  /* else the rings shrink to what we may lock */
	uint32_t stack_size; /* 0 to choose one */
	bool omits_kernel, tells_cgroups;
	bool skips_forks; /* a thread's events pass on to new threads only; since Linux 5.13 */
	int epoll_fd;
};

struct stream_ring {
	struct perf_ring ring;
	uint64_t listed_until; /* a position */
	uint64_t throttled_ns; /* since when a selected task's event is; or 0 */
	bool may_owe_count;    /* the kernel tells of a loss only with the next record */
	bool is_quiet;	       /* it had nothing new when it was last listed */
	struct intmap
		event_by_tid; /* the id of the first event that fired, if events may overlap */
};

struct perf_stream {
	struct stream_options options;
	struct perf_event_attr attr; /* of its sampling events */
	VEC(struct stream_ring) rings;
	pid_t owner_tid;
	bool is_per_thread, goes_by_wall_time, has_own_period;
	bool may_lack_count; /* of a CPU that we may not run on */
	bool may_overlap;    /* a thread may have inherited events, and got its own too */
};

/* It has no events yet. Only the calling thread can perf_stream_flush() it. */
int perf_stream_open(const struct stream_options *options, const vec_u32 *cpus,
		     struct perf_stream **out, struct error *err);
void perf_stream_free(struct perf_stream *stream);

/* Adds disabled events on each of its CPUs. A thread's pass on to the tasks that it starts. */
int perf_stream_cover(struct perf_stream *stream, struct perf_scope scope, struct error *err);
void perf_stream_uncover(struct perf_stream *stream);

/* Adds a ring, unless there is one. */
int perf_stream_add_cpu(struct perf_stream *stream, uint32_t cpu, struct error *err);

void perf_stream_enable(struct perf_stream *stream, bool enabled);

/* As a sampler_type's set_period(). Its samples keep the weight of the nominal period. */
bool perf_stream_set_period(struct perf_stream *stream, uint64_t period_ns);

/* What its events have counted, with those that tasks have inherited. */
uint64_t perf_stream_count(const struct perf_stream *stream);

/* A record that is still in its ring. */
struct stream_record {
	uint64_t time_ns, position;
	struct stream_ring *ring;
	uint64_t event_id;
	uint32_t pid, tid;
	uint16_t type, trigger;
};

typedef VEC(struct stream_record) stream_records;

/* Appends the samples and throttlings up to a time. Returns how many records were lost. */
uint64_t perf_stream_list(struct perf_stream *stream, uint32_t trigger, uint64_t until_ns,
			  stream_records *records);

/* Whether a listed sample is from a second event on its thread. */
bool perf_stream_is_double(const struct perf_stream *stream, const struct stream_record *record);
void perf_stream_forget_thread(struct perf_stream *stream, uint32_t tid);

/* `spare` is as for perf_ring_record(). */
bool perf_stream_decode(const struct perf_stream *stream, const struct stream_record *record,
			uint8_t *spare, struct perf_sample *sample);

/* Gives the room of what was listed back to the kernel. */
void perf_stream_release(struct perf_stream *stream);

/*
 * Has the kernel tell the losses of the rings that have fallen quiet, or `of_all`. Returns whether
 * there may be any to list.
 */
bool perf_stream_flush(struct perf_stream *stream, bool of_all);
