#include "analysis/wait/waits.h"

#include <sys/param.h>

#include "analysis/tally.h"
#include "base/clock.h"
#include "base/text.h"
#include "profile/sample_kind.h"
#include "profile/wait_names.h"

/* A thread slept throughout if this much of its time was in long waits at one place. */
#define ASLEEP_SHARE 0.95

/* A wait is long if it is half of a recording, or this. */
#define LONG_WAIT_NS (5 * (int64_t)NS_PER_S)

/* Other waits hide nothing of a hung job while they are under this much of a sleeping thread's. */
#define HUNG_SHARE 0.01

struct thread {
	int64_t all; /* its time in the whole profile, whatever the filter */
	bool sleeps, is_seen, is_seen_asleep;
};

struct builder {
	const struct profile *profile;
	struct wait_table *table;
	struct matcher matcher;
	int blocked, waits, runnable, wakeup, cpu; /* indexes of sample types, or -1 */

	vec_u32 by_labels; /* a number among the threads, from 1 */
	VEC(struct thread) threads;
	struct pool thread_keys, row_keys, waker_keys;

	/* The key of each is a row's index, or a number among the waker_keys. */
	struct tally row_threads, row_names, row_lines, row_wakers, waker_names, waker_lines;
};

static void builder_deinit(struct builder *builder)
{
	matcher_deinit(&builder->matcher);
	vec_free(&builder->by_labels);
	vec_free(&builder->threads);
	pool_deinit(&builder->thread_keys);
	pool_deinit(&builder->row_keys);
	pool_deinit(&builder->waker_keys);
	tally_deinit(&builder->row_threads);
	tally_deinit(&builder->row_names);
	tally_deinit(&builder->row_lines);
	tally_deinit(&builder->row_wakers);
	tally_deinit(&builder->waker_names);
	tally_deinit(&builder->waker_lines);
}

/* Go's block and mutex profiles have the last. */
static const char *const wait_types[] = { "off_cpu", "runnable", "wakeup", "delay" };

bool waits_suit_type(const char *type)
{
	return !strcmp(type, wait_types[0]);
}

const char *waits_default_type(const struct profile *profile)
{
	for (size_t i = 0; i < ARRAY_SIZE(wait_types); i++)
		if (profile_find_type(profile, wait_types[i]) >= 0)
			return wait_types[i];
	return NULL;
}

static const char *text_of(const struct wait_table *table, uint32_t text)
{
	return pool_text(&table->finder.code.texts, text);
}

static int64_t whole_value(const struct builder *builder, const struct sample *sample, int index)
{
	return index < 0 ? 0 : profile_values(builder->profile, sample)[index];
}

static int64_t taken_value(const struct builder *builder, const struct sample *sample, int index)
{
	struct measure measure = { .index = index };

	if (index == (int)builder->table->measure.index)
		measure = builder->table->measure;
	return index < 0 ? 0 : matcher_value(&builder->matcher, &measure, sample);
}

static uint32_t thread_number(struct builder *builder, const struct sample *sample)
{
	const struct task *task = &builder->matcher.tasks[sample->labels];
	uint32_t *number = vec_slot(&builder->by_labels, sample->labels);
	int64_t key[] = { task->pid, task->tid, task->host };

	*number = *number ?: pool_intern(&builder->thread_keys, key, sizeof(key));
	return *number;
}

/* The end of each recording of a merge, such as an agent's window, cuts a wait. */
static int64_t long_wait_ns(const struct profile *profile)
{
	AUTO_VEC span_list spans = { 0 };
	double sum = 0;

	profile_list_spans(profile, &spans);
	vec_for_each(span, &spans)
		sum += (double)span->end_ns - (double)span->start_ns;
	return sum > 0 ? (int64_t)MIN(sum / (double)spans.count / 2, LONG_WAIT_NS) : LONG_WAIT_NS;
}

/* Nobody idles on a lock: such a wait is rather the one that matters. */
static void find_sleepers(struct builder *builder)
{
	SCOPED(tally_deinit) struct tally places = { 0 };
	SCOPED(intmap_deinit) struct intmap numbers = { 0 };
	int64_t long_ns = long_wait_ns(builder->profile);

	vec_for_each(sample, &builder->profile->samples) {
		uint32_t number = thread_number(builder, sample);
		struct thread *thread = vec_slot(&builder->threads, number);
		int64_t blocked = whole_value(builder, sample, builder->blocked);
		int64_t count = whole_value(builder, sample, builder->waits);

		thread->all = value_sum(thread->all, blocked);
		thread->all = value_sum(thread->all, whole_value(builder, sample, builder->cpu));
		if (count <= 0 || blocked / count < long_ns ||
		    builder->matcher.tasks[sample->labels].tid == NO_ID)
			continue;
		struct wait_site site = wait_site_find(&builder->table->finder, sample->stack);
		uint32_t place = intmap_number(&numbers, (uint64_t)site.function << 32 | site.call);

		if (!site.is_lock)
			tally_add(&places, (struct tally_row){ number, place, .time_ns = blocked });
	}
	vec_for_each(place, &places.rows) {
		struct thread *thread = vec_slot(&builder->threads, place->key);

		thread->sleeps |= (double)place->time_ns >= ASLEEP_SHARE * (double)thread->all;
	}
}

static uint32_t row_index(struct builder *builder, enum wait_state state, struct wait_site site)
{
	struct wait_table *table = builder->table;

	/* Where a thread was preempted says nothing of why it then had to wait. */
	if (state == WAIT_RUNNABLE) {
		site.call = site.system_call = 0;
		site.in = pool_intern_text(&table->finder.code.texts, "waiting for a CPU");
	}
	uint32_t key[] = { state, site.function, site.file, site.in };
	uint32_t number = pool_intern(&builder->row_keys, key, sizeof(key));

	if (number > table->rows.count)
		vec_push(&table->rows,
			 (struct wait_row){
				 state, text_of(table, site.function), text_of(table, site.file),
				 text_of(table, site.in), text_of(table, site.call),
				 text_of(table, site.system_call), .is_idle = site.is_idle });
	return number - 1;
}

static void count_thread(struct builder *builder, const struct sample *sample, bool as_asleep)
{
	struct thread *thread = vec_slot(&builder->threads, thread_number(builder, sample));

	if (builder->matcher.tasks[sample->labels].tid == NO_ID)
		return;
	builder->table->threads += !thread->is_seen;
	builder->table->asleep_threads += as_asleep && !thread->is_seen_asleep;
	thread->is_seen = true;
	thread->is_seen_asleep |= as_asleep;
}

static void add(struct tally *tally, uint32_t key, uint32_t part, int64_t value)
{
	if (part)
		tally_add(tally, (struct tally_row){ key, part, .time_ns = value });
}

static void take_wait(struct builder *builder, const struct sample *sample, enum wait_state state,
		      int64_t value)
{
	struct wait_table *table = builder->table;
	const struct task *task = &builder->matcher.tasks[sample->labels];
	struct wait_site site = wait_site_find(&table->finder, sample->stack);

	if (site.is_wakeup)
		site = wait_site_find(&table->finder, site.waiter_stack);
	uint32_t index = row_index(builder, state, site);
	struct wait_row *row = vec_slot(&table->rows, index);

	row->value = value_sum(row->value, value);
	table->totals[state] = value_sum(table->totals[state], value);
	count_thread(builder, sample, state == WAIT_ASLEEP);
	add(&builder->row_threads, index, task->tid == NO_ID ? 0 : thread_number(builder, sample),
	    value);
	add(&builder->row_names, index, task->thread ?: task->comm, value);
	add(&builder->row_lines, index, site.line, value);
}

static void take_wakeup(struct builder *builder, const struct sample *sample, enum wait_state state,
			int64_t value)
{
	struct wait_finder *finder = &builder->table->finder;
	struct wait_site waker = wait_site_find(finder, sample->stack);

	if (!waker.is_wakeup)
		return;
	uint32_t index = row_index(builder, state, wait_site_find(finder, waker.waiter_stack));
	/* An exit ends the waits of all other threads, whatever those were for. */
	bool exits = text_starts_with(text_of(builder->table, waker.system_call), "exit");
	bool has_function =
		!exits && !waker.is_in_kernel && *text_of(builder->table, waker.function) != '[';
	/* Without a function, the thread's name is all that tells wakers apart. */
	uint32_t key[] = { has_function ? waker.function : 0, has_function ? waker.file : 0,
			   has_function ? 0 : waker.system_call, has_function ? 0 : waker.waker,
			   index };
	uint32_t number = pool_intern(&builder->waker_keys, key, sizeof(key));

	add(&builder->row_wakers, index, number, value);
	add(&builder->waker_names, number, waker.waker, value);
	add(&builder->waker_lines, number, has_function ? waker.line : 0, value);
}

static void take_sample(struct builder *builder, const struct sample *sample)
{
	struct wait_table *table = builder->table;
	int64_t blocked = taken_value(builder, sample, builder->blocked);
	int64_t runnable = taken_value(builder, sample, builder->runnable);
	int64_t wakeup = taken_value(builder, sample, builder->wakeup);
	int64_t cpu = taken_value(builder, sample, builder->cpu);
	bool sleeps = vec_slot(&builder->threads, thread_number(builder, sample))->sleeps;

	/* Where `wakeup` was exported alone, its stacks have to tell of the waits too. */
	if (blocked && wait_site_find(&table->finder, sample->stack).is_wakeup) {
		wakeup = blocked;
		table->has_wakers = true;
	}
	if (blocked)
		take_wait(builder, sample, sleeps ? WAIT_ASLEEP : WAIT_BLOCKED, blocked);
	if (runnable)
		take_wait(builder, sample, WAIT_RUNNABLE, runnable);
	if (wakeup)
		take_wakeup(builder, sample, sleeps ? WAIT_ASLEEP : WAIT_BLOCKED, wakeup);
	if (cpu)
		count_thread(builder, sample, false);
	table->cpu_ns = value_sum(table->cpu_ns, cpu);
}

static void hand_out_wakers(struct builder *builder)
{
	struct wait_table *table = builder->table;
	AUTO_VEC VEC(struct waker) wakers = { 0 };

	tally_sort(&builder->waker_names);
	tally_sort(&builder->waker_lines);
	tally_sort(&builder->row_wakers);
	vec_for_each(name, &builder->waker_names.rows)
		vec_push(&vec_slot(&wakers, name->key)->threads, text_of(table, name->part));
	vec_for_each(line, &builder->waker_lines.rows) {
		struct waker *waker = vec_slot(&wakers, line->key);

		waker->line = waker->line ?: line->part;
	}
	vec_for_each(sum, &builder->row_wakers.rows) {
		const uint32_t *key = pool_get(&builder->waker_keys, sum->part).bytes;
		struct wait_row *row = vec_slot(&table->rows, sum->key);
		struct waker waker = *vec_slot(&wakers, sum->part);

		waker.function = text_of(table, key[0]);
		waker.file = text_of(table, key[1]);
		waker.in = text_of(table, key[2]);
		waker.value = sum->time_ns;
		row->woken = value_sum(row->woken, waker.value);
		vec_push(&row->wakers, waker);
	}
}

static void hand_out_details(struct builder *builder)
{
	__auto_type rows = &builder->table->rows;

	tally_sort(&builder->row_names);
	tally_sort(&builder->row_lines);
	vec_for_each(thread, &builder->row_threads.rows)
		vec_slot(rows, thread->key)->threads++;
	vec_for_each(name, &builder->row_names.rows)
		vec_push(&vec_slot(rows, name->key)->names,
			 profile_text(builder->profile, name->part));
	vec_for_each(line, &builder->row_lines.rows)
		vec_push(&vec_slot(rows, line->key)->lines, line->part);
	hand_out_wakers(builder);
}

static void row_deinit(struct wait_row *row)
{
	vec_for_each(waker, &row->wakers)
		vec_free(&waker->threads);
	vec_free(&row->wakers);
	vec_free(&row->names);
	vec_free(&row->lines);
}

static int heaviest_first(const void *left, const void *right)
{
	const struct wait_row *a = left, *b = right;

	return ORDER(a->is_idle, b->is_idle) ?: ORDER(b->value, a->value) ?: strcmp(a->function, b->function) ?: strcmp(a->in, b->in);
}

static int sleepers_last(const void *left, const void *right)
{
	const struct wait_row *a = left, *b = right;

	return ORDER(a->state == WAIT_ASLEEP, b->state == WAIT_ASLEEP) ?: heaviest_first(a, b);
}

static int sleepers_first(const void *left, const void *right)
{
	const struct wait_row *a = left, *b = right;

	return ORDER(b->state == WAIT_ASLEEP, a->state == WAIT_ASLEEP) ?: heaviest_first(a, b);
}

static void sort_rows(struct wait_table *table)
{
	double awake = (double)table->totals[WAIT_BLOCKED] + (double)table->totals[WAIT_RUNNABLE];
	double each_asleep =
		(double)table->totals[WAIT_ASLEEP] / (double)(table->asleep_threads ?: 1);

	/* Wake-ups are sampled by themselves, so one may lack its wait. */
	vec_for_each(row, &table->rows)
		if (!row->value)
			row_deinit(row);
	vec_keep(row, &table->rows, row->value);
	vec_sort(&table->rows, awake < HUNG_SHARE * each_asleep ? sleepers_first : sleepers_last);
}

static int find_time(const struct profile *profile, const char *type)
{
	int index = profile_find_type(profile, type);

	return index >= 0 && unit_in_nanoseconds(measure_at(profile, index).unit) == 1 ? index : -1;
}

static void choose_types(struct builder *builder, struct measure measure)
{
	const struct profile *profile = builder->profile;
	int off_cpu = find_time(profile, "off_cpu");
	bool is_runnable = sample_kind_of_type(measure.type) == &sample_kinds[KIND_RUNNABLE];
	bool is_off_cpu = off_cpu >= 0 &&
			  ((int)measure.index == off_cpu || !strcmp(measure.type, WALL_TYPE) ||
			   !strcmp(measure.type, "wakeup"));

	builder->table->measure = is_off_cpu ? measure_at(profile, off_cpu) : measure;
	builder->blocked = is_runnable ? -1 : (int)builder->table->measure.index;
	builder->waits = is_off_cpu ? profile_find_type(profile, "off_cpu_samples") : -1;
	builder->runnable = is_runnable	 ? (int)measure.index
			    : is_off_cpu ? find_time(profile, "runnable")
					 : -1;
	builder->wakeup = is_off_cpu ? find_time(profile, "wakeup") : -1;
	builder->cpu = is_off_cpu ? find_time(profile, "cpu") : -1;
	builder->table->has_wall_time = builder->cpu >= 0 && builder->runnable >= 0;
	builder->table->has_wakers = builder->wakeup >= 0;
}

int waits_build(const struct profile *profile, const struct view_query *query,
		struct wait_table *table, struct error *err)
{
	SCOPED(builder_deinit) struct builder builder = { profile, .table = table };
	int rc = matcher_init(&builder.matcher, profile, &query->filter, err);

	if (rc < 0)
		return rc;
	table->finder.code.profile = profile;
	choose_types(&builder, query->measure);
	find_sleepers(&builder);
	vec_for_each(sample, &profile->samples)
		take_sample(&builder, sample);
	hand_out_details(&builder);
	sort_rows(table);
	return 0;
}

void waits_deinit(struct wait_table *table)
{
	vec_for_each(row, &table->rows)
		row_deinit(row);
	vec_free(&table->rows);
	wait_finder_deinit(&table->finder);
}

int64_t waits_total(const struct wait_table *table)
{
	return value_sum(value_sum(table->totals[WAIT_BLOCKED], table->totals[WAIT_RUNNABLE]),
			 table->totals[WAIT_ASLEEP]);
}
