#include "profile/amount.h"

#include <inttypes.h>
#include <math.h>

#include "base/text.h"

static struct amount with_commas(int64_t value)
{
	struct amount amount = { "" };
	char digits[24], *out = amount.text;
	int count = snprintf(digits, sizeof(digits), "%" PRId64, value);

	for (int i = 0; i < count; i++) {
		if (i > (value < 0) && (count - i) % 3 == 0)
			*out++ = ',';
		*out++ = digits[i];
	}
	return amount;
}

static struct amount with_prefix(double value, double step, const char *const *units)
{
	struct amount amount;
	size_t unit = 0;

	for (; fabs(value) >= 999.5 && units[unit + 1]; unit++)
		value /= step;
	int decimals = unit ? (fabs(value) < 9.995) + (fabs(value) < 99.95) : 0;

	snprintf(amount.text, sizeof(amount.text), "%.*f %s", decimals, value, units[unit]);
	return amount;
}

struct amount amount_of(int64_t value, const char *unit)
{
	static const char *const times[] = { "ns", "us", "ms", "s", NULL };
	static const char *const sizes[] = { "B", "KiB", "MiB", "GiB", "TiB", NULL };

	if (value && unit_in_nanoseconds(unit))
		return with_prefix((double)value * (double)unit_in_nanoseconds(unit), 1000, times);
	if (value && unit_in_bytes(unit))
		return with_prefix((double)value * (double)unit_in_bytes(unit), 1024, sizes);
	return with_commas(value);
}

const char *shown_unit(const struct measure *measure)
{
	const char *type = measure->type;
	bool is_clock = text_starts_with(type, "task-clock") || text_starts_with(type, "cpu-clock");

	if (is_clock && !measure_is_count(type) && !strcmp(measure->unit, "count"))
		return "nanoseconds";
	return measure->unit;
}

const char *type_after_number(const char *type, int64_t number)
{
	return number == 1 && !strcmp(type, "samples") ? "sample" : type;
}

struct amount percent_of(int64_t part, int64_t whole, bool has_sign)
{
	struct amount amount = { "" };

	if (!part || !whole)
		return amount;
	double percent = 100 * (double)part / fabs((double)whole);

	for (int decimals = 1; decimals >= 0; decimals--)
		if (snprintf(amount.text, sizeof(amount.text), has_sign ? "%+.*f%%" : "%.*f%%",
			     decimals, percent) <= 6 + has_sign)
			return amount;
	return part < 0 ? (struct amount){ "<-999%" } : (struct amount){ ">999%" };
}

char *describe_total(const struct measure *measure, int64_t total)
{
	const char *unit = shown_unit(measure);
	bool has_unit = unit_in_nanoseconds(unit) || unit_in_bytes(unit);

	return xasprintf("%s %s%s", amount_of(total, unit).text, has_unit ? "of " : "",
			 type_after_number(measure->type, total));
}
