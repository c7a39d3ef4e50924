/* The heat map view. A terminal scrolls down, so each second is a line, not a column. */
#include "term/views.h"

#include <math.h>

#define SHADES 4
#define LABEL_WIDTH 9

/* Longer runs of empty seconds are one line. */
#define MAX_EMPTY_LINES 3

static void print_shade(size_t shade)
{
	static const char *const ascii[] = { " ", ".", "o", "O", "#" };
	static const char *const unicode[] = { " ", "░", "▒", "▓", "█" };
	static const char *const colours[] = { NULL, "38;5;222", "38;5;214", "38;5;202",
					       "38;5;160" };

	terminal_print(colours[shade], "%s", (terminal.has_unicode ? unicode : ascii)[shade]);
}

static size_t shade_of(const struct heatmap *map, int64_t value)
{
	return value > 0 ? (size_t)ceil(SHADES * (double)value / (double)map->max) : 0;
}

static int64_t second_total(const struct heatmap *map, size_t column)
{
	int64_t total = 0;

	for (size_t row = 0; row < map->rows; row++)
		total = value_sum(total, map->cells[column * map->rows + row]);
	return total;
}

static void print_second(const struct heatmap *map, size_t column)
{
	const char *edge = terminal.has_unicode ? "│" : "|";

	printf("%*zu s ", LABEL_WIDTH - 3, column);
	terminal_print(STYLE_DIM, "%s", edge);
	for (size_t row = 0; row < map->rows; row++)
		print_shade(shade_of(map, map->cells[column * map->rows + row]));
	terminal_print(STYLE_DIM, "%s", edge);
	printf(" %s\n", amount_of(second_total(map, column), shown_unit(&map->measure)).text);
}

static void print_scale(const struct heatmap *map)
{
	size_t step = map->rows > 50 ? map->rows / 5 : 10;

	printf("%*s", LABEL_WIDTH + 1, "");
	for (size_t row = 0; row < map->rows; row += step) {
		AUTO_FREE char *mark =
			xasprintf("%.0f ms", 1000.0 * (double)row / (double)map->rows);

		terminal_print(STYLE_BOLD, "%-*s", row + step < map->rows ? (int)step : 0, mark);
	}
	putchar('\n');
}

static void print_legend(const struct heatmap *map)
{
	int64_t last = 0;

	printf("\n%*s Each cell is %.4g ms, with up to:", LABEL_WIDTH, "",
	       1000.0 / (double)map->rows);
	for (size_t shade = 1; shade <= SHADES; shade++) {
		int64_t most = round_value(floor((double)map->max * (double)shade / SHADES));

		if (most == last)
			continue;
		fputs("  ", stdout);
		print_shade(shade);
		printf(" %s", amount_of(last = most, shown_unit(&map->measure)).text);
	}
	putchar('\n');
}

void print_heatmap(const struct heatmap *map)
{
	print_title(&map->measure, map->total);
	print_scale(map);
	for (size_t column = 0; column < map->columns;) {
		size_t empty = 0;

		while (column + empty < map->columns && !second_total(map, column + empty))
			empty++;
		if (empty <= MAX_EMPTY_LINES) {
			print_second(map, column++);
			continue;
		}
		terminal_print(STYLE_DIM, "%*s (nothing for %zu s)\n", LABEL_WIDTH, "", empty);
		column += empty;
	}
	print_legend(map);
}
