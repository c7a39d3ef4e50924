#include "term/waits.h"

#include <inttypes.h>

#include "analysis/short_name.h"
#include "base/file.h"
#include "profile/amount.h"

#define NAME_WIDTH 60
#define MAX_WAKERS 3
#define MAX_LINES 3
#define MINOR_WAKER_SHARE 0.05

/* The columns before a row's function. */
#define INDENT 29

#define add_line(lines, ...) vec_push(lines, xasprintf(__VA_ARGS__))

static bool is_minor(int64_t part, int64_t whole, double share)
{
	return (double)part < share * (double)whole;
}

static void put_name(const char *name, FILE *to)
{
	AUTO_FREE char *shorter = short_name(name, NAME_WIDTH);

	fputs(shorter, to);
}

static void put_place(const char *file, const uint32_t *lines, size_t count, FILE *to)
{
	if (!*file)
		return;
	fprintf(to, " at %.80s", path_base(file));
	for (size_t i = 0; i < count && i < MAX_LINES && lines[i]; i++)
		fprintf(to, "%c%" PRIu32, i ? ',' : ':', lines[i]);
}

static void put_threads(const char *const *names, size_t count, FILE *to)
{
	if (count)
		fprintf(to, "%.40s", names[0]);
	if (count == 2)
		fprintf(to, ", %.40s", names[1]);
	else if (count > 2)
		fprintf(to, " and %zu more", count - 1);
}

static char *describe_waker(const struct wait_row *row, const struct waker *waker)
{
	char *text = NULL;
	size_t size = 0;
	FILE *to = xopen_memstream(&text, &size);

	fprintf(to, "%*s%6s %s", INDENT, "",
		percent_of(waker->value, row->woken > row->value ? row->woken : row->value, false)
			.text,
		waker->threads.count ? "woken by " : "not woken by the end of the recording");
	put_threads(waker->threads.items, waker->threads.count, to);
	if (*waker->in)
		fprintf(to, " (%.40s)", waker->in);
	fputs(*waker->function ? ", from " : "", to);
	put_name(waker->function, to);
	put_place(waker->file, &waker->line, 1, to);
	fclose(to);
	return text;
}

static char *describe_row(const struct wait_table *table, const struct wait_row *row)
{
	char *text = NULL;
	size_t size = 0;
	FILE *to = xopen_memstream(&text, &size);

	fprintf(to, "%11s %6s  %7s  ", amount_of(row->value, shown_unit(&table->measure)).text,
		percent_of(row->value, table->totals[row->state], false).text,
		row->threads ? amount_of((int64_t)row->threads, "").text : "-");
	put_name(row->function, to);
	if (row->state != WAIT_RUNNABLE && *row->in) {
		AUTO_FREE char *call = short_name(row->call, NAME_WIDTH);

		if (strcmp(call, row->call) != 0)
			fprintf(to, *row->system_call ? ", in %s (%.40s)" : ", in %s", call,
				row->system_call);
		else
			fprintf(to, ", in %.*s", 2 * NAME_WIDTH, row->in);
	}
	put_place(row->file, row->lines.items, row->lines.count, to);
	if (row->names.count) {
		fputs("  [", to);
		put_threads(row->names.items, row->names.count, to);
		fputc(']', to);
	}
	fclose(to);
	return text;
}

static void describe_state(const struct wait_table *table, enum wait_state state,
			   const struct wait_limits *limits, text_list *lines)
{
	static const char *const headings[][2] = {
		[WAIT_BLOCKED] = { "blocked", "function, and what it waits in" },
		[WAIT_RUNNABLE] = { "runnable", "function that is waiting for a CPU" },
		[WAIT_ASLEEP] = { "asleep", "function, in threads that slept throughout" },
	};
	int64_t awake = value_sum(table->totals[WAIT_BLOCKED], table->totals[WAIT_RUNNABLE]);
	int64_t whole = state == WAIT_ASLEEP ? table->totals[state] : awake;
	size_t count = 0, left_out = 0;

	add_line(lines, "%s", "");
	add_line(lines, "%11s %6s  threads  %s", headings[state][0], "%", headings[state][1]);
	vec_for_each(row, &table->rows) {
		if (row->state != state)
			continue;
		if (count == limits->rows ||
		    (count && is_minor(row->value, whole, limits->min_share))) {
			left_out++;
			continue;
		}
		count++;
		vec_push(lines, describe_row(table, row));
		for (size_t i = 0; i < row->wakers.count && i < MAX_WAKERS; i++)
			if (!i ||
			    !is_minor(row->wakers.items[i].value, row->woken, MINOR_WAKER_SHARE))
				vec_push(lines, describe_waker(row, &row->wakers.items[i]));
	}
	if (left_out && !limits->is_brief)
		add_line(lines, "... and %zu more. --rows N shows more.", left_out);
}

/* Shares are of the threads that did something, which an idle pool would otherwise drown. */
static char *describe_wall_time(const struct wait_table *table)
{
	const int64_t parts[] = { table->cpu_ns, table->totals[WAIT_RUNNABLE],
				  table->totals[WAIT_BLOCKED] };
	static const char *const words[] = { "on a CPU", "waiting for a CPU", "blocked" };
	int64_t awake = value_sum(value_sum(parts[0], parts[1]), parts[2]);
	size_t threads = table->threads - table->asleep_threads;
	char *text = NULL;
	size_t size = 0;
	FILE *to = xopen_memstream(&text, &size);

	fprintf(to, "Wall time: %s", amount_of(awake, "ns").text);
	if (threads)
		fprintf(to, " in %zu thread%s", threads, text_plural((int64_t)threads));
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		fprintf(to, "%s %s %s", i ? "," : ", of which", amount_of(parts[i], "ns").text,
			words[i]);
		if (parts[i])
			fprintf(to, " (%s)", percent_of(parts[i], awake, false).text);
	}
	fputc('.', to);
	fclose(to);
	return text;
}

void waits_describe(const struct wait_table *table, const struct wait_limits *limits,
		    text_list *lines)
{
	AUTO_FREE char *total = describe_total(&table->measure, waits_total(table));
	int64_t awake = value_sum(table->cpu_ns, value_sum(table->totals[WAIT_RUNNABLE],
							   table->totals[WAIT_BLOCKED]));
	bool is_described[WAIT_STATE_COUNT] = { false }, has_goroutines = false;

	if (!table->has_wall_time)
		add_line(lines, "Total: %s", total);
	else if (awake)
		vec_push(lines, describe_wall_time(table));
	if (table->asleep_threads)
		add_line(lines, "%zu %sthread%s slept throughout, for %s.", table->asleep_threads,
			 table->has_wall_time && table->threads > table->asleep_threads ? "more "
											: "",
			 text_plural((int64_t)table->asleep_threads),
			 amount_of(table->totals[WAIT_ASLEEP], shown_unit(&table->measure)).text);
	/* Each state comes where its first row is. */
	vec_for_each(row, &table->rows) {
		bool is_small = limits->is_brief && row->state == WAIT_RUNNABLE &&
				is_minor(table->totals[row->state], awake, limits->min_share);

		if (!is_described[row->state] && !is_small)
			describe_state(table, row->state, limits, lines);
		is_described[row->state] = true;
		has_goroutines |= row->is_idle;
	}
	if (has_goroutines)
		add_line(
			lines, "%s",
			"A goroutine that waits for a channel, a lock, a timer or the network blocks no thread. Go's block profile has such waits.");
}
