/* The ranks view: the verdict, its method, the ranks, and what the straggler does differently. */
#include "term/views.h"

#include <sys/param.h>

#include "analysis/short_name.h"

#define NAME_WIDTH 80
#define MAX_CELL_WIDTH 64

#define TIME(ns) amount_of(ns, "ns").text

static const char *const explanations[] = {
	[RANKS_BY_COLLECTIVES] =
		"who has the shortest kernel in each collective, since the others wait in theirs.",
	[RANKS_BY_COLLECTIVE_TIME] =
		"who spends least time in collective kernels. They cannot be matched one by one,\n"
		"since they lack times or do not end together.",
	[RANKS_BY_COMMUNICATION] =
		"who waits least in calls of communication, blocked or spinning, since there are no\n"
		"collective kernels to compare.",
	[RANKS_BY_BLOCKED_TIME] =
		"who is blocked least, sleeps and the disk aside, since there are neither collective\n"
		"kernels nor known calls of communication.",
	[RANKS_BY_CPU_TIME] =
		"who is on a CPU most; the rest counts as waiting. That misses a rank that sleeps\n"
		"or reads: record with --off-cpu or --gpu.",
};

static void print_verdict(const struct rank_table *table)
{
	const struct rank *rank = table->straggler;

	if (table->method == RANKS_BY_NOTHING) {
		puts("No straggler: that takes two ranks with collective kernels or CPU samples.");
		return;
	}
	if (!rank) {
		terminal_print(STYLE_BOLD, "No straggler: no one rank stands out enough");
		if (table->collectives)
			printf(" in %s collective%s", amount_of(table->collectives, "").text,
			       text_plural(table->collectives));
		puts(".");
	} else {
		terminal_print(STYLE_BOLD, "Rank %s%s%s is the straggler.", rank->name,
			       *rank->host ? " on " : "", rank->host);
		if (table->collectives)
			printf(" It came last to %s of %s collectives.",
			       amount_of(rank->last_in, "").text,
			       amount_of(table->collectives, "").text);
		printf("\nIt kept each of the others waiting for about %s, or %s of %s",
		       TIME(rank->caused_ns),
		       percent_of(rank->caused_ns, rank->span_ns, false).text, TIME(rank->span_ns));
		if (table->collectives && rank->alone_ns != rank->caused_ns)
			printf("; for %s it was the only one missing", TIME(rank->alone_ns));
		puts(".");
	}
	printf("Method: %s\n", explanations[table->method]);
}

/* Those without any value are left out. */
static const struct {
	const char *heading, *unit;
	size_t offset;
} columns[] = {
	{ "last in", "", offsetof(struct rank, last_in) },
	{ "caused", "ns", offsetof(struct rank, caused_ns) },
	{ "waited", "ns", offsetof(struct rank, wait_ns) },
	{ "GPU time", "ns", offsetof(struct rank, gpu_ns) },
	{ "CPU time", "ns", offsetof(struct rank, cpu_ns) },
	{ "off CPU", "ns", offsetof(struct rank, off_cpu_ns) },
};

static int64_t cell_of(const struct rank *rank, size_t column)
{
	return *(const int64_t *)((const char *)rank + columns[column].offset);
}

static int most_to_blame_first(const void *left, const void *right)
{
	const struct rank *a = *(const struct rank *const *)left;
	const struct rank *b = *(const struct rank *const *)right;

	return ORDER(b->is_compared, a->is_compared)
		       ?: ORDER(b->caused_ns, a->caused_ns)
				  ?: ORDER(a->wait_ns, b->wait_ns) ?: ORDER(a, b);
}

static void print_table(const struct rank_table *table, size_t max_rows)
{
	AUTO_VEC VEC(const struct rank *) order = { 0 };
	bool is_used[ARRAY_SIZE(columns)] = { false }, has_hosts = false;
	size_t width = strlen("rank");

	vec_for_each(rank, &table->ranks) {
		vec_push(&order, rank);
		width = MIN(MAX(width, terminal_width_of(rank->name)), MAX_CELL_WIDTH);
		has_hosts |= *rank->host;
		for (size_t i = 0; i < ARRAY_SIZE(columns); i++)
			is_used[i] |= cell_of(rank, i) != 0;
	}
	if (order.count > max_rows)
		vec_sort(&order, most_to_blame_first);
	order.count = MIN(order.count, max_rows);
	terminal_print(STYLE_BOLD, "%-*s", (int)width, "rank");
	for (size_t i = 0; i < ARRAY_SIZE(columns); i++)
		if (is_used[i])
			terminal_print(STYLE_BOLD, "  %9s", columns[i].heading);
	terminal_print(STYLE_BOLD, "%s\n", has_hosts ? "  host" : "");
	vec_for_each(rank, &order) {
		terminal_cell((*rank)->name, width);
		for (size_t i = 0; i < ARRAY_SIZE(columns); i++)
			if (is_used[i])
				printf("  %9s", amount_of(cell_of(*rank, i), columns[i].unit).text);
		terminal_print(NULL, "%s%s%s\n", *(*rank)->host ? "  " : "", (*rank)->host,
			       (*rank)->is_compared || table->method == RANKS_BY_NOTHING
				       ? ""
				       : "  (not compared)");
	}
	print_rest(table->ranks.count, max_rows, "rank");
}

static void print_differences(const struct rank_table *table)
{
	const char *type = "";

	vec_for_each(difference, &table->differences) {
		AUTO_FREE char *name = short_name(
			difference->name, !strcmp(difference->type, "gpu") ? NAME_WIDTH : SIZE_MAX);

		if (strcmp(type, difference->type) != 0) {
			type = difference->type;
			putchar('\n');
			terminal_print(STYLE_BOLD, "straggler     others  %s\n",
				       !strcmp(type, "thread")
					       ? "where its leading thread spends more time"
				       : !strcmp(type, "gpu")
					       ? "operations that take longer on its GPU"
					       : "what the host does while its GPU idles");
		}
		terminal_print(NULL, "%9s  %9s  %s\n", TIME(difference->time_ns),
			       TIME(difference->others_ns), name);
	}
	if (table->straggler && !table->differences.count)
		puts("\nNo line or operation takes notably longer on it. It may have begun late, or lack a CPU.");
}

void print_ranks(const struct rank_table *table, size_t max_rows)
{
	print_verdict(table);
	putchar('\n');
	print_table(table, max_rows);
	print_differences(table);
}
