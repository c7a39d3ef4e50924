#include "export/export.h"

#include <errno.h>
#include <inttypes.h>

#include "base/text.h"
#include "export/pyroscope/parts.h"
#include "export/sender.h"

struct pusher {
	struct push_report report;
	struct push_catalog catalog;
	struct push_target target;
	struct spool *spool;
	struct push_sender *sender;
};

static int take_options(struct pusher *pusher, const struct push_options *options,
			struct error *err)
{
	int rc = push_target_init(&pusher->target, options, err);

	if (rc == 0 && options->window_ns > PUSH_MAX_WINDOW_NS)
		return error_set(err, -EINVAL,
				 "--push takes windows of up to 30m, since Pyroscope refuses one "
				 "that began an hour ago: shorten --interval or --duration");
	for (size_t i = 0; rc == 0 && i < options->label_count; i++)
		rc = push_catalog_give(&pusher->catalog, options->labels[i], err);
	return rc;
}

static struct pusher *pusher_new(const struct push_options *options)
{
	struct pusher *pusher = xcalloc(1, sizeof(*pusher));

	pusher->report = PUSH_REPORT(options->listener, options->context);
	return pusher;
}

int push_options_check(const struct push_options *options, struct error *err)
{
	AUTO(pusher_free) struct pusher *pusher = pusher_new(options);

	return take_options(pusher, options, err);
}

int pusher_start(const struct push_options *options, struct pusher **out, struct error *err)
{
	AUTO(pusher_free) struct pusher *pusher = pusher_new(options);
	int rc = take_options(pusher, options, err);

	if (rc == 0)
		rc = push_target_load(&pusher->target, err);
	if (rc == 0)
		rc = spool_open(options->spool, options->max_spool, &pusher->report, &pusher->spool,
				err);
	if (rc == 0)
		rc = push_sender_start(&pusher->target, pusher->spool, &pusher->report,
				       &pusher->sender, err);
	if (rc < 0)
		return rc;
	if (!options->spool)
		push_report_say(&pusher->report,
				"without --dir or --spool, windows that wait to be pushed are kept "
				"in memory, and a restart loses them");
	*out = TAKE(pusher);
	return 0;
}

void pusher_add(struct pusher *pusher, const struct profile *window)
{
	SCOPED(push_sorting_deinit) struct push_sorting sorting = { 0 };
	spool_parts parts = { 0 };

	push_sort(&pusher->catalog, window, clock_now_ns(), &sorting);
	if (sorting.has_overflow)
		push_report_trouble(
			&pusher->report, PUSH_TROUBLE_SERIES,
			"this host has had over %d series in ten minutes: new ones with "
			"few samples are pushed as one",
			PUSH_MAX_SERIES - PUSH_RESERVED_SERIES);
	else if (push_report_well(&pusher->report, PUSH_TROUBLE_SERIES))
		push_report_say(&pusher->report, "every series is pushed by its own name again");
	vec_for_each(series, &sorting.series)
		push_split(window, series, &parts);
	spool_add(pusher->spool, window->time_ns, &parts);
	push_sender_wake(pusher->sender);
}

const char *pusher_address(const struct pusher *pusher)
{
	return pusher->target.shown;
}

struct push_counts pusher_counts(struct pusher *pusher)
{
	return push_report_counts(&pusher->report);
}

static void say_dropped(struct pusher *pusher, const struct push_counts *counts,
			enum push_drop reason)
{
	uint64_t samples = counts->dropped[reason], windows = counts->dropped_windows[reason];

	if (samples || windows)
		push_report_say(&pusher->report,
				"not pushed (%s): %" PRIu64 " sample%s, %" PRIu64 " window%s",
				push_drop_name(reason), samples, text_plural(samples), windows,
				text_plural(windows));
}

uint64_t pusher_stop(struct pusher *pusher)
{
	push_sender_free(TAKE(pusher->sender));
	return spool_free(TAKE(pusher->spool));
}

void pusher_free(struct pusher *pusher)
{
	if (!pusher)
		return;
	pusher_stop(pusher);
	struct push_counts counts = pusher_counts(pusher);

	/* An agent that does not listen has no other way to tell. */
	for (int reason = 0; reason < PUSH_DROP_COUNT; reason++)
		say_dropped(pusher, &counts, reason);
	push_target_deinit(&pusher->target);
	push_catalog_deinit(&pusher->catalog);
	free(pusher);
}
