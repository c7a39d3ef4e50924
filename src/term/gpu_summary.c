#include "term/gpu_summary.h"

#include <sys/param.h>

#include "analysis/gpu/gpu_summary.h"
#include "analysis/short_name.h"
#include "profile/amount.h"

/* More GPUs get a line each, and share the rest. */
#define MAX_WHOLE_GPUS 2
#define MAX_LISTED_GPUS 8

#define TOP_ROWS 5
#define TOP_LAUNCHES 3
#define NAME_WIDTH 72
#define CELL_WIDTH 32

#define add_line(lines, ...) vec_push(lines, xasprintf(__VA_ARGS__))
#define TIME(ns) amount_of(ns, "ns").text
#define SHARE(part, whole) ((part) ? percent_of(part, whole, false).text : "0%")

bool profile_tells_of_gpus(const struct profile *profile)
{
	return profile_find_time(profile, KIND_GPU) >= 0 ||
	       profile_find_fact(profile, FACT_GPU_LOST) ||
	       profile_find_fact(profile, FACT_GPU_PROBLEM);
}

static bool is_minor(int64_t part, int64_t whole, double share)
{
	return (double)part < share * (double)whole;
}

static int64_t span_of(const struct gpu *gpu)
{
	return value_sum(gpu->busy_ns, gpu->idle_ns);
}

static void describe_launches(const struct gpu_summary *summary, const struct gpu_work *work,
			      const struct tally_row *operation, text_list *lines)
{
	for (size_t i = 0; i < TOP_LAUNCHES; i++) {
		const struct tally_row *launch = tally_find(&work->launches, operation->key, i);

		if (!launch || (i && is_minor(launch->time_ns, operation->time_ns, 0.1)))
			return;
		bool is_all = launch->time_ns == operation->time_ns;

		add_line(lines, "%32s%s%sfrom %s", "",
			 is_all ? "" : SHARE(launch->time_ns, operation->time_ns),
			 is_all ? "" : " ", pool_text(&summary->code.texts, launch->part));
	}
}

static void describe_operations(const struct gpu_summary *summary, const struct gpu_work *work,
				text_list *lines)
{
	int64_t gpu_ns = work->sum.gpu_ns;

	if (!work->operations.rows.count)
		return;
	add_line(lines, "   share       time     count  of %s in %s operation%s", TIME(gpu_ns),
		 amount_of(work->sum.operations, "").text, text_plural(work->sum.operations));
	for (size_t i = 0; i < MIN(work->operations.rows.count, TOP_ROWS); i++) {
		const struct tally_row *row = &work->operations.rows.items[i];
		AUTO_FREE char *name =
			short_name(profile_text(summary->code.profile, row->key), NAME_WIDTH);

		add_line(lines, "  %6s  %9s %9s  %s", SHARE(row->time_ns, gpu_ns),
			 TIME(row->time_ns), amount_of(row->count, "").text, name);
		describe_launches(summary, work, row, lines);
	}
	if (work->estimated_ns)
		add_line(
			lines,
			"  %s of this time is on the stack of a similar launch: stacks are sampled.",
			SHARE(work->estimated_ns, gpu_ns));
	if (work->stackless_ns)
		add_line(lines, "  %s of this time has no launch stack.",
			 SHARE(work->stackless_ns, gpu_ns));
}

static void describe_cause(const struct gpu_summary *summary, const struct gpu_work *work,
			   const struct tally_row *cause, int64_t idle_ns, text_list *lines)
{
	const struct tally_row *most = tally_find(&work->calls, cause->key, 0);
	const char *call = pool_text(&summary->code.texts, most->part);
	AUTO_FREE char *within =
		!*call || is_minor(most->time_ns, cause->time_ns, 0.25) ? xstrdup("")
		: is_minor(most->time_ns, cause->time_ns, 0.9)
			? xasprintf(", %s of it in %s", SHARE(most->time_ns, cause->time_ns), call)
			: xasprintf(", in %s", call);

	add_line(lines, "  %6s  %9s  %s%s", SHARE(cause->time_ns, idle_ns), TIME(cause->time_ns),
		 pool_text(&summary->code.texts, cause->key), within);
}

static void describe_idling(const struct gpu_summary *summary, const struct gpu_work *work,
			    text_list *lines)
{
	/* A filter may leave gaps before the first operation that it leaves. */
	int64_t idle_ns = MAX(work->sum.has_busy ? work->sum.idle_ns : 0, work->sum.host_idle_ns);
	int64_t rest_ns = work->sum.host_idle_ns;
	size_t shown = 0;

	if (idle_ns <= 0 || rest_ns < 0)
		return;
	add_line(lines, "   share       time  of %s %s, by what the host did meanwhile",
		 TIME(idle_ns), work->sum.has_busy ? "idle" : "of waiting for the host");
	vec_for_each(cause, &work->causes.rows) {
		if (shown == TOP_ROWS || (shown && is_minor(cause->time_ns, idle_ns, 0.01)))
			break;
		describe_cause(summary, work, cause, idle_ns, lines);
		rest_ns = value_difference(rest_ns, cause->time_ns);
		shown++;
	}
	if (!is_minor(rest_ns, idle_ns, 0.01))
		add_line(lines, "  %6s  %9s  other lines", SHARE(rest_ns, idle_ns), TIME(rest_ns));
	rest_ns = idle_ns - work->sum.host_idle_ns;
	if (rest_ns)
		add_line(
			lines,
			"  %6s  %9s  not the host's: the next operation was already queued, or its launch is unknown",
			SHARE(rest_ns, idle_ns), TIME(rest_ns));
}

/* With its rank, even where its name is enough. The caller frees it. */
static char *title_of(const struct gpu *gpu)
{
	bool adds_rank = *gpu->rank && !text_starts_with(gpu->place, " of ");

	return xasprintf("%.64s%s%.256s%s", gpu->name, adds_rank ? " of rank " : "",
			 adds_rank ? gpu->rank : "", gpu->place);
}

static void describe_work(const struct gpu_summary *summary, const struct gpu_work *work,
			  const char *subject, text_list *lines)
{
	add_line(lines, "%s", "");
	if (work->sum.has_busy)
		add_line(lines, "%s: busy for %s of %s.", subject,
			 SHARE(work->sum.busy_ns, span_of(&work->sum)), TIME(span_of(&work->sum)));
	else if (!work->sum.operations && !work->sum.gpu_ns)
		add_line(lines, "%s: no operations.", subject);
	else
		add_line(lines, "%s: the busy time is unknown%s.", subject,
			 work->sum.gpu_ns ? " without the times of the operations" : "");
	describe_operations(summary, work, lines);
	describe_idling(summary, work, lines);
}

static double busy_share(const struct gpu *gpu)
{
	return gpu->has_busy ? (double)gpu->busy_ns / (double)span_of(gpu) : 1;
}

static int least_busy_first(const void *left, const void *right)
{
	const struct gpu_work *a = *(const struct gpu_work *const *)left;
	const struct gpu_work *b = *(const struct gpu_work *const *)right;

	return ORDER(busy_share(&a->sum), busy_share(&b->sum)) ?: ORDER(a, b);
}

static void list_gpu(const struct gpu_summary *summary, const struct gpu_work *work, int width,
		     text_list *lines)
{
	const struct tally_row *operation = work->operations.rows.items;
	const struct tally_row *cause = work->causes.rows.items;
	AUTO_FREE char *title = title_of(&work->sum);
	AUTO_FREE char *name = short_name(
		operation ? profile_text(summary->code.profile, operation->key) : "-", CELL_WIDTH);

	add_line(lines, "  %-*s  %6s  %-*s  %s", width, title,
		 work->sum.has_busy ? SHARE(work->sum.busy_ns, span_of(&work->sum)) : "-",
		 CELL_WIDTH, name, cause ? pool_text(&summary->code.texts, cause->key) : "-");
}

static void list_gpus(const struct gpu_summary *summary, text_list *lines)
{
	AUTO_VEC VEC(const struct gpu_work *) order = { 0 };
	size_t left_out = summary->each.count - MIN(summary->each.count, MAX_LISTED_GPUS);
	int width = 0;

	vec_for_each(work, &summary->each)
		vec_push(&order, work);
	if (left_out)
		vec_sort(&order, least_busy_first);
	order.count -= left_out;
	vec_for_each(work, &order) {
		AUTO_FREE char *title = title_of(&(*work)->sum);

		width = MAX(width, (int)strlen(title));
	}
	add_line(lines, "%s", "");
	add_line(lines, "  %-*s  %6s  %-*s  top cause of idling", width, "GPU", "busy", CELL_WIDTH,
		 "top operation");
	vec_for_each(work, &order)
		list_gpu(summary, *work, width, lines);
	if (left_out)
		add_line(lines, "  ... and %zu more%s.", left_out,
			 summary->all.sum.has_busy ? ", none of them less busy" : "");
}

static void describe_losses(const struct profile *profile, bool has_gpus, text_list *lines)
{
	size_t start = lines->count;

	vec_for_each(comment, &profile->comments) {
		const struct fact *fact = profile_fact(profile, *comment);
		const char *text = profile_text(profile, *comment);

		if (fact->kind != FACT_GPU_PROBLEM && (fact->kind != FACT_GPU_LOST || !fact->count))
			continue;
		if (lines->count == start)
			add_line(lines, "%s", "");
		add_line(lines, "%s%s", text, text_ends_with(text, ".") ? "" : ".");
	}
	if (has_gpus && profile_find_fact(profile, FACT_GPU_LOST) && lines->count > start)
		add_line(lines, "The time of a lost operation counts as idle.");
	if (has_gpus || lines->count > start)
		return;
	add_line(lines, "%s", "");
	add_line(lines, "There are no GPU operations.");
}

void gpu_summary_describe(const struct profile *profile, text_list *lines)
{
	SCOPED(gpu_summary_deinit) struct gpu_summary summary = { 0 };

	gpu_summary_build(&summary, profile);
	if (summary.each.count > MAX_WHOLE_GPUS) {
		AUTO_FREE char *subject = xasprintf("All %zu GPUs together", summary.each.count);

		list_gpus(&summary, lines);
		describe_work(&summary, &summary.all, subject, lines);
		add_line(
			lines,
			"For one GPU, give `ctprof report --view devices` its --device or --label rank=N.");
	}
	for (size_t i = 0; summary.each.count <= MAX_WHOLE_GPUS && i < summary.each.count; i++) {
		const struct gpu_work *work = &summary.each.items[i];
		AUTO_FREE char *title = title_of(&work->sum);
		AUTO_FREE char *subject = xasprintf("%s (%s)", title, work->model);

		describe_work(&summary, work, subject, lines);
	}
	describe_losses(profile, summary.each.count, lines);
}
