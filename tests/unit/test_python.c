/* The walk of Python frames, on memory that no interpreter would have. */
#include "unit.h"

#include "fake_python.h"
#include "runtime/python/build.h"
#include "runtime/python/code.h"
#include "walked.h"

static struct fake_python fake;
static struct runtime_process process;

static int set_up(void **state)
{
	(void)state;
	process = fake_python_init(&fake);
	return 0;
}

static char *walked(uint64_t thread_pointer)
{
	return walked_text(&python_watched, &process, thread_pointer, NULL);
}

TEST(a_thread_is_found_by_its_thread_pointer)
{
	assert_made(walked(FAKE_THREAD_POINTER), "inner:12 outer:21 |");
	assert_made(walked(FAKE_THREAD_POINTER + 0x900), "inner:12 outer:21 |"); /* as on arm64 */
	assert_made(walked(FAKE_THREAD_POINTER + 0x10000), "");
}

TEST(cycles_end)
{
	fake.thread[1] = ADDRESS(fake.thread);
	assert_made(walked(0), "");
	fake.thread[1] = 0;
	fake.interpreter[0] = ADDRESS(fake.interpreter);
	assert_made(walked(0), "");
	fake.outer.previous = ADDRESS(fake.inner);
	AUTO_FREE char *text = walked(FAKE_THREAD_POINTER);

	assert_in_range(strlen(text), 9 * WALKED_MAX_DEPTH, 9 * 3 * WALKED_MAX_DEPTH);
	assert_string_equal(strrchr(text, ' '), " ...");
}

TEST(what_is_no_code_object_breaks_the_walk)
{
	fake.codes[1].type++;
	assert_made(walked(FAKE_THREAD_POINTER), "inner:12 !");
	fake.outer.code = ADDRESS(fake.names[0]);
	assert_made(walked(FAKE_THREAD_POINTER), "inner:12 !");
	fake.inner.previous = 8;
	assert_made(walked(FAKE_THREAD_POINTER), "inner:12 !");
}

TEST(strings_are_bounded)
{
	fake.names[0].length = UINT64_MAX;
	fake.names[1].state = 0;
	assert_made(walked(FAKE_THREAD_POINTER), "?:0 ?:0 |");

	static struct {
		struct fake_text text;
		char rest[2 * PYTHON_MAX_TEXT_SIZE];
	} huge;

	memset(&huge, 'x', sizeof(huge));
	huge.text.length = 1 << 30;
	huge.text.state = fake.file.state;
	fake.codes[0].qualified_name = ADDRESS(huge);
	AUTO_FREE char *text = walked(FAKE_THREAD_POINTER);

	assert_string_equal(text + PYTHON_MAX_TEXT_SIZE - 1, "x...:12 ?:0 |");
}

TEST(wide_characters_become_utf8)
{
	const uint32_t characters[] = { 'a', 0xe9, 0x51fd, 0x1f600, 0xdcff, 0xd800, 0, 0x110000 };

	fake.names[0] = (struct fake_text){ .length = ARRAY_SIZE(characters), .state = 0x30 };
	memcpy(fake.names[0].data + 16, characters, sizeof(characters));
	assert_made(walked(FAKE_THREAD_POINTER), "aé函😀\xff\uFFFD\uFFFD\uFFFD:12 outer:21 |");
}

TEST(a_later_reading_is_only_of_the_same_code_object)
{
	free(walked(FAKE_THREAD_POINTER));
	for (int changed = 0; changed < 2; changed++) {
		AUTO(reader_free) struct reader *reader = reader_new(&process, getpid(), getpid());
		size_t size = python_watched.describe_late(reader_state(reader), &last_description);

		assert_int_equal(!size, changed);
		if (size)
			assert_made(python_code_name((void *)reader_state(reader)->description),
				    "outer");
		fake.codes[1].qualified_name = ADDRESS(fake.names[0]);
	}
}

TEST(only_plumbing_has_the_role_of_a_call)
{
	assert_int_equal(python_role_of("_PyEval_EvalFrameDefault.cold"), ROLE_EVALUATION);
	assert_int_equal(python_role_of("method_vectorcall.lto_priv.0"), ROLE_CALL);
	assert_int_equal(python_role_of("_TAIL_CALL_BINARY_OP"), ROLE_CALL);
	assert_int_equal(python_role_of("_PyObject_Calloc"), ROLE_WORK);
	assert_int_equal(python_role_of("list_vectorcall"), ROLE_WORK);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(a_thread_is_found_by_its_thread_pointer, set_up),
		cmocka_unit_test_setup(cycles_end, set_up),
		cmocka_unit_test_setup(what_is_no_code_object_breaks_the_walk, set_up),
		cmocka_unit_test_setup(strings_are_bounded, set_up),
		cmocka_unit_test_setup(wide_characters_become_utf8, set_up),
		cmocka_unit_test_setup(a_later_reading_is_only_of_the_same_code_object, set_up),
		cmocka_unit_test(only_plumbing_has_the_role_of_a_call),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
