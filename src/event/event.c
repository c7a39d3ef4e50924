#include "event/event.h"

static size_t payload_size(const struct event *event)
{
	const struct sample_event *sample = &event->sample;

	switch (event->kind) {
	case EVENT_SAMPLE:
		return sizeof(uint64_t) * (sample->kernel_count + sample->user_count) +
		       (sample->registers ? sizeof(*sample->registers) : 0) +
		       (sample->python ? python_stack_size(sample->python) : 0) +
		       sample->stack.count * sizeof(struct stack_page);
	case EVENT_MAP:
		return strlen(event->map.path) + 1 + event->map.build_id.size;
	case EVENT_KERNEL_CODE:
		return strlen(event->kernel_code.name) + 1;
	case EVENT_PYTHON_CODE:
		return python_record_size(event->python_code);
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

static struct event *copy_event(const struct event *event)
{
	size_t size = payload_size(event);
	struct event *copy = xmalloc(sizeof(*copy) + size);
	struct sample_event *sample = &copy->sample;
	char *end = (char *)(copy + 1);

	*copy = *event;
	if (event->kind == EVENT_MAP) {
		struct bytes id = event->map.build_id;

		copy->map.path = append(&end, event->map.path, size - id.size);
		copy->map.build_id.data = append(&end, id.data, id.size);
	} else if (event->kind == EVENT_KERNEL_CODE) {
		copy->kernel_code.name = append(&end, event->kernel_code.name, size);
	} else if (event->kind == EVENT_PYTHON_CODE) {
		copy->python_code = append(&end, event->python_code, size);
	} else if (event->kind == EVENT_SAMPLE) {
		sample->kernel_frames = append(&end, sample->kernel_frames,
					       sample->kernel_count * sizeof(uint64_t));
		sample->user_frames =
			append(&end, sample->user_frames, sample->user_count * sizeof(uint64_t));
		if (sample->registers)
			sample->registers =
				append(&end, sample->registers, sizeof(struct registers));
		if (sample->python)
			sample->python =
				append(&end, sample->python, python_stack_size(sample->python));
		sample->stack.pages = append(&end, sample->stack.pages,
					     sample->stack.count * sizeof(struct stack_page));
	}
	return copy;
}

static void append_owned(struct event_queue *queue, struct event *event)
{
	vec_push(&queue->entries,
		 (struct queued_event){ event->time_ns, queue->arrivals++, event });
	queue->bytes += sizeof(*event) + payload_size(event);
}

void event_queue_add(struct event_queue *queue, const struct event *event)
{
	append_owned(queue, copy_event(event));
}

void event_queue_move(struct event_queue *to, struct event_queue *from)
{
	vec_for_each(entry, &from->entries)
		append_owned(to, entry->event);
	from->entries.count = from->bytes = 0;
}

static int earliest_first(const void *left, const void *right)
{
	const struct queued_event *a = left, *b = right;

	return ORDER(a->time_ns, b->time_ns) ?: ORDER(a->arrival, b->arrival);
}

void event_queue_deliver(struct event_queue *queue, uint64_t until_ns, event_handler *handler,
			 void *context)
{
	vec_sort(&queue->entries, earliest_first);
	size_t due = vec_rank(&queue->entries, time_ns, until_ns);
	struct queued_event *entries = queue->entries.items;

	for (size_t i = 0; i < due; i++) {
		handler(context, entries[i].event);
		queue->bytes -= sizeof(struct event) + payload_size(entries[i].event);
		free(entries[i].event);
	}
	queue->entries.count -= due;
	if (due)
		memmove(entries, entries + due, queue->entries.count * sizeof(*entries));
}

void event_queue_deinit(struct event_queue *queue)
{
	vec_for_each(entry, &queue->entries)
		free(entry->event);
	vec_free(&queue->entries);
}
