#include "record/kernel_marks.h"

#include "device/attribution.h"
#include "symbol/kallsyms.h"

static enum mark mark_of(const char *function)
{
	static const struct {
		const char *name;
		enum mark mark;
	} known[] = {
		{ "__do_softirq", MARK_INTERRUPT },
		{ "handle_softirqs", MARK_INTERRUPT },
		{ "__handle_irq_event_percpu", MARK_INTERRUPT },
		{ "asm_common_interrupt", MARK_INTERRUPT },
		{ "el0t_64_irq", MARK_INTERRUPT },
		{ "el0t_32_irq", MARK_INTERRUPT },
		{ "el1h_64_irq", MARK_INTERRUPT },
		{ "handle_mm_fault", MARK_FAULT },
		{ "__schedule", MARK_SCHEDULE },
		{ "schedule", MARK_SCHEDULE },
	};
	size_t length = strcspn(function, ".");

	for (size_t i = 0; i < ARRAY_SIZE(known); i++)
		if (!strncmp(function, known[i].name, length) && !known[i].name[length])
			return known[i].mark;
	return text_starts_with(function, "asm_sysvec_") ? MARK_INTERRUPT : MARK_NONE;
}

void kernel_marks_read(kernel_marks *marks, char *kallsyms_text, const struct inventory *inventory)
{
	SCOPED(kallsyms_deinit) struct kallsyms kallsyms;

	kallsyms_parse(kallsyms_text, &kallsyms);
	AUTO_FREE driver_set *by_module = xcalloc(kallsyms.modules.count, sizeof(*by_module));

	for (size_t i = 1; i < kallsyms.modules.count; i++)
		by_module[i] = drivers_of_module(inventory, kallsyms.modules.items[i].name);
	marks->count = 0;
	vec_for_each(symbol, &kallsyms.symbols) {
		struct marked_code code = { symbol->start, symbol->end,
					    .drivers = by_module[symbol->module] };
		struct marked_code *last = marks->count ? &marks->items[marks->count - 1] : NULL;

		code.mark = code.drivers ? MARK_MODULE : MARK_NONE;
		if (!symbol->module)
			code.mark = mark_of(symbol->name);
		if (last && code.drivers && last->drivers == code.drivers &&
		    last->end == code.start)
			last->end = code.end;
		else if (code.mark)
			vec_push(marks, code);
	}
}

static struct marked_code mark_at(const kernel_marks *marks, const struct sample_event *sample,
				  size_t depth)
{
	uint64_t address = sample->kernel_frames[depth] - (depth > 0);
	size_t rank = vec_rank(marks, start, address);

	return rank && address < marks->items[rank - 1].end ? marks->items[rank - 1]
							    : (struct marked_code){ 0 };
}

struct kernel_context kernel_marks_context(const kernel_marks *marks,
					   const struct sample_event *sample)
{
	struct kernel_context context = { 0 };

	for (size_t depth = 0; depth < sample->kernel_count && !context.in_interrupt; depth++) {
		struct marked_code code = mark_at(marks, sample, depth);

		context.drivers = context.drivers ?: code.drivers;
		context.in_interrupt = code.mark == MARK_INTERRUPT;
		context.in_fault |= code.mark == MARK_FAULT;
	}
	/* If the frames do not show where the interrupt began, any of them may be the task's. */
	if (sample->in_interrupt && !context.in_interrupt)
		return (struct kernel_context){ .in_interrupt = true };
	return context;
}

size_t kernel_marks_hook_frames(const kernel_marks *marks, const struct sample_event *sample)
{
	for (size_t depth = 0; depth < sample->kernel_count && depth < MAX_HOOK_FRAMES; depth++)
		if (mark_at(marks, sample, depth).mark == MARK_SCHEDULE)
			return depth;
	return 0;
}
