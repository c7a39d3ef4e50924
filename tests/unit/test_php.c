/* The walk of PHP's frames, in states that a real process has for a few instructions only. */
#include "unit.h"

#include "fake_php.h"
#include "walked.h"

#define MAIN "{main:index.php}:30 "

static struct fake_php fake;
static struct runtime_process process;

static int set_up(void **state)
{
	(void)state;
	process = fake_php_init(&fake);
	return 0;
}

static char *walked(uint64_t opline_register)
{
	struct registers registers = { 0 };

	registers_set(&registers, PHP_OPLINE_REGISTER, opline_register);
	return walked_text(&php_watched, &process, 0,
			   &(struct event){ .sample.registers = &registers });
}

TEST(the_running_line_is_the_registers_if_that_fits)
{
	uint64_t second = ADDRESS(fake.method_oplines[1]);

	assert_made(walked(second), "strlen:0 Shop::sell:11 " MAIN);
	fake.stack.frame = ADDRESS(fake.method_frame);
	assert_made(walked(second), "Shop::sell:12 " MAIN);
	assert_made(walked(second + 8), "Shop::sell:11 " MAIN);
	assert_made(walked(second + PHP_OPLINE_SIZE), "Shop::sell:11 " MAIN);
	fake.method_frame.opline = fake.main.oplines; /* left there by an earlier call */
	assert_made(walked(0), "Shop::sell:0 " MAIN);
}

TEST(a_freed_function_has_no_name)
{
	fake.file.head.type = 0x7f06; /* half of the allocator's pointer */
	assert_made(walked(0), "strlen:0 !");
	fake.file.head.type = PHP_IS_STRING;
	fake.method.head.type = 0x40;
	assert_made(walked(0), "strlen:0 !");
	fake.stack.frame = ADDRESS(fake.method_frame);
	assert_made(walked(0), MAIN);
}

TEST(a_link_that_is_not_yet_set_breaks_the_walk)
{
	fake.stack.top = ADDRESS(fake.main_frame);
	fake.stack.end = ADDRESS(fake.method_frame);
	assert_made(walked(0), "strlen:0 Shop::sell:11 !");
	fake.method_frame.previous = 0;
	assert_made(walked(0), "strlen:0 Shop::sell:11 !");
	fake.method_frame.flags = PHP_CALL_TOP | PHP_CALL_GENERATOR;
	assert_made(walked(0), "strlen:0 Shop::sell:11 !");
}

TEST(cycles_end)
{
	fake.main_frame.previous = ADDRESS(fake.method_frame);
	AUTO_FREE char *text = walked(0);

	assert_true(text_ends_with(text, "..."));
	fake.main_frame = (struct php_frame){ .previous = ADDRESS(fake.main_frame) };
	free(text);
	text = walked(0);
	assert_true(text_starts_with(text, "strlen:0 Shop::sell:11 "));
	assert_false(text_ends_with(text, " "));
}

TEST(what_cannot_be_read_is_not_guessed)
{
	fake.class[1] = 8;
	assert_made(walked(0), "strlen:0 :11 " MAIN);
	fake.method_frame.function = 8;
	assert_made(walked(0), "strlen:0 :11 " MAIN);
}

TEST(closures_say_where_they_are_from)
{
	fake_string(&fake.method_name, "App\\{closure}");
	assert_made(walked(0), "strlen:0 {closure:index.php:10}:11 " MAIN);
	fake_string(&fake.method_name, "{closure:Shop::open():10}");
	assert_made(walked(0), "strlen:0 {closure:Shop::open():10}:11 " MAIN);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(the_running_line_is_the_registers_if_that_fits, set_up),
		cmocka_unit_test_setup(a_freed_function_has_no_name, set_up),
		cmocka_unit_test_setup(a_link_that_is_not_yet_set_breaks_the_walk, set_up),
		cmocka_unit_test_setup(cycles_end, set_up),
		cmocka_unit_test_setup(what_cannot_be_read_is_not_guessed, set_up),
		cmocka_unit_test_setup(closures_say_where_they_are_from, set_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
