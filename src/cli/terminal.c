#include "cli/terminal.h"

#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wchar.h>

#include "base/text.h"

#define MIN_NAME_WIDTH 24

static bool locale_is_utf8(void)
{
	static const char *const names[] = { "LC_ALL", "LC_CTYPE", "LANG" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		const char *value = getenv(names[i]);

		if (value && *value)
			return strcasestr(value, "utf-8") || strcasestr(value, "utf8");
	}
	return false;
}

struct terminal terminal_open(void)
{
	struct winsize size = { 0 };
	bool is_terminal = ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0;

	/* Names are UTF-8 whatever the user's locale, and their widths need one that knows it. */
	setlocale(LC_CTYPE, "C.UTF-8");
	return (struct terminal){
		.width = size.ws_col ?: SIZE_MAX,
		.has_colour = is_terminal && !*(getenv("NO_COLOR") ?: "") &&
			      strcmp(getenv("TERM") ?: "dumb", "dumb") != 0,
		.has_unicode = locale_is_utf8(),
	};
}

void terminal_print(const struct terminal *terminal, const char *style, const char *format, ...)
{
	char *text;
	va_list arguments;

	va_start(arguments, format);
	int length = vasprintf(&text, format, arguments);

	va_end(arguments);
	if (length < 0)
		return;
	AUTO_FREE char *safe = text_for_terminal(text);

	free(text);
	if (style && terminal->has_colour)
		printf("\033[%sm%s\033[m", style, safe);
	else
		fputs(safe, stdout);
}

/* The length of the longest start of a harmless text that fits, and in `width` its columns. */
static size_t fit(const char *safe, size_t room, size_t *width)
{
	size_t length = 0;
	mbstate_t state = { 0 };

	for (*width = 0; safe[length];) {
		wchar_t wide = L'?';
		size_t size = mbrtowc(&wide, safe + length, MB_CUR_MAX, &state);
		size_t columns = wcwidth(wide) < 0 ? 1 : wcwidth(wide);

		if (*width + columns > room)
			break;
		*width += columns;
		length += size > MB_CUR_MAX ? 1 : size;
	}
	return length;
}

size_t terminal_width_of(const char *text)
{
	AUTO_FREE char *safe = text_for_terminal(text);
	size_t width;

	fit(safe, SIZE_MAX, &width);
	return width;
}

static size_t print_within(const struct terminal *terminal, const char *text, size_t room)
{
	AUTO_FREE char *safe = text_for_terminal(text);
	size_t width, length = fit(safe, room, &width);
	size_t dots = terminal->has_unicode ? 1 : 3;
	bool is_cut = safe[length] && room > dots;

	fwrite(safe, 1, is_cut ? fit(safe, room - dots, &width) : length, stdout);
	if (is_cut)
		fputs(terminal->has_unicode ? "…" : "...", stdout);
	return width + (is_cut ? dots : 0);
}

void terminal_cell(const struct terminal *terminal, const char *text, size_t width)
{
	printf("%*s", (int)(width - print_within(terminal, text, width)), "");
}

size_t terminal_name(const struct terminal *terminal, const char *text, size_t used)
{
	bool has_room = used + MIN_NAME_WIDTH < terminal->width;

	return print_within(terminal, text, has_room ? terminal->width - used : MIN_NAME_WIDTH);
}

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
