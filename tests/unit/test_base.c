#include "unit.h"

#include "base/hash.h"
#include "base/parse.h"
#include "base/pool.h"
#include "base/text.h"

TEST(intmap_agrees_with_an_array)
{
	SCOPED(intmap_deinit) struct intmap map = { 0 };
	uint64_t expected[500] = { 0 }, seed = 1;
	size_t count = 0;

	for (int turn = 0; turn < 100000; turn++) {
		uint64_t key = next_random(&seed) % ARRAY_SIZE(expected);

		assert_int_equal(intmap_get(&map, key), expected[key]);
		expected[key] = next_random(&seed) % 3;
		if (expected[key])
			intmap_put(&map, key, expected[key]);
		else
			intmap_remove(&map, key);
	}
	intmap_for_each(slot, &map) {
		assert_int_equal(slot->value, expected[slot->key]);
		count++;
	}
	assert_int_equal(count, map.count);
}

TEST(pool_keeps_ids_and_addresses)
{
	SCOPED(pool_deinit) struct pool pool = { 0 };
	AUTO_FREE char *large = xcalloc(200000, 1);
	const char *first = pool_text(&pool, pool_intern_text(&pool, "first"));

	assert_int_equal(pool_intern_text(&pool, ""), 0);
	assert_int_equal(pool_intern(&pool, large, 200000), 2);
	for (uint32_t i = 0; i < 40000; i++) {
		uint32_t value = i % 20000;

		assert_int_equal(pool_intern(&pool, &value, sizeof(value)), 3 + value);
	}
	assert_ptr_equal(pool_text(&pool, pool_intern_text(&pool, "first")), first);
	assert_string_equal(first, "first");
}

TEST(hashes_never_change)
{
	assert_int_equal(hash_text("0123456789abcdef0123"), 0x788ab69877f53d27u);
}

TEST(cursor_reads_and_fails_for_good)
{
	struct cursor c = cursor_at(BYTES(0xe5, 0x8e, 0x26, 0x7e, 0xfe, 0xff, 'a', 0, 'b'), 0);

	assert_int_equal(cursor_uleb(&c), 624485);
	assert_int_equal(cursor_sleb(&c), -2);
	assert_int_equal(cursor_int(&c, 2), -2);
	assert_string_equal(cursor_text(&c), "a");
	assert_false(c.failed);
	assert_string_equal(cursor_text(&c), "");
	assert_true(c.failed);
	assert_int_equal(cursor_u8(&c), 0);

	c = cursor_at(BYTES(255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 1), 0);
	assert_int_equal(cursor_uleb(&c), 0);
	assert_true(c.failed);
	assert_true(cursor_at(BYTES(1), 2).failed);
}

TEST(durations_and_sizes)
{
	static const char *const wrong[] = { "",     "s",     "-1", "1e3",
					     "0x10", "1.2.3", " 1", "1 s",
					     "inf",  "1sec",  ".",  "99999999999999999999" };
	uint64_t value;

	assert_true(parse_duration("10", &value) && value == 10000000000);
	assert_true(parse_duration("500ms", &value) && value == 500000000);
	assert_true(parse_duration("1.5m", &value) && value == 90000000000);
	assert_true(parse_duration("2h", &value) && value == 7200000000000);
	assert_true(parse_size("4096", &value) && value == 4096);
	assert_true(parse_size("1.5k", &value) && value == 1536);
	assert_true(parse_size("16MiB", &value) && value == 16 << 20);
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++) {
		assert_false(parse_duration(wrong[i], &value));
		assert_false(parse_size(wrong[i], &value));
	}
}

TEST(cpu_lists)
{
	static const char *const wrong[] = { "", "1,", "3-1", "1-2-3", "a", "-1", "70000" };
	static const uint32_t expected[] = { 0, 2, 3, 4, 9 };
	AUTO_VEC vec_u32 cpus = { 0 };

	assert_true(parse_cpu_list("9,2-4", &cpus) && parse_cpu_list("3,0", &cpus));
	assert_int_equal(cpus.count, ARRAY_SIZE(expected));
	assert_memory_equal(cpus.items, expected, sizeof(expected));
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
		assert_false(parse_cpu_list(wrong[i], &cpus));
}

TEST(untrusted_text)
{
	assert_made(text_to_utf8("é漢😀\n"), "é漢😀\n");
	assert_made(text_to_utf8("\xc0\x80 \xed\xa0\x80 \xe6\xbc"),
		    "\\xc0\\x80 \\xed\\xa0\\x80 \\xe6\\xbc");
	assert_made(text_for_terminal("é\033[2J\r\xc2\x9b"), "é\\x1b[2J\\x0d\\xc2\\x9b");
	assert_made(text_for_shell("a/b.pb.gz"), "a/b.pb.gz");
	assert_made(text_for_shell("it's $x"), "'it'\\''s $x'");
	assert_made(text_for_shell(""), "''");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(intmap_agrees_with_an_array),
		cmocka_unit_test(pool_keeps_ids_and_addresses),
		cmocka_unit_test(hashes_never_change),
		cmocka_unit_test(cursor_reads_and_fails_for_good),
		cmocka_unit_test(durations_and_sizes),
		cmocka_unit_test(cpu_lists),
		cmocka_unit_test(untrusted_text),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
