#include "record/kernel_symbols.h"

#include "base/file.h"
#include "base/hash.h"
#include "base/thread.h"
#include "os/priority.h"

const struct kallsyms *kernel_symbols_await(struct kernel_symbols *symbols)
{
	if (symbols->has_reader)
		pthread_join(symbols->reader, NULL);
	symbols->has_reader = false;
	return &symbols->table;
}

void kernel_symbols_deinit(struct kernel_symbols *symbols)
{
	kernel_symbols_await(symbols);
	kallsyms_deinit(&symbols->table);
}

/* Each line has a name, a size, what uses it, a state and an address. */
static uint64_t hash_modules(void)
{
	AUTO_FREE char *text = file_read_text("/proc/modules");
	uint64_t hash = 0;

	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		const char *address = strstr(line, " 0x") ?: "";

		hash = hash_bytes(hash ^ hash_text(address), line, strcspn(line, " "));
	}
	return hash;
}

static void *read_first(void *context)
{
	struct kernel_symbols *symbols = context;

	priority_restore(symbols->reader_nice);
	symbols->modules_hash = hash_modules();
	kallsyms_parse(file_read_text("/proc/kallsyms"), &symbols->table);
	return NULL;
}

void kernel_symbols_read_ahead(struct kernel_symbols *symbols, uint64_t code_changes, int nice)
{
	struct error unused;

	if (symbols->has_reader || symbols->table.modules.count)
		return;
	symbols->code_changes = code_changes;
	symbols->reader_nice = nice;
	symbols->has_reader = thread_start(&symbols->reader, read_first, symbols, &unused) == 0;
}

static bool are_all_in_the_image(const struct kernel_frames *frames, const struct kallsyms *table)
{
	vec_for_each(frame, &frames->frames) {
		const struct kernel_symbol *symbol = kallsyms_find(table, frame->address);

		if (!frame->is_gone && (!symbol || symbol->module))
			return false;
	}
	return true;
}

/* Nothing tells when one module took another's place, so either name could be wrong. */
static void mark_replaced(struct kernel_frames *frames, const struct kallsyms *before,
			  const struct kallsyms *now)
{
	vec_for_each(frame, &frames->frames) {
		const struct kernel_symbol *old = kallsyms_find(before, frame->address);
		const struct kernel_symbol *new = kallsyms_find(now, frame->address);

		if (old && new && !before->modules.items[old->module].is_generated &&
		    strcmp(old->name, new->name) != 0)
			frame->is_gone = true;
	}
}

void kernel_symbols_update(struct kernel_symbols *symbols, struct kernel_frames *frames,
			   uint64_t code_changes)
{
	kernel_symbols_await(symbols);
	bool is_read = symbols->table.modules.count;

	if (is_read && are_all_in_the_image(frames, &symbols->table))
		return;
	uint64_t modules_hash = hash_modules();

	if (is_read && code_changes == symbols->code_changes &&
	    modules_hash == symbols->modules_hash)
		return;
	SCOPED(kallsyms_deinit) struct kallsyms before = symbols->table;

	kallsyms_parse(file_read_text("/proc/kallsyms"), &symbols->table);
	mark_replaced(frames, &before, &symbols->table);
	symbols->code_changes = code_changes;
	symbols->modules_hash = modules_hash;
}
