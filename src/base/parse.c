#include "base/parse.h"

#include <errno.h>
#include <math.h>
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

/* A long double holds all 64 bits, so nanoseconds since the epoch stay exact. */
static bool parse_real(const char *text, size_t length, long double *real)
{
	char copy[64], *end;

	if (!length || length >= sizeof(copy))
		return false;
	*(char *)mempcpy(copy, text, length) = '\0';
	*real = strtold(copy, &end);
	return !*end && strspn(copy, DIGITS "+-.eE") == length;
}

bool parse_fixed(const char *text, size_t length, unsigned decimals, int64_t *number)
{
	static const int64_t scales[] = { 1,	  10,	   100,	     1000,	10000,
					  100000, 1000000, 10000000, 100000000, 1000000000 };
	int64_t digits = 0;
	size_t at = 0, point = 0;
	long double real;

	/* Nearly all are a few plain digits, for which strtold() is slow. */
	for (; at < length && length + decimals <= 18; at++) {
		if (text[at] == '.' && at && !point && length - at - 1 <= decimals)
			point = at;
		else if (text[at] >= '0' && text[at] <= '9')
			digits = 10 * digits + (text[at] - '0');
		else
			break;
	}
	if (length && at == length) {
		*number = digits * scales[decimals - (point ? length - point - 1 : 0)];
		return true;
	}
	if (!parse_real(text, length, &real) ||
	    fabsl(real * scales[decimals]) >= PARSE_FIXED_LIMIT - 1)
		return false;
	*number = llrintl(real * scales[decimals]);
	return true;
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

bool parse_switch(const char *text, bool *is_on)
{
	static const char *const words[] = { "0", "1", "false", "true", "no", "yes", "off", "on" };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		if (!strcasecmp(text, words[i])) {
			*is_on = i % 2;
			return true;
		}
	}
	return false;
}

bool parse_duration(const char *text, uint64_t *ns)
{
	static const struct unit units[] = {
		{ "", NS_PER_S },	  { "ms", NS_PER_MS },
		{ "s", NS_PER_S },	  { "m", 60 * NS_PER_S },
		{ "h", 3600 * NS_PER_S }, { "d", 86400 * NS_PER_S },
		{ "us", 1000 },		  { "ns", 1 },
	};

	return parse_scaled(text, units, ARRAY_SIZE(units), strcmp, ns);
}

bool parse_size(const char *text, uint64_t *bytes)
{
	static const struct unit units[] = {
		{ "", 1 },
		{ "B", 1 },
		{ "K", 1 << 10 },
		{ "KB", 1 << 10 },
		{ "KiB", 1 << 10 },
		{ "M", 1 << 20 },
		{ "MB", 1 << 20 },
		{ "MiB", 1 << 20 },
		{ "G", 1 << 30 },
		{ "GB", 1 << 30 },
		{ "GiB", 1 << 30 },
		{ "T", 1ULL << 40 },
		{ "TB", 1ULL << 40 },
		{ "TiB", 1ULL << 40 },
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

bool parse_has_unit(const char *text)
{
	return text[strspn(text, DIGITS ".")];
}
