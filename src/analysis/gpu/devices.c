#include "analysis/gpu/devices.h"

#include <sys/param.h>

#include "analysis/filter/recount.h"
#include "base/json.h"
#include "base/text.h"
#include "profile/copy.h"

#define SHARED_DESCRIPTION "driver known, device not"

void device_table_deinit(struct device_table *table)
{
	vec_for_each(row, &table->rows) {
		free(row->name);
		free(row->description);
	}
	vec_free(&table->rows);
	gpus_deinit(&table->gpus);
}

struct device_row *device_table_add(struct device_table *table, const char *name,
				    const char *description)
{
	bool is_shared = text_ends_with(name, DEVICE_SHARED_SUFFIX);

	vec_push(&table->rows,
		 (struct device_row){
			 .name = xstrdup(name),
			 .description = xstrdup(is_shared ? SHARED_DESCRIPTION : description),
			 .number = is_shared ? 0 : ++table->device_count,
			 .busy_percent = -1,
		 });
	return &table->rows.items[table->rows.count - 1];
}

static const char *place_of(const struct device_row *row)
{
	return row->gpu ? row->gpu->place : "";
}

char *device_row_title(const struct device_row *row)
{
	return xasprintf("%s%s", row->name, place_of(row));
}

static struct device_row *find_row(const struct device_table *table, const char *name)
{
	vec_for_each(row, &table->rows)
		if (!strcmp(row->name, name))
			return row;
	return NULL;
}

/* Samples without the label, as other profilers' are, count as the CPU's. */
static const char *device_of(const struct profile *profile, uint32_t labels)
{
	uint32_t name = label_text(profile, labels, DEVICE_LABEL);

	return name ? profile_text(profile, name) : DEVICE_CPU;
}

/* The row of a GPU, or that of a name's samples that are on none. A new one is like its namesake.
 */
static struct device_row *claim_row(struct device_table *table, const char *name,
				    const struct gpu *gpu)
{
	const char *description = "unknown";

	vec_for_each(row, &table->rows) {
		if (strcmp(row->name, name) != 0)
			continue;
		if (row->gpu == gpu || !row->gpu)
			return row;
		description = row->description;
	}
	return device_table_add(table, name, description);
}

static bool is_in_row(const struct device_table *table, const struct device_row *row,
		      const struct profile *profile, uint32_t labels)
{
	return gpus_find(&table->gpus, labels) == row->gpu &&
	       (row->gpu || !strcmp(device_of(profile, labels), row->name));
}

static int64_t add_value(int64_t sum, const int64_t *values, int index, int64_t unit)
{
	return index < 0 ? sum : value_sum(sum, value_product(values[index], unit));
}

void device_table_count(struct device_table *table, const struct profile *profile)
{
	AUTO_FREE uint32_t *row_of = xcalloc(pool_count(&profile->label_sets) + 1, sizeof(*row_of));
	int cpu = profile_find_type(profile, "cpu");
	int off_cpu = profile_find_type(profile, sample_kinds[KIND_OFF_CPU].amount_type);
	struct measure count;
	struct error unused;

	/* Other tools' profiles may have no type of this name. */
	if (measure_choose(profile, "samples", MEASURE_COUNT, &count, &unused) < 0)
		count = measure_plain_count(profile);
	bool has_count = !measure_is_of_gpu(&count) &&
			 sample_kind_of_type(count.type) != &sample_kinds[KIND_SLICE];
	int64_t cpu_unit = cpu < 0 ? 0 : unit_in_nanoseconds(measure_at(profile, cpu).unit);

	table->has_cpu = cpu_unit && measure_is_used(profile, cpu);
	table->has_off_cpu = off_cpu >= 0;
	gpus_read(&table->gpus, profile);
	vec_for_each(gpu, &table->gpus.list)
		claim_row(table, gpu->name, gpu)->gpu = gpu;
	vec_for_each(sample, &profile->samples) {
		if (!row_of[sample->labels]) {
			const struct gpu *gpu = gpus_find(&table->gpus, sample->labels);
			const struct device_row *named = claim_row(
				table, gpu ? gpu->name : device_of(profile, sample->labels), gpu);

			row_of[sample->labels] = named - table->rows.items + 1;
		}
		struct device_row *row = &table->rows.items[row_of[sample->labels] - 1];
		const int64_t *values = profile_values(profile, sample);

		row->has_samples = true;
		if (has_count)
			row->samples = value_sum(row->samples, measure_of(&count, profile, sample));
		row->cpu_ns = add_value(row->cpu_ns, values, cpu, cpu_unit);
		row->off_cpu_ns = add_value(row->off_cpu_ns, values, off_cpu, 1);
	}
}

static bool is_of_a_device(const struct fact *fact)
{
	return fact->kind == FACT_DEVICE || fact->kind == FACT_SHARED_DEVICE;
}

static void take_fact(struct device_table *table, const struct fact *fact)
{
	struct device_row *row = find_row(table, fact->name);

	if (!row) {
		row = device_table_add(table, fact->name, fact->detail);
		row->busy_percent = fact->device.busy_percent;
		row->number = row->number ? fact->device.number : 0;
		return;
	}
	if (row->busy_percent != fact->device.busy_percent)
		row->busy_percent = -1;
	if (strcmp(row->description, fact->detail) != 0) {
		free(row->description);
		row->description = xstrdup("various");
	}
}

static void take_own_model(struct device_row *row, const struct profile *profile)
{
	const char *model =
		profile_device_model(profile, row->name, row->gpu->rank, row->gpu->host);

	if (!model)
		return;
	free(row->description);
	row->description = xstrdup(model);
}

static int cpu_first_shared_last(const void *left, const void *right)
{
	const struct device_row *a = left, *b = right;
	int cpu_first = ORDER(strcmp(a->name, DEVICE_CPU) != 0, strcmp(b->name, DEVICE_CPU) != 0);

	return ORDER(!a->number, !b->number) ?: cpu_first ?: strverscmp(place_of(a), place_of(b)) ?: strverscmp(a->name, b->name);
}

/*
 * The numbers in the facts stay if they fit one host, even with some of its devices left out.
 * Those of several hosts may clash, and then the devices are numbered anew.
 */
static void settle_numbers(struct device_table *table, uint32_t stated_count)
{
	bool are_consistent = stated_count >= table->device_count;
	uint32_t last = 0;

	vec_sort(&table->rows, cpu_first_shared_last);
	vec_for_each(row, &table->rows) {
		are_consistent &=
			!row->number || (row->number > last && row->number <= stated_count);
		last = row->number;
	}
	if (are_consistent)
		table->device_count = stated_count;
	for (uint32_t i = 0; !are_consistent && i < table->device_count; i++)
		table->rows.items[i].number = i + 1;
}

bool device_table_read(struct device_table *table, const struct profile *profile)
{
	uint32_t stated_count = 0;

	vec_for_each(comment, &profile->comments) {
		const struct fact *fact = profile_fact(profile, *comment);

		if (!is_of_a_device(fact))
			continue;
		take_fact(table, fact);
		stated_count = MAX(stated_count, fact->device.device_count);
	}
	bool has_facts = table->rows.count;

	device_table_count(table, profile);
	vec_for_each(row, &table->rows)
		if (row->gpu)
			take_own_model(row, profile);
	settle_numbers(table, stated_count);
	return has_facts;
}

static void add_fact(const struct device_table *table, const struct device_row *row,
		     struct profile *profile)
{
	struct device_fact device = { row->number,	 table->device_count,
				      row->busy_percent, row->cpu_ns,
				      row->off_cpu_ns,	 .has_off_cpu = table->has_off_cpu };

	if (row->gpu) {
		device.place = row->gpu->place;
		device.gpu_ns = row->gpu->gpu_ns;
		device.busy_ns = row->gpu->busy_ns;
		device.idle_ns = row->gpu->idle_ns;
	}
	profile_add_fact(profile, row->number ? FACT_DEVICE : FACT_SHARED_DEVICE, row->name,
			 row->description, row->samples, .is_hidden = !row->has_samples,
			 .device = device);
}

void device_table_write(const struct device_table *table, const struct device_row *only,
			struct profile *profile)
{
	AUTO_VEC vec_u32 earlier = profile->comments;

	profile->comments = (vec_u32){ 0 };
	vec_for_each(row, &table->rows)
		if (only ? row == only : row->number || row->has_samples)
			add_fact(table, row, profile);
	vec_for_each(comment, &earlier)
		if (!is_of_a_device(profile_fact(profile, *comment)))
			vec_push(&profile->comments, *comment);
}

void device_facts_tell_places(struct profile *profile)
{
	SCOPED(device_table_deinit) struct device_table table = { 0 };

	if (profile_find_time(profile, KIND_GPU) < 0 || !device_table_read(&table, profile))
		return;
	vec_for_each(gpu, &table.gpus.list) {
		free(gpu->place);
		gpu->place = device_place(gpu->rank, gpu->host);
	}
	device_table_write(&table, NULL, profile);
}

struct profile *device_table_select(const struct device_table *table, const struct device_row *row,
				    const struct profile *profile)
{
	struct profile *part = profile_new();
	SCOPED(profile_copier_deinit) struct profile_copier copier;

	profile_copier_init(&copier, part, profile);
	profile_copy_header(&copier);
	vec_for_each(sample, &profile->samples)
		if (is_in_row(table, row, profile, sample->labels))
			profile_copy_sample(&copier, sample);
	profile_recount_part(part, profile);
	device_table_write(table, row, part);
	return part;
}

static void write_gpu(const struct gpu *gpu, struct json *json)
{
	if (*gpu->host)
		json_text(json, "host", gpu->host);
	if (*gpu->rank)
		json_text(json, "rank", gpu->rank);
	json_integer(json, "gpu_operations", gpu->operations);
	json_integer(json, "gpu_ns", gpu->gpu_ns);
	json_integer(json, "gpu_idle_ns", gpu->host_idle_ns);
	if (!gpu->has_busy)
		return;
	json_integer(json, "busy_ns", gpu->busy_ns);
	json_integer(json, "idle_ns", gpu->idle_ns);
}

void device_table_write_json(const struct device_table *table, FILE *to)
{
	SCOPED(json_deinit) struct json json;

	json_init(&json, to, false);
	json_begin_object(&json, NULL);
	json_begin_array(&json, "devices");
	vec_for_each(row, &table->rows) {
		json_begin_object(&json, NULL);
		json_text(&json, "name", row->name);
		json_text(&json, "description", row->description);
		json_integer(&json, "samples", row->samples);
		json_integer(&json, "cpu_ns", row->cpu_ns);
		if (table->has_off_cpu)
			json_integer(&json, "off_cpu_ns", row->off_cpu_ns);
		if (row->busy_percent >= 0)
			json_number(&json, "busy_percent", row->busy_percent);
		if (row->gpu)
			write_gpu(row->gpu, &json);
		else if (table->gpus.time_index >= 0)
			json_integer(&json, "gpu_ns", 0);
		json_end_object(&json);
	}
	json_end_array(&json);
	json_end_object(&json);
}
