/* Perf maps and jitdump files, which come in pieces as they grow. */
#include "fuzz.h"

#include "runtime/jit/table.h"

#define MAX_LOOKUPS 64

static void look_up(const struct jit_table *table)
{
	for (size_t i = 0; i < table->codes.count && i < MAX_LOOKUPS; i++) {
		uint64_t runtime_addr = table->codes.items[i].end - 1;
		uint32_t id = jit_table_find(table, runtime_addr, i % 4 * 10);

		if (!id)
			continue;
		require(table->codes.items[id - 1].start <= runtime_addr &&
			runtime_addr < table->codes.items[id - 1].end);
		fuzz_touch(jit_table_name(table, id));
	}
}

/* A copy, so that a read past its end shows. */
static uint64_t parse(struct jit_table *table, struct jitdump_state *dump, struct bytes piece,
		      uint64_t time_ns)
{
	AUTO_FREE uint8_t *copy = xmalloc(piece.size);

	piece.data = memcpy(copy, piece.data, piece.size);
	return dump ? jit_parse_dump(table, dump, piece, time_ns, time_ns + 5)
		    : jit_parse_perf_map(table, piece, time_ns, time_ns + 5);
}

static void read_in_pieces(struct bytes input, struct jitdump_state *dump)
{
	SCOPED(jit_table_deinit) struct jit_table table = { 0 };
	uint64_t done = 0;

	for (size_t i = 1; i <= 3; i++) {
		size_t written = input.size * i / 3;

		if (done < written)
			done += parse(&table, dump,
				      (struct bytes){ input.data + done, written - done }, 10 * i);
		require(dump || done <= written);
	}
	look_up(&table);
}

void fuzz_one(struct bytes input)
{
	read_in_pieces(input, NULL);
	read_in_pieces(input, &(struct jitdump_state){ .last_ns = INT64_MAX });
}
