/* The info view: a heading on the left of each fact. */
#include "term/views.h"

#include <time.h>

#include "base/clock.h"
#include "profile/comment_codec.h"

#define HEADING_WIDTH 14
#define MAX_MAPPINGS 10

/* Starts a line. Only the first line of a heading shows it. */
static void print_heading(const char *heading, bool is_first)
{
	terminal_print(STYLE_BOLD, "%-*s", HEADING_WIDTH, is_first ? heading : "");
}

static void print_times(const struct overview *overview)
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
	print_heading("Start", true);
	puts(date);
	print_heading("Duration", true);
	puts(timeline->end_ns == timeline->start_ns
		     ? "unknown"
		     : amount_of(timeline_offset(timeline, timeline->end_ns), "ns").text);
	print_heading("Sample times", true);
	puts(timeline->has_times ? "yes" : "no");
	if (!profile->period)
		return;
	struct measure period = { .type = profile_text(profile, profile->period_type.type),
				  .unit = profile_text(profile, profile->period_type.unit) };
	AUTO_FREE char *text = describe_total(&period, profile->period);

	print_heading("Period", true);
	terminal_print(NULL, "%s\n", text);
}

static void print_types(const struct overview *overview)
{
	const struct profile *profile = overview->profile;

	for (size_t i = 0; i < overview->totals.count; i++) {
		struct measure measure = measure_at(profile, i);
		bool is_default =
			overview->totals.count > 1 && !strcmp(measure.type, overview->default_type);

		print_heading("Sample types", !i);
		terminal_print(NULL, "%s/%s: %s%s\n", measure.type, measure.unit,
			       amount_of(overview->totals.items[i], shown_unit(&measure)).text,
			       is_default ? " (the default)" : "");
	}
}

static void print_count(const char *heading, size_t count)
{
	if (!count)
		return;
	print_heading(heading, true);
	puts(amount_of((int64_t)count, "").text);
}

static void print_mappings(const struct profile *profile)
{
	for (size_t i = 0; i < profile->mappings.count && i < MAX_MAPPINGS; i++) {
		const struct mapping *mapping = &profile->mappings.items[i];

		print_heading("Mappings", !i);
		terminal_print(NULL, "%s",
			       mapping->file ? profile_text(profile, mapping->file) : "(no name)");
		if (mapping->build_id)
			terminal_print(STYLE_DIM, "  %s", profile_text(profile, mapping->build_id));
		putchar('\n');
	}
	if (profile->mappings.count > MAX_MAPPINGS)
		printf("%*s... and %zu more, which --json lists\n", HEADING_WIDTH, "",
		       profile->mappings.count - MAX_MAPPINGS);
}

static void print_operands(const struct loaded *loaded)
{
	vec_for_each(file, &loaded->files) {
		if (!loaded_starts_operand(loaded, file))
			continue;
		print_heading("Files", file == loaded->files.items);
		terminal_print(NULL, "%s (%s)\n", input_name(file->operand), file->format->name);
	}
}

static void print_idle(const struct loaded *loaded)
{
	if (!loaded->idle_samples)
		return;
	print_heading("Left out", true);
	printf("%s sample%s (%s); --idle keeps such samples\n",
	       amount_of(loaded->idle_samples, "").text, text_plural(loaded->idle_samples),
	       load_idle_meaning(loaded));
}

void print_info(const struct loaded *loaded, const struct overview *overview)
{
	const struct profile *profile = overview->profile;

	print_operands(loaded);
	print_times(overview);
	print_types(overview);
	print_count("Stacks", overview->stacks);
	print_count("Trace events", profile->slices.list.count);
	print_count("Processes", overview->processes);
	print_count("Threads", overview->threads);
	for (size_t i = 0; i < overview->label_keys.count; i++) {
		if (!i)
			print_heading("Labels", true);
		terminal_print(NULL, "%s", profile_text(profile, overview->label_keys.items[i]));
		fputs(i + 1 < overview->label_keys.count ? ", " : "\n", stdout);
	}
	print_mappings(profile);
	vec_for_each(comment, &profile->comments) {
		print_heading("Comments", comment == profile->comments.items);
		terminal_print(NULL, "%s\n", comment_body(profile_text(profile, *comment)));
	}
	print_idle(loaded);
}
