#include "analysis/flame/flame_svg.h"

#include <math.h>

#include "analysis/short_name.h"
#include "base/hash.h"
#include "base/text.h"
#include "profile/amount.h"

/* In pixels. The script has some of them too. */
#define WIDTH 1200
#define MARGIN 10
#define ROW_HEIGHT 17
#define HEADER_HEIGHT 66
#define CHARACTER_WIDTH 7.25
#define PADDING 3

#define MAX_NAME_LENGTH 1000

/* The deepest colour takes a change of at least this share, so that noise stays pale. */
#define MIN_FULL_CHANGE 0.05

static const char style[] = "text { font: 12px monospace; fill: #111 }\n"
			    "#title { font: bold 16px sans-serif }\n"
			    "#frames g, #search { cursor: pointer }\n"
			    "#frames g:hover rect { stroke: #111; stroke-width: 0.7 }\n"
			    "#frames .match rect { fill: #f78ce1 }\n";

/* It finds all that it needs in the picture, so no name is ever part of it. */
static const char script[] =
	"const frames = [...document.querySelectorAll('#frames g')].map((g) => {\n"
	"  const [title, rect, text] = g.children;\n"
	"  const [x, y, width] = ['x', 'y', 'width'].map((key) => Number(rect.getAttribute(key)));\n"
	"  const name = title.textContent.split('\\n')[0];\n"
	"  return { g, rect, text, x, y, width, name, label: text.textContent };\n"
	"});\n"
	"const root = frames[0], button = document.getElementById('search');\n"
	"function zoom(to) {\n"
	"  const place = (x) => root.x + root.width * Math.min(1, Math.max(0, (x - to.x) / to.width));\n"
	"  for (const { g, rect, text, x, width, name, label } of frames) {\n"
	"    const left = place(x), wide = place(x + width) - left, fits = Math.floor((wide - 6) / 7.25);\n"
	"    const cut = name.length > fits ? name.slice(0, fits - 2) + '..' : name;\n"
	"    g.style.display = wide * to.width / root.width < 0.01 ? 'none' : '';\n"
	"    rect.setAttribute('x', left);\n"
	"    rect.setAttribute('width', wide);\n"
	"    text.setAttribute('x', left + 3);\n"
	"    text.textContent = to === root ? label : fits < 3 ? '' : cut;\n"
	"  }\n"
	"}\n"
	"function search(wanted) {\n"
	"  let end = 0, sum = 0;\n"
	"  for (const { g, x, width, name } of [...frames].sort((a, b) => a.x - b.x)) {\n"
	"    if (!g.classList.toggle('match', Boolean(wanted) && name.includes(wanted))) continue;\n"
	"    sum += Math.max(0, x + width - Math.max(x, end));\n"
	"    end = Math.max(end, x + width);\n"
	"  }\n"
	"  button.textContent = wanted ? `Matches: ${(100 * sum / root.width).toFixed(1)}%` : 'Search';\n"
	"}\n"
	"for (const frame of frames) frame.g.addEventListener('click', () => zoom(frame));\n"
	"button.addEventListener('click', () => search(prompt('Names that contain')));\n"
	"addEventListener('keydown', ({ key }) => key === 'Escape' && (zoom(root), search('')));\n"
	"search('');\n";

/* The viewer's colours. */
static const struct kind_look {
	const char *label;
	double hue, saturation;
} kind_looks[] = {
	[FRAME_NATIVE] = { "native", 30, 0.92 },
	[FRAME_KERNEL] = { "kernel", 206, 0.72 },
	[FRAME_INLINED] = { "inlined", 50, 0.8 },
	[FRAME_JIT] = { "JIT", 115, 0.48 },
	[FRAME_INTERPRETED] = { "interpreted", 258, 0.68 },
};

/* A node's place, in the tree's unit. A negative value is as wide as a positive one. */
struct box {
	double left, width;
	double next; /* where its next callee starts */
	uint32_t depth;
};

struct picture {
	const struct flame *flame;
	const struct svg_options *options;
	FILE *to;
	struct box *boxes; /* by node */
	vec_u32 shown;	   /* nodes, each after its parent */
	uint32_t depth;
	double full_change;
};

static void picture_deinit(struct picture *picture)
{
	free(picture->boxes);
	vec_free(&picture->shown);
}

static const char *name_of(const struct flame *flame, uint32_t node)
{
	return node ? frame_table_text(&flame->frames, flame_frame(flame, node)->name) : "all";
}

static int by_parent_and_name(const void *left, const void *right, void *context)
{
	const struct flame *flame = context;
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

	return ORDER(flame->nodes.items[a].parent, flame->nodes.items[b].parent) ?:
	       strcmp(name_of(flame, a), name_of(flame, b)) ?: ORDER(a, b);
}

static void lay_out(struct picture *picture)
{
	const struct flame *flame = picture->flame;
	const struct flame_node *nodes = flame->nodes.items;
	struct box *boxes = picture->boxes = xcalloc(flame->nodes.count, sizeof(*boxes));

	for (size_t id = flame->nodes.count; id--;) {
		boxes[id].width += fabs((double)nodes[id].self);
		if (id)
			boxes[nodes[id].parent].width += boxes[id].width;
	}
	double least = fmax(picture->options->min_share, SVG_MIN_SHARE) * boxes->width;

	vec_push(&picture->shown, 0);
	for (size_t id = 1; id < flame->nodes.count; id++)
		if (boxes[id].width > 0 && boxes[id].width >= least)
			vec_push(&picture->shown, id);
	qsort_r(picture->shown.items + 1, picture->shown.count - 1, sizeof(*picture->shown.items),
		by_parent_and_name, (void *)flame);
	picture->full_change = fmax(MIN_FULL_CHANGE * boxes->width, 1);
	vec_for_each(id, &picture->shown) {
		struct box *box = &boxes[*id], *parent = &boxes[nodes[*id].parent];

		picture->full_change =
			fmax(picture->full_change, fabs((double)nodes[*id].total_change));
		if (!*id)
			continue;
		box->left = box->next = parent->next;
		box->depth = parent->depth + 1;
		parent->next += box->width;
		picture->depth = box->depth > picture->depth ? box->depth : picture->depth;
	}
}

/* XML forbids control characters, U+FFFE and U+FFFF even as references. */
static void put_text(const char *text, FILE *to)
{
	AUTO_FREE char *plain = text_for_terminal(text);

	for (const char *at = plain; *at; at++) {
		if (text_starts_with(at, "\xef\xbf\xbe") || text_starts_with(at, "\xef\xbf\xbf")) {
			fputs("\xef\xbf\xbd", to);
			at += 2;
		} else if (*at == '<' || *at == '>' || *at == '&') {
			fputs(*at == '<' ? "&lt;" : *at == '>' ? "&gt;" : "&amp;", to);
		} else {
			putc(*at, to);
		}
	}
}

/* Not every program that shows SVG knows hsl(). */
static void put_fill(double hue, double saturation, double lightness, FILE *to)
{
	static const int turns[] = { 0, 8, 4 };

	fputs(" fill=\"#", to);
	for (size_t i = 0; i < ARRAY_SIZE(turns); i++) {
		double k = fmod(turns[i] + hue / 30, 12),
		       slope = fmax(-1, fmin(fmin(k - 3, 9 - k), 1));

		fprintf(to, "%02lx",
			lrint(255 *
			      (lightness - saturation * fmin(lightness, 1 - lightness) * slope)));
	}
	fputs("\"/>", to);
}

static void put_change_fill(double change, FILE *to)
{
	double strength = sqrt(fabs(change));

	put_fill(change > 0 ? 4 : 214, fmin(0.9, 2 * strength), 0.91 - 0.22 * strength, to);
}

static void put_node_fill(const struct picture *picture, uint32_t id)
{
	const struct flame *flame = picture->flame;
	const struct flame_node *node = &flame->nodes.items[id];
	const struct kind_look *look = &kind_looks[node->kind];
	double shade = (double)(hash_text(name_of(flame, id)) % 101) / 50 - 1;

	if (flame->has_changes)
		put_change_fill((double)node->total_change / picture->full_change, picture->to);
	else if (!*frame_table_text(&flame->frames, flame_frame(flame, id)->libtype))
		put_fill(220, 0.1, 0.8, picture->to);
	else
		put_fill(look->hue + 5 * shade, look->saturation, 0.75 + 0.04 * shade, picture->to);
}

static void put_tooltip(const struct picture *picture, uint32_t id)
{
	const struct flame *flame = picture->flame;
	const struct flame_node *node = &flame->nodes.items[id];
	const char *file = frame_table_text(&flame->frames, flame_frame(flame, id)->file);
	const char *unit = shown_unit(&flame->measure);
	AUTO_FREE char *name = short_name(name_of(flame, id), MAX_NAME_LENGTH);
	AUTO_FREE char *total = describe_total(&flame->measure, node->total);
	AUTO_FREE char *short_file = xstrndup(file, MAX_NAME_LENGTH);
	FILE *to = picture->to;

	fputs("<title>", to);
	put_text(name, to);
	fputs(*file ? "\n" : "", to);
	put_text(short_file, to);
	fputc('\n', to);
	put_text(total, to);
	fprintf(to, ", %.2f%%", 100 * picture->boxes[id].width / fmax(picture->boxes->width, 1));
	if (flame->has_changes)
		fprintf(to, "\n%s%s against the base", node->total_change > 0 ? "+" : "",
			amount_of(node->total_change, unit).text);
	fputs("</title>", to);
}

static void put_label(const char *name, double width, FILE *to)
{
	size_t fits = (size_t)fmax((width - 2 * PADDING) / CHARACTER_WIDTH, 0);

	if (fits < 3)
		return;
	AUTO_FREE char *label = short_name(name, fits < 8 ? MAX_NAME_LENGTH : fits);

	if (strlen(label) > fits) {
		for (fits -= 2; fits && (label[fits] & 0xc0) == 0x80;)
			fits--;
		memcpy(label + fits, "..", 3);
	}
	put_text(label, to);
}

static void put_box(const struct picture *picture, uint32_t id)
{
	const struct box *box = &picture->boxes[id];
	double scale = (WIDTH - 2 * MARGIN) / fmax(picture->boxes->width, 1);
	double x = MARGIN + scale * box->left, width = id ? scale * box->width : WIDTH - 2 * MARGIN;
	size_t row = picture->options->is_inverted ? box->depth : picture->depth - box->depth;
	size_t y = HEADER_HEIGHT + ROW_HEIGHT * row;
	FILE *to = picture->to;

	fputs("<g>", to);
	put_tooltip(picture, id);
	fprintf(to, "<rect x=\"%.3f\" y=\"%zu\" width=\"%.3f\" height=\"%d\" rx=\"2\"", x, y, width,
		ROW_HEIGHT - 1);
	put_node_fill(picture, id);
	fprintf(to, "<text x=\"%.1f\" y=\"%zu\">", x + PADDING, y + ROW_HEIGHT - 5);
	put_label(name_of(picture->flame, id), width, to);
	fputs("</text></g>\n", to);
}

static double begin_swatch(const char *label, double x, FILE *to)
{
	fprintf(to, "<text x=\"%.0f\" y=\"57\">%s</text>", x + 14, label);
	fprintf(to, "<rect x=\"%.0f\" y=\"48\" width=\"10\" height=\"10\"", x);
	return x + 30 + CHARACTER_WIDTH * (double)strlen(label);
}

static void put_legend(const struct picture *picture)
{
	static const char *const changes[] = { "less than in the base", "the same", "more" };
	bool is_used[ARRAY_SIZE(kind_looks)] = { false };
	double x = MARGIN;

	vec_for_each(id, &picture->shown)
		is_used[picture->flame->nodes.items[*id].kind] |=
			*id && !picture->flame->has_changes;
	for (size_t i = 0; i < ARRAY_SIZE(kind_looks); i++) {
		if (!is_used[i])
			continue;
		x = begin_swatch(kind_looks[i].label, x, picture->to);
		put_fill(kind_looks[i].hue, kind_looks[i].saturation, 0.75, picture->to);
	}
	for (size_t i = 0; picture->flame->has_changes && i < ARRAY_SIZE(changes); i++) {
		x = begin_swatch(changes[i], x, picture->to);
		put_change_fill(0.8 * ((double)i - 1), picture->to);
	}
}

void flame_write_svg(const struct flame *flame, const struct svg_options *options, FILE *to)
{
	SCOPED(picture_deinit) struct picture picture = { flame, options, .to = to };
	AUTO_FREE char *total = describe_total(&flame->measure, flame_total(flame));

	lay_out(&picture);
	size_t height = HEADER_HEIGHT + ROW_HEIGHT * ((size_t)picture.depth + 1) + MARGIN;

	fprintf(to,
		"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		"<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%zu\" "
		"viewBox=\"0 0 %d %zu\" font-family=\"monospace\" font-size=\"12\">\n"
		"<style>\n%s</style>\n<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
		WIDTH, height, WIDTH, height, style);
	fprintf(to, "<text id=\"title\" x=\"%d\" y=\"21\">", MARGIN);
	put_text(options->title ?: "Flame graph", to);
	fprintf(to, "</text>\n<text x=\"%d\" y=\"40\">", MARGIN);
	put_text(options->subtitle ?: total, to);
	fprintf(to, "</text>\n<text id=\"search\" x=\"%d\" y=\"57\" text-anchor=\"end\"/>\n",
		WIDTH - MARGIN);
	put_legend(&picture);
	fputs("\n<g id=\"frames\">\n", to);
	vec_for_each(id, &picture.shown)
		put_box(&picture, *id);
	fprintf(to, "</g>\n<script><![CDATA[\n%s]]></script>\n</svg>\n", script);
}
