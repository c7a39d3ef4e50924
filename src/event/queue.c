#include "event/queue.h"

#include <sys/param.h>

#define BLOCK_SIZE ((size_t)60 << 10)

/* The CPUs of one ring finish their samples a little out of order. */
#define MAX_PLACES_BACK 16

/* It is freed with the last of its events. While it is being filled, that counts as one. */
struct event_block {
	size_t holders, used, size;
	uint64_t words[];
};

static void release(struct event_block *block)
{
	if (block && !--block->holders)
		free(block);
}

static void *allocate(struct event_queue *queue, size_t size)
{
	struct event_block *block = queue->block;

	size = roundup(size, sizeof(uint64_t));
	if (!block || size > block->size - block->used) {
		release(block);
		block = queue->block = xmalloc(sizeof(*block) + MAX(size, BLOCK_SIZE));
		*block = (struct event_block){ .holders = 1, .size = MAX(size, BLOCK_SIZE) };
	}
	block->holders++;
	block->used += size;
	return (char *)block->words + block->used - size;
}

static size_t payload_size(const struct event *event)
{
	const struct sample_event *sample = &event->sample;

	switch (event->kind) {
	case EVENT_SAMPLE:
		return sizeof(uint64_t) * (sample->kernel_count + sample->user_count) +
		       (sample->registers ? sizeof(*sample->registers) : 0) +
		       sample->sections.size + sample->stack.count * sizeof(struct stack_page);
	case EVENT_MAP:
		return strlen(event->map.path) + 1 + event->map.build_id.size;
	case EVENT_KERNEL_CODE:
		return strlen(event->kernel_code.name) + 1;
	case EVENT_RUNTIME:
		return event->runtime->size;
	default:
		return 0;
	}
}

static const void *append(char **end, const void *bytes, size_t size)
{
	const void *copy = *end;

	if (size)
		*end = mempcpy(*end, bytes, size);
	return copy;
}

static void copy_event(struct event *copy, const struct event *event, size_t size)
{
	struct sample_event *sample = &copy->sample;
	char *end = (char *)(copy + 1);

	*copy = *event;
	if (event->kind == EVENT_MAP) {
		struct bytes id = event->map.build_id;

		copy->map.path = append(&end, event->map.path, size - id.size);
		copy->map.build_id.data = append(&end, id.data, id.size);
	} else if (event->kind == EVENT_KERNEL_CODE) {
		copy->kernel_code.name = append(&end, event->kernel_code.name, size);
	} else if (event->kind == EVENT_RUNTIME) {
		copy->runtime = append(&end, event->runtime, size);
	} else if (event->kind == EVENT_SAMPLE) {
		sample->kernel_frames = append(&end, sample->kernel_frames,
					       sample->kernel_count * sizeof(uint64_t));
		sample->user_frames =
			append(&end, sample->user_frames, sample->user_count * sizeof(uint64_t));
		if (sample->registers)
			sample->registers =
				append(&end, sample->registers, sizeof(struct registers));
		sample->sections.data = append(&end, sample->sections.data, sample->sections.size);
		sample->stack.pages = append(&end, sample->stack.pages,
					     sample->stack.count * sizeof(struct stack_page));
	}
}

struct event *event_queue_add(struct event_queue *queue, const struct event *event)
{
	size_t size = payload_size(event), count = queue->entries.count, at = count;
	struct event *copy = allocate(queue, sizeof(*copy) + size);
	struct queued_event *entries = vec_reserve(&queue->entries, count + 1);

	copy_event(copy, event, size);
	if (count <= MAX_PLACES_BACK || entries[count - MAX_PLACES_BACK].time_ns <= event->time_ns)
		for (; at && entries[at - 1].time_ns > event->time_ns; at--)
			entries[at] = entries[at - 1];
	entries[at] = (struct queued_event){ event->time_ns, copy, queue->block };
	queue->entries.count++;
	queue->bytes += sizeof(*copy) + size;
	return copy;
}

void event_queue_move(struct event_queue *to, struct event_queue *from)
{
	vec_reserve(&to->entries, to->entries.count + from->entries.count);
	vec_for_each(entry, &from->entries)
		to->entries.items[to->entries.count++] = *entry;
	to->bytes += from->bytes;
	from->entries.count = from->bytes = 0;
	release(TAKE(from->block));
}

static size_t end_of_run(const struct queued_event *entries, size_t at, size_t count)
{
	while (at + 1 < count && entries[at].time_ns <= entries[at + 1].time_ns)
		at++;
	return MIN(at + 1, count);
}

/* Each ring gives a sorted run, so merging the runs takes far fewer steps than qsort() would. */
static void sort(struct event_queue *queue)
{
	size_t count = queue->entries.count;

	while (end_of_run(queue->entries.items, 0, count) < count) {
		const struct queued_event *from = queue->entries.items;
		struct queued_event *to = vec_reserve(&queue->spare, count);
		__auto_type emptied = queue->entries;

		for (size_t at = 0; at < count;) {
			size_t left = at, middle = end_of_run(from, at, count), right = middle;

			for (size_t end = end_of_run(from, middle, count); at < end; at++)
				to[at] = right == end || (left < middle &&
							  from[left].time_ns <= from[right].time_ns)
						 ? from[left++]
						 : from[right++];
		}
		queue->entries = queue->spare;
		queue->entries.count = count;
		queue->spare = emptied;
	}
}

void event_queue_deliver(struct event_queue *queue, uint64_t until_ns, event_handler *handler,
			 void *context)
{
	sort(queue);
	size_t due = vec_rank(&queue->entries, time_ns, until_ns);
	struct queued_event *entries = queue->entries.items;

	for (size_t i = 0; i < due; i++) {
		handler(context, entries[i].event);
		queue->bytes -= sizeof(struct event) + payload_size(entries[i].event);
		release(entries[i].block);
	}
	queue->entries.count -= due;
	if (due)
		memmove(entries, entries + due, queue->entries.count * sizeof(*entries));
}

void event_queue_deinit(struct event_queue *queue)
{
	vec_for_each(entry, &queue->entries)
		release(entry->block);
	release(TAKE(queue->block));
	vec_free(&queue->entries);
	vec_free(&queue->spare);
}
