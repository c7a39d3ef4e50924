#include "term/source.h"

#include <inttypes.h>
#include <sys/param.h>

#include "analysis/name_patterns.h"
#include "analysis/short_name.h"
#include "analysis/template_name.h"
#include "base/file.h"
#include "profile/amount.h"
#include "term/terminal.h"

#define TAB_WIDTH 4
#define CALLEE_WIDTH 40
#define AMOUNT_WIDTH 9
#define WEIGHT_WIDTH (2 * (AMOUNT_WIDTH + 9))

/* A row with this much of the function stands out. */
#define HOT_SHARE 0.1

static struct amount cell(const struct annotation *annotation, int64_t value)
{
	return value ? amount_of(value, shown_unit(&annotation->query.measure))
		     : (struct amount){ "." };
}

static void print_weight(const struct annotation *annotation, const struct annotated_weight *weight)
{
	int64_t whole = annotation->weight.total;
	bool is_hot = weight->total && (double)weight->total >= HOT_SHARE * (double)whole;

	terminal_print(is_hot ? STYLE_RED : NULL, "%*s %6s  %*s %6s  ", AMOUNT_WIDTH,
		       cell(annotation, weight->self).text,
		       percent_of(weight->self, whole, false).text, AMOUNT_WIDTH,
		       cell(annotation, weight->total).text,
		       percent_of(weight->total, whole, false).text);
}

static void print_heading(const char *rest)
{
	terminal_print(STYLE_BOLD, "%*s %6s  %*s %6s  %s\n", AMOUNT_WIDTH, "self", "%",
		       AMOUNT_WIDTH, "total", "%", rest);
}

/* A tab would show as \x09. The caller frees it. */
static char *without_tabs(const char *text)
{
	char *plain = xmalloc(TAB_WIDTH * strlen(text) + 1), *out = plain;

	for (; *text; text++)
		if (*text != '\t')
			*out++ = *text;
		else
			do
				*out++ = ' ';
			while ((out - plain) % TAB_WIDTH);
	*out = '\0';
	return plain;
}

/* Ends a row. The remark is a function's name, or NULL. */
static void print_text(const char *text, size_t used, const char *lead, const char *remark)
{
	AUTO_FREE char *plain = without_tabs(text);
	AUTO_FREE char *bare = name_without_arguments(remark ?: "", "<...>");
	AUTO_FREE char *name =
		remark ? short_name(remark[0] == '<' ? remark : bare, CALLEE_WIDTH) : NULL;

	terminal_name(plain, used + (name ? strlen(lead) + strlen(name) + 3 : 0));
	if (name)
		terminal_print(STYLE_DIM, "  %s %s", lead, name);
	putchar('\n');
}

static void print_gap(void)
{
	terminal_print(STYLE_DIM, "%*s\n", WEIGHT_WIDTH + 6, "...");
}

static void print_file(const struct annotated_file *file)
{
	AUTO_FREE char *raw = text_from_utf8(file->name);

	putchar('\n');
	if (file->source.path && strcmp(file->source.path, raw) != 0)
		terminal_print(STYLE_BOLD, "%s, for %s\n", file->source.path, file->name);
	else if (*file->name)
		terminal_print(STYLE_BOLD, "%s\n", file->name);
	if (file->note)
		terminal_print(NULL, "%s\n", file->note);
}

static void print_lines(const struct annotation *annotation)
{
	vec_for_each(line, &annotation->lines) {
		const char *text = annotation_line_text(annotation, line->file, line->line);

		if (line == annotation->lines.items || line->file != line[-1].file) {
			print_file(&annotation->files.items[line->file]);
			print_heading("  line");
		} else if (text && line[-1].line && line->line > line[-1].line + 1) {
			print_gap();
		}
		print_weight(annotation, &line->weight);
		if (line->line)
			printf("%6" PRIu32 "  ", line->line);
		else
			printf("%6s  ", "?");
		/* An interrupt is no call of the line's, and an address in its interpreter tells
		 * nothing. */
		bool calls =
			(double)line->weight.self < (1 - HOT_SHARE) * (double)line->weight.total &&
			!name_matches(line->weight.callee ?: "", "*python*+0x*");

		print_text(text ?: "", WEIGHT_WIDTH + 8, "->", calls ? line->weight.callee : NULL);
	}
}

static void print_place(const struct annotation *annotation, const struct instruction *instruction)
{
	const char *text = annotation_line_text(annotation, instruction->file, instruction->line);
	AUTO_FREE char *plain = without_tabs(text ?: "");

	terminal_print(STYLE_DIM, "%*s%s:%" PRIu32 "  %.100s\n", WEIGHT_WIDTH, "",
		       path_base(annotation->files.items[instruction->file].name),
		       instruction->line, text_trim(plain));
}

static void print_block(const struct annotation *annotation, const struct code_block *block)
{
	bool is_own = !strcmp(block->symbol, annotation->function);

	putchar('\n');
	terminal_print(STYLE_BOLD, "%s%s, in %s\n", is_own ? "" : "Within ", block->symbol,
		       block->object);
	print_heading(" address");
	vec_for_each(at, &block->instructions) {
		if (at->follows_gap)
			print_gap();
		if (at->line && (at == block->instructions.items || at->line != at[-1].line ||
				 at->file != at[-1].file))
			print_place(annotation, at);
		print_weight(annotation, &at->weight);
		int width = printf("%8" PRIx64 "  ", at->elf_vaddr);
		bool is_indirect =
			!at->target && !at->inlined && at->weight.callee &&
			(text_starts_with(at->text, "call") || text_starts_with(at->text, "bl"));
		const char *callee = is_indirect ? at->weight.callee : at->target;

		print_text(at->text, WEIGHT_WIDTH + MAX(width, 0), callee ? "->" : "inlined",
			   callee ?: at->inlined);
	}
}

void print_annotation(const struct annotation *annotation)
{
	const struct annotated_weight *weight = &annotation->weight;
	const char *unit = shown_unit(&annotation->query.measure);
	AUTO_FREE char *all = describe_total(&annotation->query.measure, annotation->profile_total);

	if (!annotation->lines.count) {
		terminal_print(NULL, "%s has none of the selected %s.\n", annotation->function,
			       all);
		return;
	}
	terminal_print(NULL, "%s: self %s, total %s, which is %s of %s\n", annotation->function,
		       amount_of(weight->self, unit).text, amount_of(weight->total, unit).text,
		       percent_of(weight->total, annotation->profile_total, false).text, all);
	if (!annotation->blocks.count) {
		print_lines(annotation);
		return;
	}
	vec_for_each(file, &annotation->files)
		if (file->note && *file->name)
			terminal_print(NULL, "%s: %s\n", file->name, file->note);
	vec_for_each(note, &annotation->notes)
		terminal_print(NULL, "%s\n", *note);
	vec_for_each(block, &annotation->blocks)
		print_block(annotation, block);
}
