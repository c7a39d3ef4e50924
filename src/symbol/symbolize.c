#include "symbol/symbolize.h"

#include "base/file.h"
#include "object/debug_file.h"
#include "shim/channel.h"
#include "symbol/demangle.h"

/* How many locations lack names or lines, and their own samples. */
struct shortfall {
	size_t locations;
	int64_t samples;
};

static void note_job(const struct symbol_job *job, const int64_t *self, object_notes *notes)
{
	struct shortfall unnamed = { 0 };

	vec_for_each(site, &job->sites) {
		unnamed.locations += !site->is_named;
		unnamed.samples += site->is_named ? 0 : self[site->location];
	}
	/* The vdso and our own library have no symbols that a user could install. */
	const char *name = path_base(job->object->path);

	if (job->problem || (unnamed.locations && job->object->path[0] != '[' &&
			     !text_starts_with(name, SHIM_NAME)))
		object_notes_add(notes, job->object->path, job->problem, unnamed.samples);
}

/* Notes each mapping that `is_concerned` and still has locations without lines. */
static void note_bare_mappings(const struct profile *profile, const bool *is_concerned,
			       const char *problem, object_notes *notes)
{
	AUTO_FREE struct shortfall *bare = xcalloc(profile->mappings.count + 1, sizeof(*bare));
	AUTO_FREE int64_t *self = object_notes_self(profile);

	for (uint32_t id = 1; id <= profile->locations.count; id++) {
		const struct location *location = profile_location(profile, id);

		bare[location->mapping].locations += !location->line_count;
		bare[location->mapping].samples += location->line_count ? 0 : self[id];
	}
	for (uint32_t id = 1; id <= profile->mappings.count; id++)
		if (is_concerned[id] && bare[id].locations)
			object_notes_add(notes, mapping_cache_key(profile, id).path, problem,
					 bare[id].samples);
}

void symbolize_list_jobs(const struct profile *profile, const struct binaries *binaries,
			 struct unwind_cache *unwind, symbol_jobs *jobs)
{
	AUTO_FREE size_t *job_of = xcalloc(profile->mappings.count + 1, sizeof(*job_of));

	for (uint32_t id = 1; id <= profile->mappings.count; id++) {
		if (binaries_is_first(binaries, id))
			vec_push(jobs, (struct symbol_job){ .object = binaries_get(binaries, id) });
		job_of[id] = jobs->count - 1;
	}
	for (uint32_t id = 1; id <= profile->locations.count; id++) {
		const struct location *location = profile_location(profile, id);
		const struct object *object = binaries_get(binaries, location->mapping);
		struct symbol_site site = { .location = id };

		if (object &&
		    binaries_elf_address(profile, location, object, &site.query.elf_vaddr))
			vec_push(&vec_slot(jobs, job_of[location->mapping])->sites, site);
	}
	vec_for_each(job, jobs) {
		/*
		 * One may have been installed since an agent opened the object. Without a build id,
		 * each look could take a checksum of a whole file, and hold up the sampling.
		 */
		if (*job->object->build_id)
			debug_files_find(job->object);
		struct unwind_info *info = unwind_cache_get(unwind, job->object);

		vec_for_each(site, &job->sites)
			site->query.function_start =
				unwind_info_function_start(info, site->query.elf_vaddr);
		unwind_cache_trim(unwind);
	}
}

void symbolize_objects(struct profile *profile, struct binaries *binaries, object_notes *notes)
{
	SCOPED(symbol_jobs_deinit) symbol_jobs jobs = { 0 };
	AUTO_FREE bool *is_missing = xcalloc(profile->mappings.count + 1, sizeof(*is_missing));
	AUTO_FREE int64_t *self = object_notes_self(profile);

	symbolize_list_jobs(profile, binaries, binaries->unwind, &jobs);
	symbolize(profile, jobs.items, jobs.count, &(struct symbolize_options){ 0 });
	vec_for_each(job, &jobs)
		note_job(job, self, notes);
	for (uint32_t id = 1; id <= profile->mappings.count; id++)
		is_missing[id] = !binaries_get(binaries, id) && mapping_has_object(profile, id);
	note_bare_mappings(profile, is_missing, "no file that matches it was found", notes);
}

/* `slide` takes the mapping's addresses to those of the table. */
static void name_from_kallsyms(struct profile *profile, uint32_t mapping,
			       const struct kallsyms *kallsyms, uint64_t slide)
{
	for (uint32_t id = 1; id <= profile->locations.count; id++) {
		const struct location *location = profile_location(profile, id);
		const struct kernel_symbol *symbol =
			location->mapping == mapping && !location->line_count
				? kallsyms_find(kallsyms, location->address + slide)
				: NULL;

		if (!symbol)
			continue;
		AUTO_FREE char *name = demangle_for_display(symbol->name);

		profile_set_name(profile, id, name, symbol->name);
		profile_mapping(profile, mapping)->has_functions = true;
	}
}

static void name_module(struct profile *profile, uint32_t mapping, const char *name,
			struct binaries *binaries, const char *cache, const struct kallsyms *flat)
{
	SCOPED(kallsyms_deinit) struct kallsyms archived = { 0 };
	const char *build_id = mapping_cache_key(profile, mapping).build_id;
	uint64_t start = profile_mapping(profile, mapping)->start;
	const struct kernel_module *listed = kallsyms_module(flat, name);

	/* Other tools keep KASLR's addresses, which only that boot's kallsyms can symbolize. */
	if (!mapping_rules_are_ours(profile)) {
		name_from_kallsyms(profile, mapping, flat, 0);
		return;
	}
	kallsyms_parse(cache && *build_id ? binary_cache_read_kallsyms(cache, build_id) : NULL,
		       &archived);
	if (archived.symbols.count) {
		name_from_kallsyms(profile, mapping, &archived, KERNEL_LINK_ADDRESS - start);
		return;
	}
	const struct kernel_module *running = binaries_running_module(binaries, name, build_id);

	/* The cache's plain kallsyms has no build id, so it is matched by the size of the code. */
	if (running)
		name_from_kallsyms(profile, mapping, &binaries->running_kernel,
				   running->start - start);
	else if (listed &&
		 listed->end - listed->start == profile_mapping(profile, mapping)->limit - start)
		name_from_kallsyms(profile, mapping, flat, listed->start - start);
}

void symbolize_kernel(struct profile *profile, struct binaries *binaries, const char *cache,
		      object_notes *notes)
{
	AUTO_FREE bool *is_kernel = xcalloc(profile->mappings.count + 1, sizeof(*is_kernel));
	SCOPED(kallsyms_deinit) struct kallsyms flat = { 0 };

	kallsyms_parse(cache ? binary_cache_read_kallsyms(cache, "") : NULL, &flat);
	for (uint32_t id = 1; id <= profile->mappings.count; id++) {
		AUTO_FREE char *name = mapping_kernel_module(profile, id);

		is_kernel[id] = name;
		if (name && !profile_mapping(profile, id)->has_functions)
			name_module(profile, id, name, binaries, cache, &flat);
	}
	note_bare_mappings(profile, is_kernel,
			   "no symbols of it were found (only root can read the running kernel's)",
			   notes);
}
