#include "unit.h"

#include "runtime/jit/table.h"

static size_t add(struct jit_table *table, const char *text, uint64_t from_ns, uint64_t surely_ns)
{
	return jit_parse_perf_map(table, (struct bytes){ (const uint8_t *)text, strlen(text) },
				  from_ns, surely_ns);
}

static const char *name_at(const struct jit_table *table, uint64_t address, uint64_t time_ns)
{
	uint32_t code = jit_table_find(table, address, time_ns);

	return code ? jit_table_name(table, code) : "";
}

TEST(perf_maps_as_runtimes_write_them)
{
	static const char text[] =
		"1000 10 plain\n"
		"0x0000000000002000 0x0000000000000010 void Spin.mix(int a, int b)\n"
		"    3FF0\t20  padded\r\n"
		"junk\n\n5000 0 empty\n6000 ffffffffffffffff huge\n"
		"7000 10 unfini";
	SCOPED(jit_table_deinit) struct jit_table table = { 0 };

	assert_int_equal(add(&table, text, 0, 0), strlen(text) - strlen("7000 10 unfini"));
	assert_string_equal(name_at(&table, 0x100f, 1), "plain");
	assert_string_equal(name_at(&table, 0x1010, 1), "");
	assert_string_equal(name_at(&table, 0x2000, 1), "void Spin.mix(int a, int b)");
	assert_string_equal(name_at(&table, 0x4008, 1), "padded");
	assert_int_equal(table.codes.count, 3);
}

TEST(a_reused_address_has_the_name_of_its_time)
{
	SCOPED(jit_table_deinit) struct jit_table table = { 0 };

	add(&table, "1000 10 first\n", 10, 20);
	add(&table, "1000 10 second\n", 50, 60);
	assert_string_equal(name_at(&table, 0x1000, 5), "first");
	assert_string_equal(name_at(&table, 0x1000, 15), "first");
	assert_string_equal(name_at(&table, 0x1000, 49), "first");
	assert_string_equal(name_at(&table, 0x1000, 55), "");
	assert_string_equal(name_at(&table, 0x1000, 60), "second");
}

struct dump {
	uint32_t header[10];
	struct {
		uint32_t type, size;
		uint64_t time_ns, task, vma, address, code_size, index;
		char name[8];
	} load;
	struct {
		uint32_t type, size;
		uint64_t time_ns, task, vma, old_address, address, code_size, index;
	} move;
};

static const struct dump dump = {
	{ 0x4a695444, 1, sizeof(dump.header) },
	{ 0, sizeof(dump.load), 10, .address = 0x1000, .code_size = 16, .name = "loaded" },
	{ 1, sizeof(dump.move), 20, .old_address = 0x1000, .address = 0x2000, .code_size = 16 },
};

TEST(a_jitdump_may_arrive_in_any_two_pieces)
{
	const uint8_t *bytes = (const uint8_t *)&dump;

	for (size_t cut = 0; cut <= sizeof(dump); cut++) {
		SCOPED(jit_table_deinit) struct jit_table table = { 0 };
		struct jitdump_state progress = { .last_ns = 100 };
		size_t done = jit_parse_dump(&table, &progress, (struct bytes){ bytes, cut }, 0, 0);

		done += jit_parse_dump(&table, &progress,
				       (struct bytes){ bytes + done, sizeof(dump) - done }, 0, 0);
		assert_int_equal(done, sizeof(dump));
		assert_string_equal(name_at(&table, 0x1000, 9), "");
		assert_string_equal(name_at(&table, 0x1000, 10), "loaded");
		assert_string_equal(name_at(&table, 0x2000, 20), "loaded");
	}
}

TEST(a_jitdump_is_read_by_its_writers_clock)
{
	static const struct {
		struct jitdump_state state;
		uint64_t before_ns, after_ns;
	} cases[] = {
		{ { .clock_offset_ns = 6, .last_ns = 100 }, 3, 14 },
		{ { .clock_offset_ns = -50, .last_ns = 100 }, 59, 70 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		SCOPED(jit_table_deinit) struct jit_table table = { 0 };
		struct jitdump_state state = cases[i].state;

		jit_parse_dump(&table, &state, (struct bytes){ (const void *)&dump, sizeof(dump) },
			       0, 0);
		assert_string_equal(name_at(&table, 0x1000, cases[i].before_ns), "");
		assert_string_equal(name_at(&table, 0x1000, cases[i].before_ns + 1), "loaded");
		assert_string_equal(name_at(&table, 0x2000, cases[i].after_ns - 1), "");
		assert_string_equal(name_at(&table, 0x2000, cases[i].after_ns), "loaded");
	}
}

TEST(a_damaged_jitdump_is_survived)
{
	uint64_t seed = 9;
	size_t noticed = 0;

	for (int round = 0; round < 20000; round++) {
		SCOPED(jit_table_deinit) struct jit_table table = { 0 };
		AUTO_FREE uint8_t *bytes = memcpy(xmalloc(sizeof(dump)), &dump, sizeof(dump));
		struct jitdump_state progress = { .last_ns = 100 };

		bytes[next_random(&seed) % sizeof(dump)] = next_random(&seed);
		jit_parse_dump(&table, &progress, (struct bytes){ bytes, sizeof(dump) }, 0, 0);
		noticed += progress.is_damaged;
	}
	assert_true(noticed > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(perf_maps_as_runtimes_write_them),
		cmocka_unit_test(a_reused_address_has_the_name_of_its_time),
		cmocka_unit_test(a_jitdump_may_arrive_in_any_two_pieces),
		cmocka_unit_test(a_jitdump_is_read_by_its_writers_clock),
		cmocka_unit_test(a_damaged_jitdump_is_survived),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
