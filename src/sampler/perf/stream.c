#include "sampler/perf/stream.h"

#include <errno.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "os/cpus.h"
#include "sampler/jitter.h"

#define MIN_RING_SIZE (64u << 10)
#define MIN_USUAL_COPY (16u << 10)
#define RECORD_OVERHEAD (4u << 10) /* at most, with its kernel frames */
#define MIN_RECORDS_IN_RING 3
#define RING_FILLS_PER_S 8
#define MAX_CPUS 8192

/* The start of a sample, and the whole of the other records that we read. */
union record_start {
	struct perf_event_header header;
	struct {
		uint64_t header, event_id, ip;
		uint32_t pid, tid;
		uint64_t time_ns;
	} sample;
	struct {
		uint64_t header, time_ns, event_id, stream_id;
		uint32_t pid, tid;
	} throttle;
	struct {
		uint64_t header, event_id, count;
	} lost;
};

DEFINE_AUTO(perf_stream_free, struct perf_stream *)

/* Each sample takes the room of a whole copy, however short its stack. */
static uint32_t choose_stack_size(const struct stream_options *options)
{
	uint64_t room = options->ring_size * RING_FILLS_PER_S / options->trigger.hz;

	if (options->stack_size)
		return options->stack_size;
	if (room > options->ring_size / MIN_RECORDS_IN_RING - RECORD_OVERHEAD)
		room = options->ring_size / MIN_RECORDS_IN_RING - RECORD_OVERHEAD;
	return room < MIN_USUAL_COPY   ? MIN_USUAL_COPY
	       : room < MAX_STACK_COPY ? room
				       : MAX_STACK_COPY;
}

static struct perf_event_attr sampling_attr(const struct stream_options *options)
{
	struct perf_event_attr attr = counter_attr(options->trigger.counter, options->trigger.hz);

	attr.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID |
			   PERF_SAMPLE_TIME | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD |
			   PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER |
			   (options->tells_cgroups ? PERF_SAMPLE_CGROUP : 0);
	attr.sample_id_all = 1;
	for (unsigned number = 0; number < REGISTER_COUNT; number++)
		attr.sample_regs_user |= UINT64_C(1) << PERF_REGISTER(number);
	attr.sample_stack_user = choose_stack_size(options) & ~(sizeof(uint64_t) - 1);
	attr.sample_max_stack = counter_max_stack();
	attr.exclude_callchain_user = 1;
	attr.exclude_kernel = attr.exclude_hv = attr.exclude_callchain_kernel =
		options->omits_kernel;
	attr.use_clockid = 1;
	attr.clockid = CLOCK_MONOTONIC;
	return attr;
}

/* Its owner is an event on ourselves, which lasts, and lets perf_stream_flush() write a record. */
int perf_stream_add_cpu(struct perf_stream *stream, uint32_t cpu, struct error *err)
{
	const struct stream_options *options = &stream->options;
	struct perf_event_attr attr = perf_ring_attr(perf_dummy_attr(), options->ring_size);
	struct stream_ring added = { 0 };

	vec_for_each(ring, &stream->rings)
		if (ring->ring.cpu == cpu)
			return 0;
	attr.comm = 1;
	int fd = perf_event_open(&attr, OWN_THREAD, (int)cpu);
	int rc = fd < 0 ? error_from_errno(err, "cannot make a perf buffer for CPU %u", cpu)
			: perf_ring_map(&added.ring, fd, cpu, options->ring_size, options->epoll_fd,
					err);

	if (rc == 0)
		vec_push(&stream->rings, added);
	return rc;
}

static int open_rings(const struct stream_options *options, const vec_u32 *cpus,
		      struct perf_stream **out, struct error *err)
{
	AUTO(perf_stream_free) struct perf_stream *stream = xmalloc(sizeof(*stream));
	int rc = 0;

	*stream = (struct perf_stream){ *options, sampling_attr(options), .owner_tid = gettid() };
	for (size_t i = 0; rc == 0 && i < cpus->count; i++)
		rc = perf_stream_add_cpu(stream, cpus->items[i], err);
	if (rc == 0)
		*out = TAKE(stream);
	return rc;
}

int perf_stream_open(const struct stream_options *options, const vec_u32 *cpus,
		     struct perf_stream **out, struct error *err)
{
	struct stream_options tried = *options;
	uint64_t least = MIN_RING_SIZE;

	while (least < MIN_RECORDS_IN_RING * (uint64_t)(options->stack_size + RECORD_OVERHEAD))
		least *= 2;
	for (tried.ring_size = tried.ring_size > least ? tried.ring_size : least;;
	     tried.ring_size /= 2) {
		int rc = open_rings(&tried, cpus, out, err);

		if (rc != -ENOBUFS && rc != -ENOMEM)
			return rc;
		if (options->is_size_fixed)
			return error_set(err, rc, "--buffer-size is too large: %s", err->text);
		if (tried.ring_size == least)
			return rc;
	}
}

void perf_stream_free(struct perf_stream *stream)
{
	if (!stream)
		return;
	vec_for_each(ring, &stream->rings) {
		perf_ring_close(&ring->ring);
		intmap_deinit(&ring->event_by_tid);
	}
	vec_free(&stream->rings);
	free(stream);
}

int perf_stream_cover(struct perf_stream *stream, struct perf_scope scope, struct error *err)
{
	struct perf_event_attr *attr = &stream->attr;

	attr->inherit = stream->is_per_thread = scope.kind == SCOPE_THREAD;
	attr->inherit_thread = attr->inherit && stream->options.skips_forks;
	stream->goes_by_wall_time = scope.kind == SCOPE_ALL;
	if (!attr->freq && !stream->goes_by_wall_time && !stream->has_own_period)
		attr->sample_period = jitter_fixed_period(attr->sample_period);
	stream->has_own_period = true;
	vec_for_each(ring, &stream->rings) {
		int rc = perf_ring_add_feed(&ring->ring, attr, scope);

		if (rc < 0 && (rc != -ENODEV || cpu_is_online(ring->ring.cpu)))
			return counter_explain(stream->options.trigger.counter, ring->ring.cpu, rc,
					       err);
	}
	return 0;
}

void perf_stream_uncover(struct perf_stream *stream)
{
	vec_for_each(ring, &stream->rings)
		perf_ring_close_feeds(&ring->ring);
}

void perf_stream_enable(struct perf_stream *stream, bool enabled)
{
	vec_for_each(ring, &stream->rings)
		vec_for_each(fd, &ring->ring.feeds)
			ioctl(*fd, enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

bool perf_stream_set_period(struct perf_stream *stream, uint64_t period_ns)
{
	if (!stream->goes_by_wall_time)
		return false;
	vec_for_each(ring, &stream->rings)
		vec_for_each(fd, &ring->ring.feeds)
			ioctl(*fd, PERF_EVENT_IOC_PERIOD, &period_ns);
	return true;
}

/* A clock counts on in the kernel, and in tasks that end before its period does. */
uint64_t perf_stream_count(const struct perf_stream *stream)
{
	uint64_t sum = 0, count;

	vec_for_each(ring, &stream->rings)
		vec_for_each(fd, &ring->ring.feeds)
			sum += read(*fd, &count, sizeof(count)) == sizeof(count) ? count : 0;
	return sum;
}

/* Returns false for a record that is of no task. */
static bool describe(const union record_start *start, struct stream_record *record)
{
	record->type = start->header.type;
	if (record->type == PERF_RECORD_SAMPLE) {
		record->time_ns = start->sample.time_ns;
		record->event_id = start->sample.event_id;
		record->pid = start->sample.pid;
		record->tid = start->sample.tid;
		return true;
	}
	record->time_ns = start->throttle.time_ns;
	record->pid = start->throttle.pid;
	record->tid = start->throttle.tid;
	return record->type == PERF_RECORD_THROTTLE || record->type == PERF_RECORD_UNTHROTTLE;
}

static uint64_t list_ring(struct stream_ring *ring, uint32_t trigger, uint64_t until_ns,
			  stream_records *records)
{
	uint64_t head = perf_ring_head(&ring->ring), lost = 0;
	union record_start start;

	ring->is_quiet = ring->listed_until == head;
	for (; ring->listed_until < head; ring->listed_until += start.header.size) {
		struct stream_record record = {
			.position = ring->listed_until,
			.ring = ring,
			.trigger = trigger,
		};

		perf_ring_copy(&ring->ring, record.position, &start, sizeof(start));
		if (start.header.type == PERF_RECORD_LOST) {
			lost += start.lost.count;
			ring->may_owe_count = false;
		}
		if (!describe(&start, &record))
			continue;
		if (record.time_ns > until_ns)
			break;
		vec_push(records, record);
	}
	return lost;
}

uint64_t perf_stream_list(struct perf_stream *stream, uint32_t trigger, uint64_t until_ns,
			  stream_records *records)
{
	uint64_t lost = 0;

	vec_for_each(ring, &stream->rings)
		lost += list_ring(ring, trigger, until_ns, records);
	return lost;
}

/* A thread with two events on a CPU is fully sampled by each, so we keep the one that fires first.
 */
bool perf_stream_is_double(const struct perf_stream *stream, const struct stream_record *record)
{
	struct intmap *events = &record->ring->event_by_tid;

	if (!stream->may_overlap)
		return false;
	if (!intmap_get(events, record->tid))
		intmap_put(events, record->tid, record->event_id);
	return intmap_get(events, record->tid) != record->event_id;
}

void perf_stream_forget_thread(struct perf_stream *stream, uint32_t tid)
{
	if (stream->may_overlap)
		vec_for_each(ring, &stream->rings)
			intmap_remove(&ring->event_by_tid, tid);
}

bool perf_stream_decode(const struct perf_stream *stream, const struct stream_record *record,
			uint8_t *spare, struct perf_sample *sample)
{
	struct bytes bytes = perf_ring_record(&record->ring->ring, record->position, spare);
	struct sample_event *out = &sample->event.sample;
	struct perf_sample_format format = { .attr = &stream->attr };

	if (!perf_sample_decode(sample, &format, bytes))
		return false;
	out->stream = record->trigger;
	if (!stream->attr.freq)
		out->weight = stream->attr.sample_period;
	/* It is the last field of those that we ask for. */
	if (stream->options.tells_cgroups)
		out->cgroup_id = bytes_uint_at(bytes, bytes.size - 8, 8);
	return true;
}

void perf_stream_release(struct perf_stream *stream)
{
	size_t largest = stream->attr.sample_stack_user + RECORD_OVERHEAD;

	vec_for_each(ring, &stream->rings)
		ring->may_owe_count |= perf_ring_release(&ring->ring, ring->listed_until, largest);
}

/* Setting our own name on that CPU makes the ring's event write a record. */
static bool write_record_on(uint32_t cpu)
{
	cpu_set_t usual[MAX_CPUS / CPU_SETSIZE], only[MAX_CPUS / CPU_SETSIZE] = { 0 };
	char name[COMM_SIZE];

	CPU_SET_S(cpu, sizeof(only), only);
	if (prctl(PR_GET_NAME, name) < 0 || sched_getaffinity(0, sizeof(usual), usual) < 0 ||
	    sched_setaffinity(0, sizeof(only), only) < 0)
		return false;
	prctl(PR_SET_NAME, name);
	sched_setaffinity(0, sizeof(usual), usual);
	return true;
}

bool perf_stream_flush(struct perf_stream *stream, bool of_all)
{
	bool has_written = false;

	vec_for_each(ring, &stream->rings) {
		if (!ring->may_owe_count || !(of_all || ring->is_quiet) ||
		    gettid() != stream->owner_tid)
			continue;
		ring->may_owe_count = !write_record_on(ring->ring.cpu);
		has_written |= !ring->may_owe_count;
		stream->may_lack_count |= of_all && ring->may_owe_count;
	}
	return has_written;
}
