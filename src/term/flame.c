/*
 * The flame view: a tree, heaviest first. A node's only shown child stays in its column, so that a
 * deep stack does not run off the right edge.
 */
#include "term/views.h"

#include <math.h>

#include "base/file.h"

/* In columns, with the gap that follows. */
#define SHARE_WIDTH 8
#define BRANCH_WIDTH 3

struct pending {
	uint32_t node, depth;
	bool is_branch, is_last;
	double size;
};

struct printer {
	const struct flame *flame;
	const struct comparison *comparison;
	int64_t whole;
	double min_total;
	VEC(struct pending) pending;
	VEC(bool) goes_on; /* by depth: whether a later sibling follows */
	bool has_hidden;
};

static int lightest_first(const void *left, const void *right)
{
	const struct pending *a = left, *b = right;

	return ORDER(a->size, b->size) ?: ORDER(b->node, a->node);
}

static void push_children(struct printer *printer, uint32_t parent, uint32_t depth)
{
	const struct flame_node *nodes = printer->flame->nodes.items;
	size_t first = printer->pending.count;

	for (uint32_t id = nodes[parent].first_child; id; id = nodes[id].next_sibling) {
		double size =
			fmax(fabs((double)nodes[id].total), fabs((double)nodes[id].total_change));

		if (size > 0 && size >= printer->min_total)
			vec_push(&printer->pending, (struct pending){ id, .size = size });
		else
			printer->has_hidden |= size > 0;
	}
	size_t count = printer->pending.count - first;

	if (!count)
		return;
	struct pending *children = printer->pending.items + first;

	qsort(children, count, sizeof(*children), lightest_first);
	for (size_t i = 0; i < count; i++) {
		children[i].is_branch = count > 1;
		children[i].is_last = !i;
		children[i].depth = depth + (count > 1);
	}
}

static void print_branches(struct printer *printer, const struct pending *at)
{
	static const char *const ascii[] = { "   ", "|  ", "`- ", "|- " };
	static const char *const unicode[] = { "   ", "│  ", "└─ ", "├─ " };
	const char *const *shapes = terminal.has_unicode ? unicode : ascii;

	vec_extend_to(&printer->goes_on, at->depth + 1);
	if (at->is_branch)
		printer->goes_on.items[at->depth] = !at->is_last;
	for (uint32_t depth = 1; depth <= at->depth; depth++)
		terminal_print(STYLE_DIM, "%s",
			       shapes[2 * (at->is_branch && depth == at->depth) +
				      printer->goes_on.items[depth]]);
}

static void print_place(const struct printer *printer, uint32_t id, size_t used)
{
	static const char *const tags[] = { [FRAME_KERNEL] = "  [kernel]",
					    [FRAME_INLINED] = "  [inlined]",
					    [FRAME_JIT] = "  [jit]",
					    [FRAME_INTERPRETED] = NULL };
	const struct frame *frame = flame_frame(printer->flame, id);
	const char *file = path_base(frame_table_text(&printer->flame->frames, frame->file));
	enum frame_kind kind = printer->flame->nodes.items[id].kind;
	AUTO_FREE char *place = xasprintf("%s%s%s", tags[kind] ?: "", *file ? "  " : "", file);

	if (*place && used + terminal_width_of(place) <= terminal.width)
		terminal_print(STYLE_DIM, "%s", place);
}

static void print_share(const struct printer *printer, int64_t value, int64_t change)
{
	printf("%6s  ", percent_of(value, printer->whole, false).text);
	if (printer->flame->has_changes)
		print_change(printer->comparison, change);
}

static void print_node(struct printer *printer, const struct pending *at)
{
	const struct flame *flame = printer->flame;
	const struct flame_node *node = &flame->nodes.items[at->node];
	size_t used = 2 * (SHARE_WIDTH + (flame->has_changes ? CHANGE_WIDTH + 2 : 0)) +
		      BRANCH_WIDTH * at->depth;

	print_share(printer, node->total, node->total_change);
	print_share(printer, node->self, node->self_change);
	print_branches(printer, at);
	used += terminal_name(frame_table_text(&flame->frames, flame_frame(flame, at->node)->name),
			      used);
	print_place(printer, at->node, used);
	putchar('\n');
}

static void print_heading(struct printer *printer)
{
	const struct flame *flame = printer->flame;
	AUTO_FREE char *total = describe_total(&flame->measure, flame_total(flame));
	int width = flame->has_changes ? CHANGE_WIDTH + 2 : 0;
	const char *change = flame->has_changes ? "change  " : "";

	if (printer->comparison)
		print_comparison(printer->comparison);
	if (!flame->has_changes)
		terminal_print(NULL, "%s: %s\n",
			       flame->is_elided ? "In stacks that only the base has" : "Total",
			       total);
	putchar('\n');
	terminal_print(STYLE_BOLD, " total  %*s  self  %*sfunction\n", width, change, width,
		       change);
}

void print_flame(const struct flame *flame, const struct comparison *comparison, double min_share)
{
	struct printer printer = { flame, comparison, flame_total(flame),
				   .min_total = min_share * fabs((double)flame_total(flame)) };

	/* What is gone is shown as a share of the base. */
	if (comparison && flame->is_elided)
		printer.whole =
			round_value(comparison_scale(comparison) * (double)comparison->base.total);
	print_heading(&printer);
	vec_push(&printer.pending, (struct pending){ 0 });
	while (printer.pending.count) {
		struct pending at = printer.pending.items[--printer.pending.count];

		print_node(&printer, &at);
		push_children(&printer, at.node, at.depth);
	}
	if (printer.has_hidden)
		terminal_print(STYLE_DIM,
			       "Frames under %g%% are left out. --min-percent 0 shows all.\n",
			       100 * min_share);
	vec_free(&printer.pending);
	vec_free(&printer.goes_on);
}
