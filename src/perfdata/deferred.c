#include "perfdata/deferred.h"

#include <linux/perf_event.h>

#include "event/perf_record.h"

struct deferred_chain {
	uint64_t time_ns;
	uint32_t addresses;
};

struct exec_time {
	uint64_t pid, time_ns;
};

void deferred_chains_deinit(struct deferred_chains *deferred)
{
	pool_deinit(&deferred->addresses);
	vec_free(&deferred->chains);
	intmap_deinit(&deferred->by_cookie);
	vec_free(&deferred->execs);
}

void deferred_chains_add(struct deferred_chains *deferred, struct bytes record, uint64_t time_ns)
{
	struct cursor c = cursor_at(record, sizeof(struct perf_event_header));
	struct event event;

	if (perf_record_decode(record, &event) && event.kind == EVENT_EXEC)
		vec_push(&deferred->execs, (struct exec_time){ event.pid, time_ns });
	if (bytes_uint_at(record, 0, sizeof(uint32_t)) != PERF_RECORD_DEFERRED_CHAIN)
		return;
	uint64_t cookie = cursor_u64(&c), count = cursor_u64(&c);
	struct bytes addresses = cursor_take(&c, count * sizeof(uint64_t));

	if (c.failed || !count || count > UINT16_MAX)
		return;
	uint32_t id = pool_intern(&deferred->addresses, addresses.data, addresses.size);

	vec_push(&deferred->chains, (struct deferred_chain){ time_ns, id });
	intmap_put(&deferred->by_cookie, cookie, deferred->chains.count);
}

static int by_pid_and_time(const void *left, const void *right)
{
	const struct exec_time *a = left, *b = right;

	return ORDER(a->pid, b->pid) ?: ORDER(a->time_ns, b->time_ns);
}

void deferred_chains_finish(struct deferred_chains *deferred)
{
	vec_sort(&deferred->execs, by_pid_and_time);
}

/* For bsearch(). `span` is two exec_times, and equals any exec that lies between them. */
static int compare_with_span(const void *span, const void *exec)
{
	const struct exec_time *ends = span;

	return by_pid_and_time(&ends[0], exec) > 0 ? 1 : -(by_pid_and_time(&ends[1], exec) < 0);
}

struct bytes deferred_chains_find(const struct deferred_chains *deferred, uint64_t cookie,
				  const struct event *sample)
{
	size_t number = intmap_get(&deferred->by_cookie, cookie);

	if (!number)
		return (struct bytes){ 0 };
	const struct deferred_chain *chain = &deferred->chains.items[number - 1];
	const struct exec_time span[] = { { sample->pid, sample->time_ns + 1 },
					  { sample->pid, chain->time_ns } };
	struct pool_entry addresses = pool_get(&deferred->addresses, chain->addresses);

	/* A thread returns from an exec into another program than the one that called it. */
	if (deferred->execs.count && bsearch(span, deferred->execs.items, deferred->execs.count,
					     sizeof(*span), compare_with_span))
		return (struct bytes){ 0 };
	return (struct bytes){ addresses.bytes, addresses.size };
}
