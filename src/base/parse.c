#include "base/parse.h"

#include <errno.h>
#include <strings.h>

#include "base/clock.h"

#define DIGITS "0123456789"
#define MAX_CPU 65535

struct unit {
	const char *suffix;
	uint64_t scale;
};

bool parse_number(const char *text, uint64_t min, uint64_t max, uint64_t *number)
{
	if (!*text || text[strspn(text, DIGITS)])
		return false;
	errno = 0;
	*number = strtoull(text, NULL, 10);
	return !errno && *number >= min && *number <= max;
}

static bool parse_scaled(const char *text, const struct unit *units, size_t count,
			 int (*compare)(const char *, const char *), uint64_t *result)
{
	size_t length = strspn(text, DIGITS ".");
	char *end;
	double value = strtod(text, &end);

	if (!length || end != text + length)
		return false;
	for (size_t i = 0; i < count; i++) {
		double scaled = value * (double)units[i].scale + 0.5;

		if (compare(end, units[i].suffix) == 0 && scaled < 0x1p62) {
			*result = (uint64_t)scaled;
			return true;
		}
	}
	return false;
}

bool parse_duration(const char *text, uint64_t *ns)
{
	static const struct unit units[] = {
		{ "", NS_PER_S },	{ "ms", NS_PER_MS },	  { "s", NS_PER_S },
		{ "m", 60 * NS_PER_S }, { "h", 3600 * NS_PER_S },
	};

	return parse_scaled(text, units, ARRAY_SIZE(units), strcmp, ns);
}

bool parse_size(const char *text, uint64_t *bytes)
{
	static const struct unit units[] = {
		{ "", 1 },	    { "B", 1 },	       { "K", 1 << 10 },   { "KB", 1 << 10 },
		{ "KiB", 1 << 10 }, { "M", 1 << 20 },  { "MB", 1 << 20 },  { "MiB", 1 << 20 },
		{ "G", 1 << 30 },   { "GB", 1 << 30 }, { "GiB", 1 << 30 },
	};

	return parse_scaled(text, units, ARRAY_SIZE(units), strcasecmp, bytes);
}

bool parse_cpu_list(const char *text, vec_u32 *cpus)
{
	AUTO_FREE char *copy = xstrdup(text);
	AUTO_FREE bool *listed = xcalloc(MAX_CPU + 1, sizeof(*listed));

	for (char *rest = copy, *range; (range = strsep(&rest, ","));) {
		const char *from = strsep(&range, "-");
		uint64_t first, last;

		if (!parse_number(from, 0, MAX_CPU, &first) ||
		    !parse_number(range ?: from, first, MAX_CPU, &last))
			return false;
		memset(listed + first, true, last - first + 1);
	}
	vec_for_each(cpu, cpus)
		listed[*cpu] = true;
	cpus->count = 0;
	for (uint32_t cpu = 0; cpu <= MAX_CPU; cpu++)
		if (listed[cpu])
			vec_push(cpus, cpu);
	return true;
}
