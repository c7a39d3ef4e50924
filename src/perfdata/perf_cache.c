#include "perfdata/perf_cache.h"

#include "object/binary_cache.h"
#include "os/caller.h"
#include "symbol/kallsyms.h"

char *perf_cache_folder(void)
{
	const char *set = getenv("PERF_BUILDID_DIR");

	return set ? xstrdup(set) : xasprintf("%s/.debug", getenv("HOME") ?: caller_home() ?: "");
}

void perf_cache_candidates(const char *folder, const char *build_id, text_list *paths)
{
	static const char *const names[] = { "", "/elf", "/vdso" };

	for (size_t i = 0; folder && strlen(build_id) > 2 && i < ARRAY_SIZE(names); i++)
		vec_push(paths, xasprintf("%s/.build-id/%.2s/%s%s", folder, build_id, build_id + 2,
					  names[i]));
}

char *perf_cache_read_kallsyms(const char *folder, const char *build_id)
{
	AUTO_FREE char *entry = xasprintf("%s/" KERNEL_MAPPING_NAME, folder ?: "");

	return folder && *build_id ? binary_cache_read_kallsyms(entry, build_id) : NULL;
}
