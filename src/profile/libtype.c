#include "profile/libtype.h"

#include "base/file.h"
#include "base/text.h"
#include "profile/gpu_names.h"

#define TYPE_MAPPING_PREFIX "[type:"

/* By the names that perf, simpleperf and Android's runtime give to generated code. */
static bool is_jit(const char *mapping_file)
{
	const char *base = path_base(mapping_file);

	return !strcmp(mapping_file, JIT_MAPPING) || text_starts_with(mapping_file, "[JIT") ||
	       text_starts_with(base, "jitted-") || text_starts_with(base, "memfd:jit-") ||
	       (*mapping_file == '[' && strstr(mapping_file, "jit-code-cache")) ||
	       (text_starts_with(base, "perf-") && text_ends_with(base, ".map"));
}

/* perf script prints a module as [NAME], and so it does some memory of a process. */
static bool is_module(const char *name)
{
	static const char *const of_process[] = {
		"[anon]",    "[heap]", "[stack]",  "[sigpage]", "[unknown]",  "[uprobes]",
		"[vectors]", "[vdso]", "[vdso32]", "[vdsox32]", "[vsyscall]", "[vvar]",
	};
	size_t length = strspn(name + 1,
			       "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-");

	for (size_t i = 0; i < ARRAY_SIZE(of_process); i++)
		if (!strcmp(name, of_process[i]))
			return false;
	return !strcmp(name + 1 + length, "]");
}

static bool is_of_walker(const char *mapping_file)
{
#define WALKER(name, title)                                                                        \
	if (!strcmp(mapping_file, "[" #name "]"))                                                  \
		return true;
#include "walkers.inc"
#undef WALKER
	return false;
}

enum frame_kind frame_kind_in(const char *mapping_file)
{
	const char *base = path_base(mapping_file);

	if (text_starts_with(mapping_file, "[kernel") || text_starts_with(base, "vmlinux") ||
	    text_starts_with(mapping_file, "[guest.kernel") || text_ends_with(base, ".ko") ||
	    strstr(base, ".ko."))
		return FRAME_KERNEL;
	if (is_jit(mapping_file))
		return FRAME_JIT;
	if (text_starts_with(mapping_file, V8_MAPPING_PREFIX) || is_of_walker(mapping_file))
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
	if (!strcmp(libtype, "kernel") || !strcmp(libtype, "jit") || !strcmp(libtype, "inlined") ||
	    !strcmp(libtype, "gpu"))
		return xasprintf("[%s]", libtype);
	return xasprintf(TYPE_MAPPING_PREFIX "%s]", libtype);
}

const char *location_mapping_name(const struct profile *profile, const struct location *location)
{
	if (!location->mapping)
		return "";
	return profile_text(profile, profile_mapping(profile, location->mapping)->file);
}

uint32_t location_name(const struct profile *profile, const struct location *location, size_t depth)
{
	if (!location->line_count)
		return 0;
	const struct line *line = profile_line(profile, location, location->line_count - 1 - depth);

	return profile_function(profile, line->function)->name;
}

const char *location_leaf_name(const struct profile *profile, const struct location *location)
{
	return profile_text(profile, location_name(profile, location, location->line_count - 1));
}

const char *stack_leaf_name(const struct profile *profile, uint32_t stack)
{
	uint32_t leaf = profile_leaf(profile, stack);

	return leaf ? location_leaf_name(profile, profile_location(profile, leaf)) : "";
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
	if (!strcmp(name, GPU_MAPPING))
		return xstrdup("gpu");
	if (location->kind == FRAME_NATIVE && *name == '[' &&
	    !profile_mapping(profile, location->mapping)->limit &&
	    (strcmp(name, "[unknown]") != 0 ? is_module(name)
					    : location->address >= FIRST_KERNEL_ADDRESS))
		return xstrdup("kernel");
	return xstrdup(by_kind[location->kind]);
}
