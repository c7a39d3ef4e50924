/* The views that are tables: top, callers, threads, events and devices. */
#include "term/views.h"

#include <inttypes.h>
#include <sys/param.h>

#include "analysis/template_name.h"

#define MAX_COLUMN_WIDTH 32

void print_rest(size_t count, size_t shown, const char *what)
{
	if (count <= shown)
		return;
	terminal_print(STYLE_DIM, "... and %s more %s%s. --rows N shows more.\n",
		       amount_of((int64_t)(count - shown), "").text, what,
		       text_plural((int64_t)(count - shown)));
}

void print_title(const struct measure *measure, int64_t total)
{
	AUTO_FREE char *text = describe_total(measure, total);

	terminal_print(NULL, "Total: %s\n", text);
	putchar('\n');
}

static int value_width(const struct measure *measure, int64_t total)
{
	const char *unit = shown_unit(measure);
	bool is_scaled = unit_in_nanoseconds(unit) || unit_in_bytes(unit);

	return (int)MAX(strlen(amount_of(total, unit).text), is_scaled ? 9 : 5);
}

static void print_weight(const struct measure *measure, int width, int64_t value, int64_t total)
{
	printf("%*s %6s  ", width, amount_of(value, shown_unit(measure)).text,
	       percent_of(value, total, false).text);
}

/* Ends its line. A long name gives way to its file, which may be all that tells it from others. */
static void print_row_name(const struct top_row *row, size_t used)
{
	AUTO_FREE char *detail = top_row_detail(row);
	size_t taken = used + (row->caller ? 0 : terminal_width_of(detail));
	/* Cut at its end, a template's name would lose the function's own. */
	bool is_too_long = taken + terminal_width_of(row->text) > terminal.width;
	AUTO_FREE char *shorter = is_too_long ? name_without_arguments(row->text, "<...>") : NULL;

	used += terminal_name(shorter ?: row->text, taken);
	terminal_name(detail, row->caller ? used : 0);
	putchar('\n');
}

void print_top(const struct top *top, const struct comparison *comparison, size_t max_rows)
{
	int width = value_width(&top->measure, top->total);
	int change_width = comparison ? CHANGE_WIDTH + 2 : 0;
	const char *change = comparison ? "change  " : "", *key = grouping_name(&top->grouping);
	bool has_self = top->grouping.by != BY_LABEL;

	if (comparison) {
		print_comparison(comparison);
		putchar('\n');
	} else {
		print_title(&top->measure, top->total);
	}
	if (has_self)
		terminal_print(STYLE_BOLD, "%*s %6s  %*s", width, "self", "%", change_width,
			       change);
	terminal_print(STYLE_BOLD, "%*s %6s  %*s%s\n", width, "total", "%", change_width, change,
		       key);
	for (size_t i = 0; i < top->rows.count && i < max_rows; i++) {
		const struct top_row *row = &top->rows.items[i];

		if (has_self)
			print_weight(&top->measure, width, row->self, top->total);
		if (has_self && comparison)
			print_change(comparison, row->self_change);
		print_weight(&top->measure, width, row->total, top->total);
		if (comparison)
			print_change(comparison, row->total_change);
		print_row_name(row, (1 + has_self) * (size_t)(width + 9 + change_width));
	}
	print_rest(top->rows.count, max_rows, has_self ? key : "value");
}

/* Shares are of the function's total. */
static void print_calls(const struct callers *calls, const struct top *top, const char *what,
			size_t max_rows)
{
	int width = value_width(&top->measure, top->total);

	putchar('\n');
	terminal_print(STYLE_BOLD, "%*s %6s  %s\n", width, "total", "%", what);
	if (top == &calls->callees && calls->self) {
		print_weight(&top->measure, width, calls->self, calls->total);
		terminal_print(STYLE_DIM, "(its own code)\n");
	} else if (!top->rows.count) {
		terminal_print(STYLE_DIM, "%*s(none)\n", width + 9, "");
	}
	for (size_t i = 0; i < top->rows.count && i < max_rows; i++) {
		print_weight(&top->measure, width, top->rows.items[i].total, calls->total);
		print_row_name(&top->rows.items[i], width + 9);
	}
	print_rest(top->rows.count, max_rows, what);
}

void print_callers(const struct callers *calls, size_t max_rows)
{
	const struct top *all = &calls->callers;
	const char *file = calls->function->file ?: "", *unit = shown_unit(&all->measure);

	print_title(&all->measure, all->total);
	terminal_print(STYLE_BOLD, "%s", calls->function->name);
	terminal_print(NULL, "%s%s%s\n", *file ? " (" : "", file, *file ? ")" : "");
	if (!calls->total && !all->rows.count) {
		terminal_print(NULL, "It has no %s in the selection.\n", all->measure.type);
		return;
	}
	printf("%s (%s) in total, and %s in its own code\n", amount_of(calls->total, unit).text,
	       percent_of(calls->total, all->total, false).text, amount_of(calls->self, unit).text);
	print_calls(calls, &calls->callers, "caller", max_rows);
	print_calls(calls, &calls->callees, "callee", max_rows);
}

static struct amount id_text(int64_t id)
{
	struct amount text = { "-" };

	if (id != NO_ID)
		snprintf(text.text, sizeof(text.text), "%" PRId64, id);
	return text;
}

void print_threads(const struct thread_table *table, size_t max_rows)
{
	int width = value_width(&table->measure, table->total);
	size_t shown = MIN(table->rows.count, max_rows), comm_width = strlen("process");
	size_t host_width = strlen("host");

	for (size_t i = 0; i < shown; i++) {
		comm_width = MAX(comm_width, terminal_width_of(table->rows.items[i].comm));
		host_width = MAX(host_width, terminal_width_of(table->rows.items[i].host));
	}
	comm_width = MIN(comm_width, MAX_COLUMN_WIDTH);
	/* With its gap. It has no limit, since the names of hosts often differ only at the end. */
	host_width = table->has_several_hosts ? host_width + 2 : 0;
	print_title(&table->measure, table->total);
	terminal_print(STYLE_BOLD, "%*s %6s  %-*s%7s  %7s  %-*s  thread\n", width, "total", "%",
		       (int)host_width, host_width ? "host" : "", "pid", "tid", (int)comm_width,
		       "process");
	for (size_t i = 0; i < shown; i++) {
		const struct thread_row *row = &table->rows.items[i];

		print_weight(&table->measure, width, row->value, table->total);
		if (host_width)
			terminal_cell(*row->host ? row->host : "-", host_width);
		printf("%7s  %7s  ", id_text(row->pid).text, id_text(row->tid).text);
		terminal_cell(*row->comm ? row->comm : "-", comm_width);
		fputs("  ", stdout);
		terminal_name(*row->name ? row->name : "-", width + host_width + comm_width + 29);
		putchar('\n');
	}
	print_rest(table->rows.count, max_rows, "thread");
}

/* By the thread's name, else the process's. The streams of two GPUs have the same names. */
static char *describe_track(const struct event_list *list, uint32_t id)
{
	const struct track *track = slices_track(list->source, id);
	const struct track *process = slices_track(list->source, track->process ?: id);
	AUTO_FREE char *title = slices_process_title(list->source, process);
	bool adds_device = track->name && process->device;

	return xasprintf("%" PRId64 "/%" PRId64 " %s%s%s", track->pid, track->tid,
			 adds_device ? slices_text(list->source, process->device) : "",
			 adds_device ? " " : "",
			 track->name ? slices_text(list->source, track->name) : title);
}

void print_events(const struct event_list *list, size_t max_rows)
{
	size_t shown = MIN(list->slices.count, max_rows), width = strlen("pid/tid thread");

	for (size_t i = 0; i < shown && width < MAX_COLUMN_WIDTH; i++) {
		AUTO_FREE char *thread = describe_track(list, list->slices.items[i]->track);

		width = MIN(MAX(width, terminal_width_of(thread)), MAX_COLUMN_WIDTH);
	}
	printf("Total: %s event%s\n\n", amount_of((int64_t)list->slices.count, "").text,
	       text_plural((int64_t)list->slices.count));
	terminal_print(STYLE_BOLD, "%11s %11s %9s  %-*s  name\n", "start (ms)", "end (ms)",
		       "duration", (int)width, "pid/tid thread");
	for (size_t i = 0; i < shown; i++) {
		const struct slice *slice = list->slices.items[i];
		AUTO_FREE char *thread = describe_track(list, slice->track);
		double start_ns = (double)timeline_offset(&list->timeline, slice->start_ns);

		printf("%11.3f %11.3f %9s  ", start_ns / 1e6,
		       (start_ns + (double)slice->duration_ns) / 1e6,
		       amount_of(slice->duration_ns, "ns").text);
		terminal_cell(thread, width);
		fputs("  ", stdout);
		terminal_name(slices_text(list->source, slice->name), width + 37);
		putchar('\n');
	}
	print_rest(list->slices.count, max_rows, "event");
}

static void print_gpu_cells(const struct gpu *gpu)
{
	bool has_busy = gpu && gpu->has_busy;

	printf("%9s  %9s %6s  %9s  ", gpu ? amount_of(gpu->gpu_ns, "ns").text : "-",
	       has_busy ? amount_of(gpu->busy_ns, "ns").text : "-",
	       has_busy ? percent_of(gpu->busy_ns, gpu->busy_ns + gpu->idle_ns, false).text : "",
	       has_busy ? amount_of(gpu->idle_ns, "ns").text : "-");
}

void print_devices(const struct device_table *table)
{
	size_t width = strlen("device");
	int64_t total = 0, total_ns = 0;
	bool goes_by_time = table->has_cpu; /* samples may have been taken at different rates */
	bool has_gpus = table->gpus.list.count;

	vec_for_each(row, &table->rows) {
		AUTO_FREE char *title = device_row_title(row);

		goes_by_time &= row->cpu_ns || !row->samples;
		total_ns = value_sum(total_ns, row->cpu_ns);
		/* The names of hosts often differ only at the end. */
		width = MAX(width,
			    MIN(terminal_width_of(title), row->gpu ? 128 : MAX_COLUMN_WIDTH));
		total = value_sum(total, row->samples);
	}
	bool has_samples = total || !has_gpus;

	terminal_print(STYLE_BOLD, "%-*s  %s%s%smodel\n", (int)width, "device",
		       has_samples ? "    samples      %   CPU time  " : "",
		       table->has_off_cpu ? "  off CPU  " : "",
		       has_gpus ? " GPU time       busy      %       idle  " : "");
	vec_for_each(row, &table->rows) {
		AUTO_FREE char *title = device_row_title(row);
		bool lacks_time = !row->cpu_ns && (row->samples || !table->has_cpu);

		terminal_cell(title, width);
		fputs("  ", stdout);
		if (has_samples)
			printf("%11s %6s  %9s  ", amount_of(row->samples, "").text,
			       goes_by_time ? percent_of(row->cpu_ns, total_ns, false).text
					    : percent_of(row->samples, total, false).text,
			       lacks_time ? "-" : amount_of(row->cpu_ns, "ns").text);
		if (table->has_off_cpu)
			printf("%9s  ", amount_of(row->off_cpu_ns, "ns").text);
		if (has_gpus)
			print_gpu_cells(row->gpu);
		terminal_print(NULL, "%s", row->description);
		if (row->busy_percent >= 0)
			printf(", %.0f%% busy%s", row->busy_percent,
			       row->gpu ? " according to its driver" : "");
		putchar('\n');
	}
}
