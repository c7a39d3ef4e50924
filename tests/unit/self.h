/* The test's own process, as a real program to unwind and to name. */
#pragma once

#include <ucontext.h>
#include <unistd.h>

#include "event/describe.h"
#include "os/procfs.h"

#define SELF_STACK_PAGES 64

struct self_sample {
	struct registers registers;
	uint64_t leaf;
	struct stack_page pages[SELF_STACK_PAGES];
	struct event event;
};

extern char **environ;

/* The stack has ASan's red zones in it. */
__attribute__((no_sanitize("address", "undefined"))) static inline void
copy_raw(void *to, uint64_t address, size_t size)
{
	for (size_t i = 0; i < size; i++)
		((volatile uint8_t *)to)[i] = ((const volatile uint8_t *)address)[i];
}

static inline uint64_t context_register(const ucontext_t *context, unsigned number)
{
#ifdef __aarch64__
	if (number < REGISTER_SP)
		return context->uc_mcontext.regs[number];
	return number == REGISTER_SP ? context->uc_mcontext.sp : context->uc_mcontext.pc;
#else
	static const int by_dwarf_number[REGISTER_COUNT] = {
		REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
		REG_R9,	 REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP,
	};

	return context->uc_mcontext.gregs[by_dwarf_number[number]];
#endif
}

/* Makes the sample that the kernel would hand over for the caller, at this moment. */
__attribute__((always_inline)) static inline void sample_self(struct self_sample *sample)
{
	static ucontext_t context;
	/* Through a pointer, since the compiler would not inline a caller of getcontext(). */
	int (*volatile capture)(ucontext_t *) = getcontext;
	size_t count = 0;

	capture(&context);
	for (unsigned i = 0; i < REGISTER_COUNT; i++)
		registers_set(&sample->registers, i, context_register(&context, i));
	for (uint64_t page = sample->registers.value[REGISTER_SP] & -(uint64_t)STACK_PAGE_SIZE;
	     page < (uint64_t)environ && count < SELF_STACK_PAGES; page += STACK_PAGE_SIZE) {
		sample->pages[count].address = page;
		copy_raw(sample->pages[count++].bytes, page, STACK_PAGE_SIZE);
	}
	sample->leaf = sample->registers.value[REGISTER_IP] | FRAME_EXACT;
	sample->event = (struct event){ .kind = EVENT_SAMPLE, .pid = getpid(), .tid = getpid() };
	sample->event.sample = (struct sample_event){
		.weight = 1000,
		.process_name = "self",
		.thread_name = "main",
		.user_frames = &sample->leaf,
		.user_count = 1,
		.end = WALK_NO_LAYOUT,
		.registers = &sample->registers,
		.stack = { sample->pages, count, .is_threads_own = true },
	};
}

static inline void describe_self(event_handler *handler, void *context)
{
	SCOPED(event_queue_deinit) struct event_queue queue = { 0 };

	describe_process(getpid(), &queue);
	event_queue_deliver(&queue, UINT64_MAX, handler, context);
}
