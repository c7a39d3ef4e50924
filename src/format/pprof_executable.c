#include "format/pprof_executable.h"

#include "profile/comment_codec.h"

static uint32_t name_of(const struct mapping *mapping)
{
	return mapping->build_id ?: mapping->file;
}

static uint64_t base_of(const struct mapping *mapping)
{
	return mapping->start - mapping->start % LOWEST_BASE;
}

static bool lacks_base(const struct mapping *mapping)
{
	return mapping->start < mapping->limit && mapping->start < LOWEST_BASE;
}

static bool has_low_addresses(const struct profile *profile)
{
	vec_for_each(mapping, &profile->mappings)
		if (lacks_base(mapping))
			return true;
	vec_for_each(location, &profile->locations)
		if (location->address && location->address < LOWEST_BASE)
			return true;
	return false;
}

struct pprof_executable pprof_executable_choose(const struct profile *profile)
{
	struct pprof_executable found = { 0 };

	for (uint32_t id = 1; id <= profile->mappings.count; id++) {
		const struct mapping *mapping = profile_mapping(profile, id);

		if (!found.first && mapping->is_executable)
			found = (struct pprof_executable){ id, id, base_of(mapping) };
		else if (found.first && found.last + 1 == id && base_of(mapping) == found.base &&
			 name_of(mapping) == name_of(mapping - 1))
			found.last = id;
	}
	return found.first && !has_low_addresses(profile) ? found : (struct pprof_executable){ 0 };
}

char *pprof_executable_comment(const struct pprof_executable *executable,
			       const struct profile *profile)
{
	uint32_t name = name_of(profile_mapping(profile, executable->first));

	return fact_encode(&(struct fact){ FACT_EXECUTABLE, profile_text(profile, name),
					   .base = executable->base });
}

void pprof_executable_restore(struct profile *profile)
{
	SCOPED(intmap_deinit) struct intmap bases = { 0 };

	/* There can be several, since pprof keeps all comments when it merges files. */
	vec_for_each(comment, &profile->comments) {
		const struct fact *fact = profile_fact(profile, *comment);

		if (fact->kind == FACT_EXECUTABLE)
			intmap_put(&bases, profile_string(profile, fact->name), fact->base);
	}
	profile_drop_facts(profile, FACT_EXECUTABLE);
	if (!bases.count)
		return;
	vec_for_each(mapping, &profile->mappings) {
		uint64_t base = lacks_base(mapping) ? intmap_get(&bases, name_of(mapping)) : 0;

		mapping->start += base;
		mapping->limit += base;
		mapping->is_executable = base;
	}
	vec_for_each(location, &profile->locations)
		if (location->mapping && profile_mapping(profile, location->mapping)->is_executable)
			location->address += base_of(profile_mapping(profile, location->mapping));
}
