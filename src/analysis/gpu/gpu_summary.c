#include "analysis/gpu/gpu_summary.h"

#include "profile/gpu_names.h"
#include "profile/libtype.h"

static void for_tallies(struct gpu_work *work, void (*act)(struct tally *tally))
{
	act(&work->operations);
	act(&work->launches);
	act(&work->causes);
	act(&work->calls);
}

void gpu_summary_deinit(struct gpu_summary *summary)
{
	vec_for_each(work, &summary->each)
		for_tallies(work, tally_deinit);
	for_tallies(&summary->all, tally_deinit);
	vec_free(&summary->each);
	own_code_deinit(&summary->code);
	device_table_deinit(&summary->devices);
}

static void take_sample(struct gpu_summary *summary, const struct sample *sample,
			struct gpu_work *work)
{
	const struct profile *profile = summary->code.profile;
	const struct gpu_list *gpus = &summary->devices.gpus;
	int64_t count = sample_value(profile, sample, gpus->count_index);
	int64_t gpu_ns = sample_value(profile, sample, gpus->time_index);
	int64_t idle_ns = sample_value(profile, sample, gpus->idle_index);

	if (!count && !gpu_ns && !idle_ns)
		return;
	struct own_line own = own_code_find(&summary->code, sample->stack);

	if (idle_ns) {
		tally_add(&work->causes, (struct tally_row){ own.line, .time_ns = idle_ns });
		tally_add(&work->calls,
			  (struct tally_row){ own.line, own.call, .time_ns = idle_ns });
	}
	if (!count && !gpu_ns)
		return;
	uint32_t name = stack_leaf_string(profile, sample->stack);

	tally_add(&work->operations, (struct tally_row){ name, 0, gpu_ns, count });
	tally_add(&work->launches, (struct tally_row){ name, own.line, gpu_ns, count });
	if (!strcmp(pool_text(&summary->code.texts, own.line), NO_LAUNCH_STACK))
		work->stackless_ns = value_sum(work->stackless_ns, gpu_ns);
	else if (label_text(profile, sample->labels, STACK_SOURCE_LABEL))
		work->estimated_ns = value_sum(work->estimated_ns, gpu_ns);
}

static void add_gpu(struct gpu *sum, const struct gpu *gpu)
{
	sum->has_busy &= gpu->has_busy;
	sum->operations = value_sum(sum->operations, gpu->operations);
	sum->gpu_ns = value_sum(sum->gpu_ns, gpu->gpu_ns);
	sum->host_idle_ns = value_sum(sum->host_idle_ns, gpu->host_idle_ns);
	sum->busy_ns = value_sum(sum->busy_ns, gpu->busy_ns);
	sum->idle_ns = value_sum(sum->idle_ns, gpu->idle_ns);
}

static struct gpu_work *work_of(struct gpu_summary *summary, const struct gpu *gpu)
{
	return vec_slot(&summary->each, gpu - summary->devices.gpus.list.items);
}

void gpu_summary_build(struct gpu_summary *summary, const struct profile *profile)
{
	summary->code.profile = profile;
	summary->all.sum.has_busy = true;
	device_table_read(&summary->devices, profile);
	vec_for_each(row, &summary->devices.rows) {
		if (!row->gpu)
			continue;
		*work_of(summary, row->gpu) =
			(struct gpu_work){ *row->gpu, .model = row->description };
		add_gpu(&summary->all.sum, row->gpu);
	}
	vec_for_each(sample, &profile->samples) {
		const struct gpu *gpu = gpus_find(&summary->devices.gpus, sample->labels);

		if (!gpu)
			continue;
		take_sample(summary, sample, work_of(summary, gpu));
		take_sample(summary, sample, &summary->all);
	}
	vec_for_each(work, &summary->each)
		for_tallies(work, tally_sort);
	for_tallies(&summary->all, tally_sort);
}
