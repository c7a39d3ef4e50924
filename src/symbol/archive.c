/*
 * Stores in a binary cache all that is needed to symbolize a profile. Of split DWARF files, that is
 * only those that this profile needs.
 */
#include "object/elf_file.h"
#include "os/log.h"
#include "symbol/symbol_options.h"
#include "symbol/symbolizer.h"

struct archiver {
	const struct profile *profile;
	struct binaries *binaries;
	const char *cache;
	object_notes *missing;
	size_t count; /* of the objects that were stored whole */
};

/* Which split DWARF files a profile needs shows only by symbolizing it, into a scratch one. */
static void discover_split_files(const struct archiver *archiver, struct object *object)
{
	AUTO(elf_end) Elf *elf = elf_open(object_dwarf_fd(object));
	SCOPED(symbol_job_deinit) struct symbol_job job = { .object = object };
	AUTO(profile_free) struct profile *scratch = profile_new();
	struct location blank = { .mapping = profile_add_mapping(scratch, (struct mapping){ 0 }) };
	GElf_Shdr header;

	if (object->split_paths.count || !elf_section(elf, ".debug_addr", &header))
		return;
	vec_for_each(location, &archiver->profile->locations) {
		struct symbol_site site = { 0 };

		if (binaries_get(archiver->binaries, location->mapping) != object ||
		    !binaries_elf_address(archiver->profile, location, object,
					  &site.query.elf_vaddr))
			continue;
		site.location = profile_add_location(scratch, blank);
		vec_push(&job.sites, site);
	}
	symbolize(scratch, &job, 1, &(struct symbolize_options){ 0 });
	if (job.problem)
		object_notes_add(archiver->missing, object->path, job.problem, 0);
}

static int archive_object(struct archiver *archiver, uint32_t mapping, struct error *err)
{
	struct cache_key key = mapping_cache_key(archiver->profile, mapping);
	struct object *object = binaries_get(archiver->binaries, mapping);

	if (!object || !object_is_intact(object)) {
		object_notes_add(archiver->missing, key.path, "it is gone, or has changed", 0);
		return 0;
	}
	if (!binaries_is_first(archiver->binaries, mapping))
		return 0;
	size_t missing_before = archiver->missing->count;

	discover_split_files(archiver, object);
	archiver->count += archiver->missing->count == missing_before;
	return binary_cache_add(archiver->cache, &key, object, err);
}

static int archive_module(struct archiver *archiver, uint32_t mapping, const char *name,
			  struct error *err)
{
	struct cache_key key = mapping_cache_key(archiver->profile, mapping);
	AUTO_FREE char *text =
		*key.build_id ? binary_cache_read_kallsyms(archiver->cache, key.build_id) : NULL;
	const struct kernel_module *module =
		text ? NULL : binaries_running_module(archiver->binaries, name, key.build_id);

	archiver->count += text || module;
	if (module) {
		text = kallsyms_export(&archiver->binaries->running_kernel, module);
		return binary_cache_add_kallsyms(archiver->cache, key.build_id, text, err);
	}
	if (!text && !profile_mapping(archiver->profile, mapping)->has_functions)
		object_notes_add(archiver->missing, key.path,
				 "it is not running, or we may not read its symbols (try sudo)", 0);
	return 0;
}

bool symbols_archive(const struct symbol_options *options, struct binaries *binaries,
		     const struct profile *profile)
{
	SCOPED(object_notes_deinit) object_notes missing = { 0 };
	struct archiver archiver = { profile, binaries, options->sources.cache, &missing, 0 };
	struct error err;
	int rc = 0;

	for (uint32_t mapping = 1; rc == 0 && mapping <= profile->mappings.count; mapping++) {
		AUTO_FREE char *module = mapping_kernel_module(profile, mapping);

		if (module)
			rc = archive_module(&archiver, mapping, module, &err);
		else if (mapping_has_object(profile, mapping))
			rc = archive_object(&archiver, mapping, &err);
	}
	if (rc < 0) {
		say("ctprof: %s", err.text);
		return false;
	}
	vec_for_each(note, &missing)
		say("ctprof: cannot archive all of %s: %s", note->path, note->problem);
	say("%s has the symbols of %zu of the profile's %zu objects.", archiver.cache,
	    archiver.count, archiver.count + missing.count);
	return !missing.count;
}
