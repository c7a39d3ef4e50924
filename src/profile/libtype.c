#include "profile/libtype.h"

#include "base/file.h"
#include "base/text.h"

#define TYPE_MAPPING_PREFIX "[type:"

enum frame_kind frame_kind_in(const char *mapping_file)
{
	const char *base = path_base(mapping_file);

	if (text_starts_with(mapping_file, "[kernel") || text_starts_with(base, "vmlinux") ||
	    text_starts_with(mapping_file, "[guest.kernel") || text_ends_with(base, ".ko") ||
	    strstr(base, ".ko."))
		return FRAME_KERNEL;
	if (!strcmp(mapping_file, JIT_MAPPING) || text_starts_with(base, "jitted-") ||
	    (text_starts_with(base, "perf-") && text_ends_with(base, ".map")))
		return FRAME_JIT;
	if (text_starts_with(mapping_file, V8_MAPPING_PREFIX) ||
	    !strcmp(mapping_file, PYTHON_MAPPING))
		return FRAME_INTERPRETED;
	return strcmp(mapping_file, "[inlined]") != 0 ? FRAME_NATIVE : FRAME_INLINED;
}

const char *frame_kind_name(enum frame_kind kind)
{
	static const char *const names[] = {
		[FRAME_NATIVE] = "native",	     [FRAME_KERNEL] = "kernel",
		[FRAME_INLINED] = "inlined",	     [FRAME_JIT] = "jit",
		[FRAME_INTERPRETED] = "interpreted",
	};

	return names[kind];
}

char *libtype_mapping_name(const char *libtype)
{
	if (!strcmp(libtype, "user"))
		return xstrdup("");
	if (!strcmp(libtype, "kernel") || !strcmp(libtype, "jit") || !strcmp(libtype, "inlined"))
		return xasprintf("[%s]", libtype);
	return xasprintf(TYPE_MAPPING_PREFIX "%s]", libtype);
}

const char *location_mapping_name(const struct profile *profile, const struct location *location)
{
	if (!location->mapping)
		return "";
	return profile_text(profile, profile_mapping(profile, location->mapping)->file);
}

const char *location_leaf_name(const struct profile *profile, const struct location *location)
{
	if (!location->line_count)
		return "";
	uint32_t function = profile_line(profile, location, 0)->function;

	return profile_text(profile, profile_function(profile, function)->name);
}

char *location_libtype(const struct profile *profile, const struct location *location)
{
	static const char *const by_kind[] = {
		[FRAME_NATIVE] = "user", [FRAME_KERNEL] = "kernel",   [FRAME_INLINED] = "inlined",
		[FRAME_JIT] = "jit",	 [FRAME_INTERPRETED] = "jit",
	};
	const char *name = location_mapping_name(profile, location);
	bool spells_it = text_starts_with(name, TYPE_MAPPING_PREFIX) ||
			 text_starts_with(name, V8_MAPPING_PREFIX);

	if (spells_it && text_ends_with(name, "]")) {
		const char *type = strchr(name, ':') + 1;

		return xstrndup(type, strlen(type) - 1);
	}
	/* perf script prints a module as [NAME], and FlameScope takes all such for the kernel. */
	if (location->kind == FRAME_NATIVE && *name == '[' &&
	    !profile_mapping(profile, location->mapping)->limit)
		return xstrdup("kernel");
	return xstrdup(by_kind[location->kind]);
}
