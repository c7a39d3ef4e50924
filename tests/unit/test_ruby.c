/* The walk of Ruby frames, on memory that no interpreter would have, or only for a moment. */
#include "unit.h"

#include "fake_ruby.h"
#include "walked.h"

#define OUTER "Shop#each:0 Shop.open:10 "
#define WHOLE "||block in Shop.open:21 " OUTER

static struct fake_ruby fake;
static struct runtime_process process;

static int set_up(void **state)
{
	(void)state;
	process = fake_ruby_init(&fake, "3.4.0");
	return 0;
}

static char *walked(void)
{
	return walked_text(&ruby_watched, &process, ADDRESS(fake.thread_block), NULL);
}

TEST(each_version_has_its_classes_names)
{
	const char *versions[] = { "3.1.7", "3.2.0", "3.3.10", "3.4.1", "4.0.6" };

	for (size_t i = 0; i < ARRAY_SIZE(versions); i++) {
		process = fake_ruby_init(&fake, versions[i]);
		assert_made(walked(), WHOLE);
	}
	assert_null(ruby_layout_find("3.10.0"));
	assert_null(ruby_layout_find("3.0.7"));
}

TEST(the_context_is_found_in_each_c_library)
{
	FILL(fake.thread_block, ADDRESS(fake.modules), 0); /* glibc on arm64 */
	assert_made(walked(), WHOLE);
	fake.before_thread_block = ADDRESS(fake.modules); /* and musl */
	fake.thread_block[0] = fake.module_count[0] = 0;
	fake.modules[0] = 4;
	assert_made(walked(), WHOLE);
	fake.thread[6] = 0; /* its thread runs another */
	assert_made(walked(), "");
}

TEST(a_moved_object_is_followed)
{
	memcpy(fake.singleton + 5, fake.method.object, sizeof(fake.method.object));
	FILL(fake.method.object, RUBY_T_MOVED, 0, ADDRESS(fake.singleton[5]));
	assert_made(walked(), WHOLE);
}

TEST(only_the_leaf_may_be_half_pushed)
{
	fake.block.object[0] = RUBY_T_STRING;
	fake.scopes[0][2] = RUBY_METHOD_FRAME | RUBY_OUTERMOST_SCOPE;
	assert_made(walked(), "||" OUTER);
	fake.scopes[0][0] = ADDRESS(fake.entries[1]); /* with the last callee's bytecode */
	assert_made(walked(), "||" OUTER);
	fake.scopes[0][2] = 0;
	assert_made(walked(), "||" OUTER);
	fake.scopes[1][2] = 0;
	assert_made(walked(), "||!");
}

TEST(a_pc_of_other_code_has_no_line)
{
	fake.frames[0] = ADDRESS(fake.method.bytecode[1]);
	assert_made(walked(), "||block in Shop.open:0 " OUTER);
}

TEST(a_table_of_symbols_in_another_form_gives_no_name)
{
	fake.names[2 * FAKE_ID + 1] += 1 << 8;
	assert_made(walked(), "||block in Shop.open:21 :0 Shop.open:10 ");
}

TEST(cycles_end)
{
	fake.scopes[0][1] = ADDRESS(fake.scopes[0][2]);
	assert_made(walked(), "||...");
	process = fake_ruby_init(&fake, "3.2.0");
	fake.shapes[1][3] |= 1ull << 32;
	assert_made(walked(), WHOLE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(each_version_has_its_classes_names, set_up),
		cmocka_unit_test_setup(the_context_is_found_in_each_c_library, set_up),
		cmocka_unit_test_setup(a_moved_object_is_followed, set_up),
		cmocka_unit_test_setup(only_the_leaf_may_be_half_pushed, set_up),
		cmocka_unit_test_setup(a_pc_of_other_code_has_no_line, set_up),
		cmocka_unit_test_setup(a_table_of_symbols_in_another_form_gives_no_name, set_up),
		cmocka_unit_test_setup(cycles_end, set_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
