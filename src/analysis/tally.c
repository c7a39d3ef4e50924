#include "analysis/tally.h"

void tally_deinit(struct tally *tally)
{
	vec_free(&tally->rows);
	intmap_deinit(&tally->numbers);
}

void tally_add(struct tally *tally, struct tally_row row)
{
	uint32_t number = intmap_number(&tally->numbers, (uint64_t)row.key << 32 | row.part);
	struct tally_row *sum = vec_slot(&tally->rows, number - 1);

	row.time_ns = value_sum(row.time_ns, sum->time_ns);
	row.count = value_sum(row.count, sum->count);
	*sum = row;
}

static int most_time_first(const void *left, const void *right)
{
	const struct tally_row *a = left, *b = right;

	return ORDER(b->time_ns, a->time_ns) ?: ORDER(a->key, b->key) ?: ORDER(a->part, b->part);
}

void tally_sort(struct tally *tally)
{
	vec_sort(&tally->rows, most_time_first);
}

const struct tally_row *tally_find(const struct tally *tally, uint32_t key, size_t skipped)
{
	vec_for_each(row, &tally->rows)
		if (row->key == key && !skipped--)
			return row;
	return NULL;
}
