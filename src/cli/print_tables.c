#include "cli/print_views.h"

#include <inttypes.h>
#include <time.h>

#include "analysis/comments.h"
#include "base/clock.h"

#define MAX_COLUMN_WIDTH 32
#define MAX_MAPPINGS 10

/* Clocks that count from boot stay far below this, and the wall clock passed it in 2001. */
#define EARLIEST_DATE_S 1000000000

static size_t larger(size_t a, size_t b)
{
	return a > b ? a : b;
}

static size_t smaller(size_t a, size_t b)
{
	return a < b ? a : b;
}

static void print_rest(const struct terminal *terminal, size_t count, size_t shown,
		       const char *what)
{
	if (count <= shown)
		return;
	terminal_print(terminal, STYLE_DIM, "... and %s more %s%s. --rows N shows more.",
		       amount_of((int64_t)(count - shown), "").text, what,
		       text_plural((int64_t)(count - shown)));
	putchar('\n');
}

static void print_title(const struct terminal *terminal, const struct measure *measure,
			int64_t total, const char *more)
{
	AUTO_FREE char *text = describe_total(measure, total);

	terminal_print(terminal, NULL, "Total: %s%s", text, more);
	fputs("\n\n", stdout);
}

static int value_width(const struct measure *measure, int64_t total)
{
	const char *unit = shown_unit(measure);
	bool is_scaled = unit_in_nanoseconds(unit) || unit_in_bytes(unit);

	return (int)larger(strlen(amount_of(total, unit).text), is_scaled ? 9 : 5);
}

static void print_weight(const struct terminal *terminal, const struct top *top, int width,
			 int64_t value, int64_t change)
{
	printf("%*s %6s  ", width, amount_of(value, shown_unit(&top->measure)).text,
	       percent_of(value, top->total, false).text);
	if (top->has_changes)
		terminal_print(terminal, style_of_change(change), "%7s  ",
			       percent_of(change, top->total, true).text);
}

void print_top(const struct terminal *terminal, const struct top *top, size_t max_rows)
{
	int width = value_width(&top->measure, top->total);
	const char *change = top->has_changes ? " change  " : "";

	print_title(terminal, &top->measure, top->total, top->has_changes ? CHANGE_NOTE : "");
	terminal_print(terminal, STYLE_BOLD, "%*s %6s  %s%*s %6s  %sfunction", width, "self", "%",
		       change, width, "total", "%", change);
	putchar('\n');
	for (size_t i = 0; i < top->rows.count && i < max_rows; i++) {
		const struct top_row *row = &top->rows.items[i];

		print_weight(terminal, top, width, row->self, row->self_change);
		print_weight(terminal, top, width, row->total, row->total_change);
		terminal_name(terminal, row->text, 2 * (width + 9 + strlen(change)));
		putchar('\n');
	}
	print_rest(terminal, top->rows.count, max_rows, "function");
}

static struct amount id_text(int64_t id)
{
	struct amount text = { "-" };

	if (id != NO_ID)
		snprintf(text.text, sizeof(text.text), "%" PRId64, id);
	return text;
}

void print_threads(const struct terminal *terminal, const struct thread_table *table,
		   size_t max_rows)
{
	int width = value_width(&table->measure, table->total);
	size_t shown = smaller(table->rows.count, max_rows), comm_width = strlen("process");

	for (size_t i = 0; i < shown; i++)
		comm_width = larger(comm_width, terminal_width_of(table->rows.items[i].comm));
	comm_width = smaller(comm_width, MAX_COLUMN_WIDTH);
	print_title(terminal, &table->measure, table->total, "");
	terminal_print(terminal, STYLE_BOLD, "%*s %6s  %7s  %7s  %-*s  thread", width, "total", "%",
		       "pid", "tid", (int)comm_width, "process");
	putchar('\n');
	for (size_t i = 0; i < shown; i++) {
		const struct thread_row *row = &table->rows.items[i];

		printf("%*s %6s  %7s  %7s  ", width,
		       amount_of(row->value, shown_unit(&table->measure)).text,
		       percent_of(row->value, table->total, false).text, id_text(row->pid).text,
		       id_text(row->tid).text);
		terminal_cell(terminal, *row->comm ? row->comm : "-", comm_width);
		fputs("  ", stdout);
		terminal_name(terminal, *row->name ? row->name : "-", width + comm_width + 29);
		putchar('\n');
	}
	print_rest(terminal, table->rows.count, max_rows, "thread");
}

/* By the thread's name, else the process's. */
static char *describe_track(const struct event_list *list, uint32_t id)
{
	const struct track *track = slices_track(list->source, id);
	uint32_t name = track->name ?: slices_track(list->source, track->process)->name;

	return xasprintf("%" PRId64 "/%" PRId64 " %s", track->pid, track->tid,
			 slices_text(list->source, name));
}

void print_events(const struct terminal *terminal, const struct event_list *list, size_t max_rows)
{
	size_t shown = smaller(list->slices.count, max_rows), width = strlen("pid/tid thread");

	for (size_t i = 0; i < shown && width < MAX_COLUMN_WIDTH; i++) {
		AUTO_FREE char *thread = describe_track(list, list->slices.items[i]->track);

		width = smaller(larger(width, terminal_width_of(thread)), MAX_COLUMN_WIDTH);
	}
	printf("Total: %s event%s\n\n", amount_of((int64_t)list->slices.count, "").text,
	       text_plural((int64_t)list->slices.count));
	terminal_print(terminal, STYLE_BOLD, "%11s %11s %9s  %-*s  name", "start (ms)", "end (ms)",
		       "duration", (int)width, "pid/tid thread");
	putchar('\n');
	for (size_t i = 0; i < shown; i++) {
		const struct slice *slice = list->slices.items[i];
		AUTO_FREE char *thread = describe_track(list, slice->track);
		double start_ns = (double)timeline_offset(&list->timeline, slice->start_ns);

		printf("%11.3f %11.3f %9s  ", start_ns / 1e6,
		       (start_ns + (double)slice->duration_ns) / 1e6,
		       amount_of(slice->duration_ns, "ns").text);
		terminal_cell(terminal, thread, width);
		fputs("  ", stdout);
		terminal_name(terminal, slices_text(list->source, slice->name), width + 37);
		putchar('\n');
	}
	print_rest(terminal, list->slices.count, max_rows, "event");
}

void print_devices(const struct terminal *terminal, const struct device_table *table)
{
	size_t width = strlen("device");
	int64_t total = 0;

	vec_for_each(row, &table->rows) {
		width = smaller(larger(width, terminal_width_of(row->name)), MAX_COLUMN_WIDTH);
		total = value_sum(total, row->samples);
	}
	terminal_print(terminal, STYLE_BOLD, "%-*s  %11s %6s  %9s  %smodel", (int)width, "device",
		       "samples", "%", "CPU time", table->has_off_cpu ? "  off CPU  " : "");
	putchar('\n');
	vec_for_each(row, &table->rows) {
		bool lacks_time = !row->cpu_ns && (row->samples || !table->has_cpu);

		terminal_cell(terminal, row->name, width);
		printf("  %11s %6s  %9s  ", amount_of(row->samples, "").text,
		       percent_of(row->samples, total, false).text,
		       lacks_time ? "-" : amount_of(row->cpu_ns, "ns").text);
		if (table->has_off_cpu)
			printf("%9s  ", amount_of(row->off_cpu_ns, "ns").text);
		terminal_print(terminal, NULL, "%s", row->description);
		if (row->busy_percent >= 0)
			printf(", %.0f%% busy", row->busy_percent);
		putchar('\n');
	}
}

void print_heading(const struct terminal *terminal, const char *heading, bool is_first)
{
	terminal_print(terminal, STYLE_BOLD, "%-14s", is_first ? heading : "");
}

static void print_times(const struct terminal *terminal, const struct overview *overview)
{
	const struct timeline *timeline = &overview->timeline;
	const struct profile *profile = overview->profile;
	time_t seconds = timeline->start_ns / (int64_t)NS_PER_S;
	char date[64] = "unknown";

	if (seconds >= EARLIEST_DATE_S)
		strftime(date, sizeof(date), "%F %T %Z", localtime_r(&seconds, &(struct tm){ 0 }));
	else if (timeline->start_ns || timeline->has_times)
		snprintf(date, sizeof(date), "%.6f s on its own clock",
			 (double)timeline->start_ns / 1e9);
	print_heading(terminal, "Start", true);
	puts(date);
	print_heading(terminal, "Duration", true);
	puts(timeline->end_ns == timeline->start_ns
		     ? "unknown"
		     : amount_of(timeline_offset(timeline, timeline->end_ns), "ns").text);
	print_heading(terminal, "Sample times", true);
	puts(timeline->has_times ? "yes" : "no");
	if (!profile->period)
		return;
	struct measure period = { .type = profile_text(profile, profile->period_type.type),
				  .unit = profile_text(profile, profile->period_type.unit) };
	AUTO_FREE char *text = describe_total(&period, profile->period);

	print_heading(terminal, "Period", true);
	terminal_print(terminal, NULL, "%s", text);
	putchar('\n');
}

static void print_types(const struct terminal *terminal, const struct overview *overview)
{
	const struct profile *profile = overview->profile;

	for (size_t i = 0; i < overview->totals.count; i++) {
		struct measure measure = measure_at(profile, i);
		bool is_default =
			overview->totals.count > 1 && !strcmp(measure.type, overview->default_type);

		print_heading(terminal, "Sample types", !i);
		terminal_print(terminal, NULL, "%s/%s: %s%s", measure.type, measure.unit,
			       amount_of(overview->totals.items[i], shown_unit(&measure)).text,
			       is_default ? " (the default)" : "");
		putchar('\n');
	}
}

static void print_count(const struct terminal *terminal, const char *heading, size_t count)
{
	if (!count)
		return;
	print_heading(terminal, heading, true);
	puts(amount_of((int64_t)count, "").text);
}

static void print_mappings(const struct terminal *terminal, const struct profile *profile)
{
	for (size_t i = 0; i < profile->mappings.count && i < MAX_MAPPINGS; i++) {
		const struct mapping *mapping = &profile->mappings.items[i];

		print_heading(terminal, "Mappings", !i);
		terminal_print(terminal, NULL, "%s",
			       mapping->file ? profile_text(profile, mapping->file) : "(no name)");
		if (mapping->build_id)
			terminal_print(terminal, STYLE_DIM, "  %s",
				       profile_text(profile, mapping->build_id));
		putchar('\n');
	}
	if (profile->mappings.count > MAX_MAPPINGS)
		printf("%14s... and %zu more, which --json lists\n", "",
		       profile->mappings.count - MAX_MAPPINGS);
}

void print_info(const struct terminal *terminal, const struct overview *overview)
{
	const struct profile *profile = overview->profile;

	print_times(terminal, overview);
	print_types(terminal, overview);
	print_count(terminal, "Stacks", overview->stacks);
	print_count(terminal, "Trace events", profile->slices.list.count);
	print_count(terminal, "Processes", overview->processes);
	print_count(terminal, "Threads", overview->threads);
	for (size_t i = 0; i < overview->label_keys.count; i++) {
		if (!i)
			print_heading(terminal, "Labels", true);
		terminal_print(terminal, NULL, "%s",
			       profile_text(profile, overview->label_keys.items[i]));
		fputs(i + 1 < overview->label_keys.count ? ", " : "\n", stdout);
	}
	print_mappings(terminal, profile);
	vec_for_each(comment, &profile->comments) {
		print_heading(terminal, "Comments", comment == profile->comments.items);
		terminal_print(terminal, NULL, "%s", comment_body(profile_text(profile, *comment)));
		putchar('\n');
	}
}
