/* Tables on stdout. No text that goes through here can act on the terminal. */
#pragma once

#include "profile/measure.h"

struct terminal {
	size_t width; /* at which names are cut; SIZE_MAX for a file or pipe */
	bool has_colour, has_unicode;
};

/* By stdout, the locale, TERM and NO_COLOR. */
struct terminal terminal_open(void);

#define STYLE_BOLD "1"
#define STYLE_DIM "2"
#define STYLE_RED "31"
#define STYLE_BLUE "34"

/* `style` is an SGR code, or NULL for none. */
void terminal_print(const struct terminal *terminal, const char *style, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* The columns that a text takes once it is made harmless. */
size_t terminal_width_of(const char *text);

/* Prints a text cut or padded to this many columns. */
void terminal_cell(const struct terminal *terminal, const char *text, size_t width);

/* Prints a text in what is left of a line of which `used` columns are taken. Returns its width. */
size_t terminal_name(const struct terminal *terminal, const char *text, size_t used);

struct amount {
	char text[32];
};

/* 1,234 or 1.23 s or 4.5 MB, by the unit. */
struct amount amount_of(int64_t value, const char *unit);

/* The unit to show a measure in. perf counts its clocks, such as task-clock, in nanoseconds. */
const char *shown_unit(const struct measure *measure);

/* A type's name as it reads after a number: "sample" after 1. */
const char *type_after_number(const char *type, int64_t number);

/* 12.3% in at most 6 columns, or nothing for a part of 0. With `has_sign`, +12.3% in 7. */
struct amount percent_of(int64_t part, int64_t whole, bool has_sign);

/* 1,234 samples, or 1.23 s of cpu. The caller frees it. */
char *describe_total(const struct measure *measure, int64_t total);
