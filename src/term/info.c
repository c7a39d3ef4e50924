/* The info view: a heading on the left of each fact. */
#include "term/views.h"

#include <time.h>

#include "base/clock.h"
#include "profile/comment_codec.h"

#define HEADING_WIDTH 14
#define MAX_MAPPINGS 10

/* Starts a line. Only the first line of a heading shows it. */
static void print_heading(const struct terminal *terminal, const char *heading, bool is_first)
{
	terminal_print(terminal, STYLE_BOLD, "%-*s", HEADING_WIDTH, is_first ? heading : "");
}

static void print_times(const struct terminal *terminal, const struct overview *overview)
{
	const struct timeline *timeline = &overview->timeline;
	const struct profile *profile = overview->profile;
	time_t seconds = timeline->start_ns / (int64_t)NS_PER_S;
	char date[64] = "unknown";

	if (timeline->start_ns >= EARLIEST_DATE_NS)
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
		printf("%*s... and %zu more, which --json lists\n", HEADING_WIDTH, "",
		       profile->mappings.count - MAX_MAPPINGS);
}

static void print_operands(const struct terminal *terminal, const struct loaded *loaded)
{
	vec_for_each(file, &loaded->files) {
		if (!loaded_starts_operand(loaded, file))
			continue;
		print_heading(terminal, "Files", file == loaded->files.items);
		terminal_print(terminal, NULL, "%s (%s)", input_name(file->operand),
			       file->format->name);
		putchar('\n');
	}
}

static void print_idle(const struct terminal *terminal, const struct loaded *loaded)
{
	if (!loaded->idle_samples)
		return;
	print_heading(terminal, "Left out", true);
	printf("%s sample%s (%s); --idle keeps such samples\n",
	       amount_of(loaded->idle_samples, "").text, text_plural(loaded->idle_samples),
	       load_idle_meaning(loaded));
}

void print_info(const struct terminal *terminal, const struct loaded *loaded,
		const struct overview *overview)
{
	const struct profile *profile = overview->profile;

	print_operands(terminal, loaded);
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
	print_idle(terminal, loaded);
}
