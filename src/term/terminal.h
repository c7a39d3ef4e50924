/* Tables on stdout. No text that goes through here can act on the terminal. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

extern struct terminal {
	size_t width; /* at which names are cut; SIZE_MAX for a file or pipe */
	bool has_colour, has_unicode;
} terminal;

/* Sets `terminal` by stdout, the locale, TERM and NO_COLOR. Call it before each screenful. */
void terminal_open(void);

#define STYLE_BOLD "1"
#define STYLE_DIM "2"
#define STYLE_RED "31"
#define STYLE_BLUE "34"

/* `style` is an SGR code, or NULL for none. A line break may only end the format. */
void terminal_print(const char *style, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* The columns that a text takes once it is made harmless. */
size_t terminal_width_of(const char *text);

/* Prints a text cut or padded to this many columns. */
void terminal_cell(const char *text, size_t width);

/* Prints a text in what is left of a line of which `used` columns are taken. Returns its width. */
size_t terminal_name(const char *text, size_t used);
