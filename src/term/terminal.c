#include "term/terminal.h"

#include <locale.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wchar.h>

#include "base/text.h"

#define MIN_NAME_WIDTH 24

struct terminal terminal;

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

void terminal_open(void)
{
	struct winsize size = { 0 };
	bool is_terminal = ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0;

	/* Names are UTF-8 whatever the user's locale, and their widths need one that knows it. */
	setlocale(LC_CTYPE, "C.UTF-8");
	terminal = (struct terminal){
		.width = size.ws_col ?: SIZE_MAX,
		.has_colour = is_terminal && !*(getenv("NO_COLOR") ?: "") &&
			      strcmp(getenv("TERM") ?: "dumb", "dumb") != 0,
		.has_unicode = locale_is_utf8(),
	};
}

void terminal_print(const char *style, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	AUTO_FREE char *text = xvasprintf(format, arguments);

	va_end(arguments);
	bool ends_line = text_ends_with(format, "\n");

	text[strlen(text) - ends_line] = '\0';
	AUTO_FREE char *safe = text_for_terminal(text);

	if (style && terminal.has_colour)
		printf("\033[%sm%s\033[m", style, safe);
	else
		fputs(safe, stdout);
	if (ends_line)
		putchar('\n');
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

static size_t print_within(const char *text, size_t room)
{
	AUTO_FREE char *safe = text_for_terminal(text);
	size_t width, length = fit(safe, room, &width);
	size_t dots = terminal.has_unicode ? 1 : 3;
	bool is_cut = safe[length] && room > dots;

	fwrite(safe, 1, is_cut ? fit(safe, room - dots, &width) : length, stdout);
	if (is_cut)
		fputs(terminal.has_unicode ? "…" : "...", stdout);
	return width + (is_cut ? dots : 0);
}

void terminal_cell(const char *text, size_t width)
{
	printf("%*s", (int)(width - print_within(text, width)), "");
}

size_t terminal_name(const char *text, size_t used)
{
	bool has_room = used + MIN_NAME_WIDTH < terminal.width;

	return print_within(text, has_room ? terminal.width - used : MIN_NAME_WIDTH);
}
