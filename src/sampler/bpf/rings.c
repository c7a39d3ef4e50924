#include "sampler/bpf/rings.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <sys/epoll.h>

#include "sampler/counter.h"

/* The pages that have arrived for the next sample of a CPU's context. */
struct partial_copy {
	uint64_t time_ns;
	VEC(struct stack_page) pages;
};

struct bpf_rings {
	VEC(struct ring_buffer *) readers;
	VEC(struct partial_copy) copies; /* by CPU and context */
	uint64_t ring_size, batch_size;
	struct event_queue *queue; /* during a drain */
};

struct bpf_rings *bpf_rings_new(uint32_t cpu_count, uint64_t ring_size)
{
	struct bpf_rings *rings = xcalloc(1, sizeof(*rings));

	rings->ring_size = ring_size;
	vec_extend_to(&rings->copies, (size_t)cpu_count * CONTEXT_COUNT);
	return rings;
}

void bpf_rings_free(struct bpf_rings *rings)
{
	if (!rings)
		return;
	vec_for_each(reader, &rings->readers)
		ring_buffer__free(*reader);
	vec_for_each(copy, &rings->copies)
		vec_free(&copy->pages);
	vec_free(&rings->readers);
	vec_free(&rings->copies);
	free(rings);
}

static void add_page(struct partial_copy *copy, const struct stack_page_record *record)
{
	vec_reserve(&copy->pages, copy->pages.count + 1);
	struct stack_page *page = &copy->pages.items[copy->pages.count++];

	page->address = record->address;
	memcpy(page->bytes, record->bytes, sizeof(page->bytes));
}

static uint32_t kernel_frame_limit(void)
{
	static long limit;

	limit = limit ?: counter_max_stack();
	return limit;
}

struct event bpf_sample_event(const struct sample_record *record, const void *frames)
{
	const uint64_t *words = frames;
	struct event event = {
		.kind = EVENT_SAMPLE,
		.time_ns = record->header.time_ns,
		.pid = record->pid,
		.tid = record->tid,
	};
	struct sample_event *sample = &event.sample;

	*sample = (struct sample_event){
		.cpu = record->header.cpu,
		.stream = record->stream,
		.weight = record->weight,
		.wait_start_ns = record->wait_start_ns,
		.waker_ns = record->waker_ns,
		.is_waker = record->stream == WAKER_STREAM,
		.uid = record->uid,
		.host_pid = record->host_pid,
		.image = record->image,
		.cgroup_id = record->cgroup_id,
		.kernel_frames = words,
		.user_frames = words + record->kernel_frames,
		.kernel_count = record->kernel_frames,
		.user_count = record->user_frames,
		.kernel_cut =
			record->kernel_frames && record->kernel_frames >= kernel_frame_limit(),
		.end = record->end,
		.layout = record->layout,
		.code_pages = record->code_pages,
		.copy_refused = record->copy_refused,
		.stack.is_threads_own = record->on_own_stack,
		.stack.is_32_bit = record->end == WALK_32_BIT,
		.hint = record->hint,
		.is_kernel_thread = record->is_kernel_thread,
		.is_bystander = record->is_bystander,
		.in_interrupt = record->in_interrupt,
	};
	memcpy(sample->process_name, record->process_name, COMM_SIZE);
	memcpy(sample->thread_name, record->thread_name, COMM_SIZE);
	return event;
}

static void add_sample(struct bpf_rings *rings, const struct partial_copy *copy,
		       const struct sample_record *record, size_t size)
{
	struct event event = bpf_sample_event(record, record + 1);
	struct sample_event *sample = &event.sample;
	const void *rest = sample->user_frames + sample->user_count;

	if (record->in_work_item)
		memcpy(sample->workqueue, rest, WORKQUEUE_NAME_SIZE - 1);
	if (record->handed_over) {
		sample->registers = rest;
		sample->stack.pages = copy->pages.items;
		sample->stack.count = copy->pages.count;
		rest = sample->registers + 1;
	}
	if (!record->in_work_item)
		sample->sections =
			(struct bytes){ rest, (const char *)record + size - (const char *)rest };
	event_queue_add(rings->queue, &event);
}

static int take_record(void *context, void *record, size_t size)
{
	struct bpf_rings *rings = context;
	const struct record_header *header = record;
	struct partial_copy *copy =
		&rings->copies.items[header->cpu * CONTEXT_COUNT + header->context];

	/* Pages of another time belong to an earlier sample, or to one that was lost. */
	if (copy->time_ns != header->time_ns)
		copy->pages.count = 0;
	copy->time_ns = header->time_ns;
	if (header->kind == RECORD_STACK_PAGE) {
		add_page(copy, record);
	} else if (header->kind == RECORD_RUNTIME) {
		const struct runtime_record *sent = record;

		event_queue_add(rings->queue,
				&(struct event){ EVENT_RUNTIME, header->time_ns, sent->pid,
						 sent->tid, .runtime = sent });
	} else {
		add_sample(rings, copy, record, size);
		copy->pages.count = 0;
	}
	/* A busy ring never runs dry. After its whole size, all that was in it has been read. */
	rings->batch_size += size;
	return rings->batch_size > rings->ring_size ? -EAGAIN : 0;
}

int bpf_rings_add(struct bpf_rings *rings, int map_fd, int epoll_fd, struct error *err)
{
	/* Level-triggered, any record would wake us, and not only those that ask to. */
	struct epoll_event woken = { .events = EPOLLIN | EPOLLET };
	struct ring_buffer *reader = ring_buffer__new(map_fd, take_record, rings, NULL);

	if (!reader)
		return error_from_errno(err, "cannot map the sample buffer");
	vec_push(&rings->readers, reader);
	if (epoll_ctl(epoll_fd, EPOLL_CTL_ADD, map_fd, &woken) < 0)
		return error_from_errno(err, "cannot watch the sample buffer");
	return 0;
}

void bpf_rings_drain(struct bpf_rings *rings, struct event_queue *queue)
{
	rings->queue = queue;
	vec_for_each(reader, &rings->readers) {
		rings->batch_size = 0;
		ring_buffer__consume(*reader);
	}
	rings->queue = NULL;
}
