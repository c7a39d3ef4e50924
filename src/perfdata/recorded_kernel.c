#include "perfdata/recorded_kernel.h"

#include <inttypes.h>
#include <sys/utsname.h>

#include "base/file.h"
#include "object/elf_file.h"
#include "perfdata/perf_cache.h"
#include "perfdata/simpleperf.h"
#include "symbol/binaries.h"

/* As kallsyms has it, from [NAME] or from the path of its file. The caller frees it. */
static char *module_name(const char *mapped)
{
	const char *base = *mapped == '[' ? mapped + 1 : path_base(mapped);
	char *name = xstrndup(base, strcspn(base, "]."));

	for (char *dash = name; (dash = strchr(dash, '-'));)
		*dash = '_';
	return name;
}

static const struct recorded_module *find_module(const struct perf_facts *facts, const char *wanted)
{
	vec_for_each(module, &facts->modules) {
		AUTO_FREE char *name = module_name(pool_text(&facts->texts, module->name));

		if (!strcmp(name, wanted))
			return module;
	}
	return NULL;
}

static const char *module_build_id(const struct perf_facts *facts, const char *name)
{
	const struct recorded_module *module = *name ? find_module(facts, name) : NULL;

	if (!*name)
		return perf_facts_build_id(facts, KERNEL_MAPPING_NAME);
	return module ? perf_facts_build_id(facts, pool_text(&facts->texts, module->name)) : "";
}

void recorded_kernel_set_build_ids(const struct perf_facts *facts, struct profile *profile)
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

/* A module's symbols count only if it was at the same address during the recording. */
static bool was_there(const struct perf_facts *facts, const struct kernel_module *module)
{
	const struct recorded_module *then =
		*module->name ? find_module(facts, module->name) : NULL;

	return !*module->name || (then && (then->start & ~MODULE_PAGE_MASK) == module->start);
}

/* Takes over `text`, which has the symbols of the right build, from any boot. */
static bool move_to_that_boot(const struct perf_facts *facts, char *text, struct kallsyms *table)
{
	uint64_t there = text && facts->kernel_start ? address_of(text, facts->kernel_symbol) : 0;
	uint64_t slide = facts->kernel_start - there;
	size_t kept = 0;

	if (!there) {
		free(text);
		return false;
	}
	kallsyms_parse(text, table);
	AUTO_FREE bool *is_kept = xcalloc(table->modules.count, sizeof(*is_kept));

	vec_for_each(module, &table->modules) {
		module->start += slide;
		module->end += slide;
		is_kept[module - table->modules.items] = was_there(facts, module);
	}
	vec_for_each(symbol, &table->symbols) {
		symbol->start += slide;
		symbol->end += slide;
		if (is_kept[symbol->module])
			table->symbols.items[kept++] = *symbol;
	}
	table->symbols.count = kept;
	return true;
}

/* simpleperf keeps just the functions that were sampled. */
static char *from_dumped_symbols(const struct perf_facts *facts)
{
	const struct dumped_file *kernel = simpleperf_file(facts, KERNEL_MAPPING_NAME);
	char *text = NULL;
	uint64_t end = 0;
	size_t size;

	if (!kernel || !kernel->symbols.count)
		return NULL;
	FILE *out = xopen_memstream(&text, &size);

	vec_for_each(symbol, &kernel->symbols) {
		const char *name = pool_text(&facts->texts, symbol->name);

		if (!symbol->size)
			continue;
		if (!end)
			fprintf(out, "%" PRIx64 " T _text\n", symbol->start);
		/* An end marker goes only into a gap, since it would hide a function that starts
		 * there. */
		if (end && end < symbol->start)
			fprintf(out, "%" PRIx64 " T _etext\n", end);
		fprintf(out, "%" PRIx64 " T %.*s\n", symbol->start, (int)strcspn(name, "\t\n"),
			name);
		end = symbol->start + symbol->size;
	}
	fprintf(out, "%" PRIx64 " T _etext\n", end);
	fclose(out);
	return text;
}

static bool is_running_kernel(const struct perf_facts *facts, const char *build_id)
{
	AUTO_FREE char *running = kernel_build_id("");
	struct utsname here = { 0 };

	uname(&here);
	return *build_id ? build_ids_match(running, build_id)
			 : perf_facts_is_from_here(facts) &&
				   !strcmp(facts->kernel_release ?: "", here.release);
}

static void *read_running(void *unused)
{
	(void)unused;
	return file_read_text("/proc/kallsyms");
}

void recorded_kernel_prefetch(struct recorded_kernel *kernel, const struct perf_facts *facts)
{
	kernel->is_fetching = is_running_kernel(facts, module_build_id(facts, "")) &&
			      pthread_create(&kernel->fetcher, NULL, read_running, NULL) == 0;
}

static char *take_fetched(struct recorded_kernel *kernel)
{
	void *text = NULL;

	if (kernel->is_fetching)
		pthread_join(kernel->fetcher, &text);
	kernel->is_fetching = false;
	return text;
}

void recorded_kernel_deinit(struct recorded_kernel *kernel)
{
	free(take_fetched(kernel));
}

/* From the first place that has the symbols of the kernel's build. */
static bool find_by_build(struct recorded_kernel *kernel, const struct perf_facts *facts,
			  const char *cache, struct kallsyms *table)
{
	const char *id = module_build_id(facts, "");
	AUTO_FREE char *perfs_own = perf_cache_folder();

	if (is_running_kernel(facts, id) &&
	    move_to_that_boot(facts, take_fetched(kernel) ?: read_running(NULL), table))
		return true;
	if (move_to_that_boot(facts, perf_cache_read_kallsyms(cache, id), table) ||
	    move_to_that_boot(facts, perf_cache_read_kallsyms(perfs_own, id), table))
		return true;
	return cache && *id &&
	       move_to_that_boot(facts, binary_cache_read_kallsyms(cache, id), table);
}

/* BPF programs come and go, so only perf's own records can tell of them. */
static void drop_programs(struct kallsyms *table)
{
	vec_for_each(symbol, &table->symbols)
		if (table->modules.items[symbol->module].is_generated)
			symbol->end = symbol->start;
}

void recorded_kernel_symbols(struct recorded_kernel *kernel, struct perf_facts *facts,
			     const char *cache, struct kallsyms *table)
{
	char *text = TAKE(facts->kallsyms) ?: from_dumped_symbols(facts);

	if (!text && find_by_build(kernel, facts, cache, table))
		return;
	/* simpleperf's file in a cache has no build id. We take it to be of that very boot. */
	if (!text && cache)
		text = binary_cache_read_kallsyms(cache, "");
	kallsyms_parse(text, table);
	if (!facts->is_simpleperf)
		drop_programs(table);
}
