#include "symbol/binaries.h"

#include "object/debug_file.h"
#include "object/elf_file.h"
#include "os/open.h"
#include "profile/metadata.h"
#include "symbol/bases.h"

void binaries_deinit(struct binaries *binaries)
{
	vec_free(&binaries->by_mapping);
	unwind_cache_free(TAKE(binaries->unwind));
	object_store_free(TAKE(binaries->store));
	kallsyms_deinit(&binaries->running_kernel);
}

void binaries_set(struct binaries *binaries, uint32_t mapping, struct object *object)
{
	*vec_slot(&binaries->by_mapping, mapping) = object;
}

struct object *binaries_get(const struct binaries *binaries, uint32_t mapping)
{
	return mapping < binaries->by_mapping.count ? binaries->by_mapping.items[mapping] : NULL;
}

/* An object's mappings are adjacent. */
bool binaries_is_first(const struct binaries *binaries, uint32_t mapping)
{
	const struct object *object = binaries_get(binaries, mapping);

	return object && object != binaries_get(binaries, mapping - 1);
}

void binaries_mark_executable(const struct binaries *binaries, struct profile *profile)
{
	const struct object *object = binaries_get(binaries, 1);

	if (!object)
		return;
	/* Above 4 GiB, it could overlap another object on its base. */
	vec_for_each(segment, &object->segments)
		if (segment->executable && (segment->elf_vaddr + segment->size) >> BASE_SHIFT)
			return;
	for (uint32_t id = 1; binaries_get(binaries, id) == object; id++)
		profile_mapping(profile, id)->is_executable = true;
}

const struct kernel_module *binaries_running_module(struct binaries *binaries, const char *name,
						    const char *build_id)
{
	AUTO_FREE char *running = kernel_build_id(name);

	if (!*running || !build_ids_match(running, build_id))
		return NULL;
	if (!binaries->running_kernel.modules.count)
		kallsyms_parse(file_read_text("/proc/kallsyms"), &binaries->running_kernel);
	return kallsyms_module(&binaries->running_kernel, name);
}

struct cache_key mapping_cache_key(const struct profile *profile, uint32_t mapping)
{
	const struct mapping *m = profile_mapping(profile, mapping);

	return (struct cache_key){ profile_text(profile, m->file),
				   profile_text(profile, m->build_id), m->start >> BASE_SHIFT };
}

char *mapping_kernel_module(const struct profile *profile, uint32_t mapping)
{
	const char *file = mapping_cache_key(profile, mapping).path;

	/* perf appends the symbol that the mapping starts at. */
	if (text_starts_with(file, KERNEL_MAPPING_NAME))
		return xstrdup("");
	if (!text_starts_with(file, KERNEL_MODULE_PREFIX))
		return NULL;
	file += strlen(KERNEL_MODULE_PREFIX);
	return xstrndup(file, strcspn(file, "]"));
}

bool mapping_rules_are_ours(const struct profile *profile)
{
	return profile_find_fact(profile, FACT_RECORDED);
}

bool mapping_has_object(const struct profile *profile, uint32_t mapping)
{
	const struct mapping *m = profile_mapping(profile, mapping);
	const char *file = profile_text(profile, m->file);

	return m->start < m->limit && *file && !text_starts_with(file, "//anon") &&
	       (file[0] != '[' || !strcmp(file, VDSO_PATH));
}

static void complete_from_cache(struct object *object, const char *cache,
				const struct cache_key *key)
{
	SCOPED(text_list_deinit) text_list paths = { 0 };
	size_t own = binary_cache_candidates(cache, key, object, &paths);

	for (size_t i = 0; i < paths.count; i++)
		debug_files_offer(object, file_open_regular(paths.items[i]), i < own);
	free(object->split_folder);
	object->split_folder = binary_cache_split_folder(cache, key, object);
	AUTO_FREE char *package = xasprintf("%s/" DEBUG_PACKAGE_NAME, object->split_folder);

	if (object->package_fd < 0)
		object->package_fd = file_open_regular(package);
}

static void complete_from_server(struct object *object, struct debuginfod *server)
{
	if (!debug_files_have_dwarf(object))
		debug_files_offer(object,
				  debuginfod_fetch(server, DEBUGINFOD_DEBUG_FILE, object->build_id),
				  false);
	AUTO_FREE char *supplement = debug_files_missing_supplement(object);

	if (supplement)
		debug_files_offer(
			object, debuginfod_fetch(server, DEBUGINFOD_DEBUG_FILE, supplement), false);
}

void binaries_complete(struct binaries *binaries, const struct profile *profile,
		       const struct binary_sources *sources)
{
	for (uint32_t mapping = 1; mapping <= profile->mappings.count; mapping++) {
		struct cache_key key = mapping_cache_key(profile, mapping);

		if (sources->cache && binaries_is_first(binaries, mapping))
			complete_from_cache(binaries_get(binaries, mapping), sources->cache, &key);
		if (sources->debuginfod && binaries_is_first(binaries, mapping))
			complete_from_server(binaries_get(binaries, mapping), sources->debuginfod);
	}
}

bool binaries_elf_address(const struct profile *profile, const struct location *location,
			  const struct object *object, uint64_t *elf_vaddr)
{
	const struct mapping *mapping = profile_mapping(profile, location->mapping);
	uint64_t file_offset = location->address - mapping->start + mapping->file_offset;
	const struct segment *segment = object_code_at_offset(object, file_offset);

	/* A debug file has no code. It is used only for our profiles, whose low bits are the
	 * address. */
	*elf_vaddr = segment ? segment_vaddr(segment, file_offset) : (uint32_t)location->address;
	return location->address >= mapping->start && location->address < mapping->limit &&
	       (segment || !object->has_code);
}
