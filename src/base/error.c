#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

void error_format(struct error *err, const char *format, ...)
{
	struct error formatted;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(formatted.text, sizeof(formatted.text), format, arguments);
	va_end(arguments);
	*err = formatted;
}
