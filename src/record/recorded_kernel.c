#include "record/recorded_kernel.h"

#include <inttypes.h>
#include <sys/utsname.h>

#include "base/file.h"
#include "object/elf_file.h"
#include "record/recorded_files.h"
#include "source/simpleperf.h"

#define PAGE_MASK UINT64_C(4095)

/* As kallsyms has it, from [NAME] or from the path of its file. The caller frees it. */
static char *module_name(const char *mapped)
{
	const char *base = *mapped == '[' ? mapped + 1 : path_base(mapped);
	char *name = xstrndup(base, strcspn(base, "]."));

	for (char *dash = name; (dash = strchr(dash, '-'));)
		*dash = '_';
	return name;
}

static const struct kernel_stretch *find_module(const struct perf_facts *facts, const char *wanted)
{
	vec_for_each(stretch, &facts->kernel_stretches) {
		AUTO_FREE char *name = module_name(pool_text(&facts->texts, stretch->name));

		if (!stretch->is_generated && !strcmp(name, wanted))
			return stretch;
	}
	return NULL;
}

static const char *module_build_id(struct perf_facts *facts, const char *name)
{
	const struct kernel_stretch *module = *name ? find_module(facts, name) : NULL;

	if (!*name)
		return perf_facts_build_id(facts, KERNEL_MAPPING_NAME);
	return module ? perf_facts_build_id(facts, pool_text(&facts->texts, module->name)) : "";
}

void recorded_kernel_set_build_ids(struct perf_facts *facts, struct profile *profile)
{
	for (uint32_t id = 1; id <= profile->mappings.count; id++) {
		AUTO_FREE char *name = mapping_kernel_module(profile, id);

		if (name)
			profile_mapping(profile, id)->build_id =
				profile_string(profile, module_build_id(facts, name));
	}
}

/* The address of one of the kernel's own symbols in such a text, or 0. */
static uint64_t address_of(const char *text, const char *symbol)
{
	AUTO_FREE char *ending = xasprintf(" %s\n", symbol);
	const char *at = strstr(text, ending);

	while (at && at > text && at[-1] != '\n')
		at--;
	return at ? strtoull(at, NULL, 16) : 0;
}

/* A module is named only where it lay then, and BPF programs only from the recording. */
static void put_table(FILE *out, const struct perf_facts *facts, char *text, uint64_t slide)
{
	SCOPED(kallsyms_deinit) struct kallsyms table;

	kallsyms_parse(text, &table);
	AUTO_FREE bool *is_there = xcalloc(table.modules.count, sizeof(*is_there));

	for (size_t i = 1; i < table.modules.count; i++) {
		const struct kernel_module *module = &table.modules.items[i];
		const struct kernel_stretch *then = find_module(facts, module->name);

		is_there[i] = !slide && then && (then->start & ~PAGE_MASK) == module->start;
	}
	fprintf(out, "%" PRIx64 " T _text\n", table.modules.items[0].start + slide);
	vec_for_each(symbol, &table.symbols) {
		if (!symbol->module)
			fprintf(out, "%" PRIx64 " T %s\n", symbol->start + slide, symbol->name);
		else if (is_there[symbol->module])
			fprintf(out, "%" PRIx64 " T %s\t[%s]\n", symbol->start, symbol->name,
				table.modules.items[symbol->module].name);
	}
}

/* Takes over `text`, which has the symbols of the right build, from any boot. */
static char *move_to_that_boot(const struct perf_facts *facts, char *text)
{
	uint64_t there = text && facts->kernel_start ? address_of(text, facts->kernel_symbol) : 0;
	char *moved = NULL;
	size_t size;

	if (!there) {
		free(text);
		return NULL;
	}
	FILE *out = xopen_memstream(&moved, &size);

	put_table(out, facts, text, facts->kernel_start - there);
	vec_for_each(stretch, &facts->kernel_stretches) {
		const char *name = pool_text(&facts->texts, stretch->name);

		if (stretch->is_generated)
			fprintf(out, "%" PRIx64 " t %.*s\t[bpf]\n", stretch->start,
				(int)strcspn(name, "\t\n"), name);
	}
	fclose(out);
	return moved;
}

/* simpleperf keeps just the functions that were sampled. */
static char *from_dumped_symbols(struct perf_facts *facts)
{
	const struct dumped_file *kernel = simpleperf_file(facts, KERNEL_MAPPING_NAME);
	char *text = NULL;
	size_t size;

	if (!kernel || !kernel->symbols.count)
		return NULL;
	FILE *out = xopen_memstream(&text, &size);

	fprintf(out, "%" PRIx64 " T _text\n", kernel->symbols.items[0].start);
	vec_for_each(symbol, &kernel->symbols) {
		const char *name = pool_text(&facts->texts, symbol->name);

		fprintf(out, "%" PRIx64 " T %.*s\n%" PRIx64 " T _etext\n", symbol->start,
			(int)strcspn(name, "\t\n"), name, symbol->start + symbol->size);
	}
	fclose(out);
	return text;
}

static bool is_running_kernel(const struct perf_facts *facts, const char *build_id)
{
	AUTO_FREE char *running = kernel_build_id("");
	struct utsname here = { 0 };

	uname(&here);
	return *build_id
		       ? build_ids_match(running, build_id)
		       : recorded_here(facts) && !strcmp(facts->kernel_release ?: "", here.release);
}

static char *from_perf_cache(const char *folder, const char *build_id)
{
	AUTO_FREE char *entry = xasprintf("%s/" KERNEL_MAPPING_NAME, folder ?: "");

	return folder && *build_id ? binary_cache_read_kallsyms(entry, build_id) : NULL;
}

char *recorded_kernel_symbols(struct perf_facts *facts, const char *cache)
{
	const char *id = module_build_id(facts, "");
	AUTO_FREE char *perfs_own = perf_cache_folder();
	char *text = TAKE(facts->kallsyms) ?: from_dumped_symbols(facts);

	if (!text && is_running_kernel(facts, id))
		text = move_to_that_boot(facts, file_read_text("/proc/kallsyms"));
	text = text ?: move_to_that_boot(facts, from_perf_cache(cache, id));
	text = text ?: move_to_that_boot(facts, from_perf_cache(perfs_own, id));
	if (!text && cache && *id)
		text = move_to_that_boot(facts, binary_cache_read_kallsyms(cache, id));
	/* This one has no build id, and is the user's word for that very boot. */
	return text || !cache ? text : binary_cache_read_kallsyms(cache, "");
}
