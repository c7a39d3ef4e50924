#include "event/perf_sample.h"

#include "base/clock.h"

/* Older headers of the kernel lack these. */
#define FORMAT_LOST (1u << 4)
#define CONTEXT_USER_DEFERRED ((uint64_t)-640)
#define BRANCH_COUNTERS (1u << 19)

void perf_sample_deinit(struct perf_sample *sample)
{
	vec_free(&sample->readings);
	vec_free(&sample->kernel_frames);
	vec_free(&sample->user_frames);
	vec_free(&sample->pages);
}

static uint64_t word_if(struct cursor *c, uint64_t is_there, uint64_t otherwise)
{
	return is_there ? cursor_u64(c) : otherwise;
}

static void read_readings(struct perf_sample *sample, struct cursor *c, uint64_t format)
{
	const uint64_t times = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
	bool is_group = format & PERF_FORMAT_GROUP;
	uint64_t count = word_if(c, is_group, 1);

	cursor_take(c, is_group ? perf_fields_size(format, times) : 0);
	for (; count && !c->failed; count--) {
		struct perf_reading reading = { .total = cursor_u64(c) };

		cursor_take(c, is_group ? 0 : perf_fields_size(format, times));
		reading.id = word_if(c, format & PERF_FORMAT_ID, 0);
		cursor_take(c, perf_fields_size(format, FORMAT_LOST));
		if (reading.id)
			vec_push(&sample->readings, reading);
	}
}

/* simpleperf has already moved each return address back into its call. */
static void add_frame(struct perf_sample *sample, const struct perf_sample_format *format,
		      uint64_t context, uint64_t address)
{
	bool is_exact = format->is_simpleperf || !sample->user_frames.count;

	if (context == PERF_CONTEXT_KERNEL)
		vec_push(&sample->kernel_frames, address);
	else if (context == PERF_CONTEXT_USER)
		vec_push(&sample->user_frames,
			 (address > FRAME_ADDRESS ? 1 : address) | (is_exact ? FRAME_EXACT : 0));
}

static uint64_t context_of(uint16_t misc)
{
	switch (misc & PERF_RECORD_MISC_CPUMODE_MASK) {
	case PERF_RECORD_MISC_KERNEL:
		return PERF_CONTEXT_KERNEL;
	case PERF_RECORD_MISC_USER:
	case PERF_RECORD_MISC_CPUMODE_UNKNOWN:
		return PERF_CONTEXT_USER;
	default:
		return PERF_CONTEXT_GUEST;
	}
}

/* The limit is for the frames of both sides together. With one of 0, the chain is empty. */
static void note_chain_limit(struct perf_sample *sample, const struct perf_event_attr *attr,
			     uint64_t context)
{
	size_t count = sample->kernel_frames.count + sample->user_frames.count;
	bool is_cut = count ? count >= (size_t)(attr->sample_max_stack ?: PERF_MAX_STACK_DEPTH)
			    : context == PERF_CONTEXT_KERNEL && !attr->exclude_callchain_kernel;

	if (is_cut && sample->user_frames.count)
		sample->event.sample.known_end = STACK_KERNEL_TOO_DEEP;
	else
		sample->event.sample.kernel_cut = is_cut;
}

static void read_chain(struct perf_sample *sample, const struct perf_sample_format *format,
		       struct cursor *c, uint64_t context)
{
	for (uint64_t count = cursor_u64(c); count && !c->failed; count--) {
		uint64_t entry = cursor_u64(c);

		if (entry >= PERF_CONTEXT_MAX)
			context = entry;
		else if (context == CONTEXT_USER_DEFERRED)
			sample->cookie = entry;
		else
			add_frame(sample, format, context, entry);
	}
	if (!format->is_simpleperf)
		note_chain_limit(sample, format->attr, context);
	if (context == CONTEXT_USER_DEFERRED)
		sample->event.sample.known_end = STACK_NO_CHAIN;
}

static void skip_branches(struct cursor *c, uint64_t branch_type)
{
	uint64_t count = cursor_u64(c);

	word_if(c, branch_type & PERF_SAMPLE_BRANCH_HW_INDEX, 0);
	if (count > UINT16_MAX)
		cursor_fail(c);
	/* Each has its two ends, its flags, and perhaps counters. */
	cursor_take(c, count * sizeof(uint64_t) * (branch_type & BRANCH_COUNTERS ? 4 : 3));
}

/* Returns their ABI. They are taken for those of our own architecture. */
static uint64_t read_registers(struct registers *registers, struct cursor *c, uint64_t mask)
{
	uint64_t abi = cursor_u64(c);
	struct bytes values = cursor_take(c, abi ? perf_fields_size(mask, UINT64_MAX) : 0);

	for (unsigned i = 0; values.size && i < REGISTER_COUNT; i++) {
		uint64_t bit = UINT64_C(1) << PERF_REGISTER(i);

		if (mask & bit)
			registers_set(registers, i,
				      bytes_uint_at(values, perf_fields_size(mask, bit - 1), 8));
	}
	return abi;
}

/* The copy starts at the stack pointer. Our pages need no alignment, and may overlap. */
static void set_stack(struct perf_sample *sample, uint64_t sp, struct bytes copy)
{
	size_t count = (copy.size + STACK_PAGE_SIZE - 1) / STACK_PAGE_SIZE;

	vec_reserve(&sample->pages, count);
	for (size_t i = 0; i < count; i++) {
		size_t end = i + 1 < count ? (i + 1) * STACK_PAGE_SIZE : copy.size;
		size_t size = end < STACK_PAGE_SIZE ? end : STACK_PAGE_SIZE;
		struct stack_page *page = &sample->pages.items[i];

		page->address = sp + end - STACK_PAGE_SIZE;
		memcpy(page->bytes + STACK_PAGE_SIZE - size, copy.data + end - size, size);
	}
	sample->event.sample.stack =
		(struct stack_copy){ sample->pages.items, count, true, .lowest = sp };
}

static void read_user_state(struct perf_sample *sample, const struct perf_sample_format *format,
			    struct cursor *c)
{
	const struct perf_event_attr *attr = format->attr;
	struct sample_event *out = &sample->event.sample;
	struct registers *registers = &sample->registers;
	uint64_t abi = read_registers(registers, c, attr->sample_regs_user), ip, sp;
	struct bytes copy =
		cursor_take(c, word_if(c, attr->sample_type & PERF_SAMPLE_STACK_USER, 0));
	uint64_t used = word_if(c, copy.size, 0);

	if (LINK_REGISTER_MASK && abi == PERF_SAMPLE_REGS_ABI_64 && !format->is_foreign)
		registers_get(registers, __builtin_ctzll(LINK_REGISTER_MASK ?: 1), &out->link);
	if (!abi || !copy.size || sample->user_frames.count > 1)
		return;
	if (format->is_foreign) {
		out->known_end = STACK_FOREIGN;
		return;
	}
	/* A worker of io_uring has registers, all 0. */
	if (!registers_get(registers, REGISTER_IP, &ip) || !ip ||
	    !registers_get(registers, REGISTER_SP, &sp))
		return;
	/* Without its callers, the sampled kernel function would seem to be called from here. */
	if (attr->exclude_callchain_kernel)
		sample->kernel_frames.count = 0;
	sample->user_frames.count = 0;
	add_frame(sample, format, PERF_CONTEXT_USER, ip);
	out->known_end = abi == PERF_SAMPLE_REGS_ABI_32 && !WALKS_I386 ? STACK_32_BIT : STACK_WHOLE;
	if (out->known_end)
		return;
	out->registers = registers;
	out->copy_is_cut = used >= copy.size;
	set_stack(sample, sp, (struct bytes){ copy.data, used < copy.size ? used : copy.size });
	out->stack.is_32_bit = abi == PERF_SAMPLE_REGS_ABI_32;
}

static uint64_t usual_period(const struct perf_event_attr *attr)
{
	if (!attr->freq)
		return attr->sample_period;
	return attr->type == PERF_TYPE_SOFTWARE && attr->config <= PERF_COUNT_SW_TASK_CLOCK
		       ? NS_PER_S / (attr->sample_freq ?: 1)
		       : 1;
}

/* Returns the sampled address. */
static uint64_t read_numbers(struct perf_sample *sample, struct cursor *c,
			     const struct perf_event_attr *attr)
{
	struct event *event = &sample->event;
	uint64_t type = attr->sample_type;

	cursor_take(c, perf_fields_size(type, PERF_SAMPLE_IDENTIFIER));
	uint64_t ip = word_if(c, type & PERF_SAMPLE_IP, 0);
	uint64_t ids = word_if(c, type & PERF_SAMPLE_TID, UINT64_MAX);

	event->pid = ids;
	event->tid = ids >> 32;
	event->time_ns = word_if(c, type & PERF_SAMPLE_TIME, 0);
	cursor_take(c, perf_fields_size(type,
					PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID));
	event->sample.cpu = word_if(c, type & PERF_SAMPLE_CPU, UNKNOWN_CPU);
	event->sample.weight = word_if(c, type & PERF_SAMPLE_PERIOD, usual_period(attr));
	return ip;
}

bool perf_sample_decode(struct perf_sample *sample, const struct perf_sample_format *format,
			struct bytes record)
{
	const struct perf_event_attr *attr = format->attr;
	struct sample_event *out = &sample->event.sample;
	struct cursor c = cursor_at(record, sizeof(uint32_t));
	uint64_t context = context_of(cursor_u32(&c));

	sample->event = (struct event){ .kind = EVENT_SAMPLE };
	sample->readings.count = sample->kernel_frames.count = sample->user_frames.count = 0;
	sample->registers.known = 0;
	sample->cookie = 0;
	uint64_t ip = read_numbers(sample, &c, attr);

	if (attr->sample_type & PERF_SAMPLE_READ)
		read_readings(sample, &c, attr->read_format);
	if (attr->sample_type & PERF_SAMPLE_CALLCHAIN)
		read_chain(sample, format, &c, context);
	else
		out->known_end = STACK_NO_CHAIN;
	if (!sample->kernel_frames.count && !sample->user_frames.count)
		add_frame(sample, format, context, ip);
	cursor_take(&c, attr->sample_type & PERF_SAMPLE_RAW ? cursor_u32(&c) : 0);
	if (attr->sample_type & PERF_SAMPLE_BRANCH_STACK)
		skip_branches(&c, attr->branch_sample_type);
	if (attr->sample_type & PERF_SAMPLE_REGS_USER)
		read_user_state(sample, format, &c);
	if (context == PERF_CONTEXT_GUEST)
		out->known_end = STACK_FOREIGN;
	out->kernel_frames = sample->kernel_frames.items;
	out->kernel_count = sample->kernel_frames.count;
	out->user_frames = sample->user_frames.items;
	out->user_count = sample->user_frames.count;
	out->end = out->user_count ? WALK_AT_ROOT : WALK_NO_USER_STACK;
	out->is_by_frame_pointers = !out->registers && !format->is_simpleperf;
	return !c.failed;
}

void perf_sample_set_deferred(struct perf_sample *sample, struct bytes addresses)
{
	struct sample_event *out = &sample->event.sample;
	struct cursor c = cursor_at(addresses, 0);

	if (!addresses.size || out->registers)
		return;
	sample->user_frames.count = 0;
	while (cursor_left(&c))
		add_frame(sample, &(struct perf_sample_format){ 0 }, PERF_CONTEXT_USER,
			  cursor_u64(&c));
	out->user_frames = sample->user_frames.items;
	out->user_count = sample->user_frames.count;
	out->end = WALK_AT_ROOT;
	out->known_end = STACK_WHOLE;
}
