#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void format_into(struct error *err, const char *format, va_list arguments)
{
	struct error formatted;

	vsnprintf(formatted.text, sizeof(formatted.text), format, arguments);
	*err = formatted;
}

void error_format(struct error *err, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	format_into(err, format, arguments);
	va_end(arguments);
}

int error_format_errno(struct error *err, const char *format, ...)
{
	int number = errno;
	va_list arguments;

	va_start(arguments, format);
	format_into(err, format, arguments);
	va_end(arguments);
	error_format(err, "%s: %s", err->text, strerror(number));
	return -number;
}
