#include "record/kernel_ranges.h"

#include "device/attribution.h"

static enum range_kind kind_of(const char *function)
{
	static const struct {
		const char *name;
		enum range_kind kind;
	} known[] = {
		{ "__do_softirq", RANGE_SOFT_INTERRUPT },
		{ "handle_softirqs", RANGE_SOFT_INTERRUPT },
		{ "__handle_irq_event_percpu", RANGE_INTERRUPT },
		{ "asm_common_interrupt", RANGE_INTERRUPT },
		{ "common_interrupt", RANGE_INTERRUPT },
		{ "el0t_64_irq", RANGE_INTERRUPT },
		{ "el0t_32_irq", RANGE_INTERRUPT },
		{ "el1h_64_irq", RANGE_INTERRUPT },
		{ "handle_mm_fault", RANGE_FAULT },
		{ "__schedule", RANGE_HOOKED },
		{ "schedule", RANGE_HOOKED },
		{ "try_to_wake_up", RANGE_HOOKED },
	};
	size_t length = strcspn(function, ".");

	for (size_t i = 0; i < ARRAY_SIZE(known); i++)
		if (!strncmp(function, known[i].name, length) && !known[i].name[length])
			return known[i].kind;
	return text_starts_with(function, "asm_sysvec_") ||
			       text_starts_with(function, "fred_sysvec_")
		       ? RANGE_INTERRUPT
		       : RANGE_NONE;
}

void kernel_ranges_read(kernel_ranges *ranges, const struct kallsyms *kallsyms,
			const struct inventory *inventory)
{
	AUTO_FREE driver_set *by_module = xcalloc(kallsyms->modules.count, sizeof(*by_module));

	for (size_t i = 1; i < kallsyms->modules.count; i++)
		by_module[i] = drivers_of_module(inventory, kallsyms->modules.items[i].name);
	ranges->count = 0;
	vec_for_each(symbol, &kallsyms->symbols) {
		struct kernel_range code = { symbol->start, symbol->end,
					     .drivers = by_module[symbol->module] };
		struct kernel_range *last =
			ranges->count ? &ranges->items[ranges->count - 1] : NULL;

		code.kind = code.drivers ? RANGE_MODULE : RANGE_NONE;
		if (!symbol->module)
			code.kind = kind_of(symbol->name);
		if (last && code.drivers && last->drivers == code.drivers &&
		    last->end == code.start)
			last->end = code.end;
		else if (code.kind)
			vec_push(ranges, code);
	}
}

static struct kernel_range range_at(const kernel_ranges *ranges, const struct sample_event *sample,
				    size_t depth)
{
	uint64_t address = sample->kernel_frames[depth] - (depth > 0);
	size_t rank = vec_rank(ranges, start, address);

	return rank && address < ranges->items[rank - 1].end ? ranges->items[rank - 1]
							     : (struct kernel_range){ 0 };
}

struct kernel_context kernel_ranges_context(const kernel_ranges *ranges,
					    const struct sample_event *sample)
{
	struct kernel_context context = { 0 };

	for (size_t depth = 0; depth < sample->kernel_count && !context.in_interrupt; depth++) {
		struct kernel_range code = range_at(ranges, sample, depth);

		context.drivers = context.drivers ?: code.drivers;
		context.in_interrupt =
			code.kind == RANGE_INTERRUPT || code.kind == RANGE_SOFT_INTERRUPT;
		context.in_fault |= code.kind == RANGE_FAULT;
	}
	/* If the frames do not show where the interrupt began, any of them may be the task's. */
	if (sample->in_interrupt && !context.in_interrupt)
		return (struct kernel_context){ .in_interrupt = true };
	return context;
}

size_t kernel_ranges_hook_frames(const kernel_ranges *ranges, const struct sample_event *sample)
{
	for (size_t depth = 0; depth < sample->kernel_count && depth < MAX_HOOK_FRAMES; depth++)
		if (range_at(ranges, sample, depth).kind == RANGE_HOOKED)
			return depth;
	return 0;
}

size_t kernel_ranges_interrupt_frames(const kernel_ranges *ranges,
				      const struct sample_event *sample)
{
	for (size_t depth = 0; depth < sample->kernel_count; depth++)
		if (range_at(ranges, sample, depth).kind == RANGE_INTERRUPT)
			return depth + 1;
	return 0;
}
