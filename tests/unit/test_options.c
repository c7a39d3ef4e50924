/* What every row of the option table must hold to, and what reaches the commands. */
#include "cli/option/options.h"
#include "unit.h"

#define PARSE(command, options, ...)                                                               \
	({                                                                                         \
		char *words[] = { "", __VA_ARGS__, NULL };                                         \
		struct error err;                                                                  \
                                                                                                   \
		assert_int_equal(                                                                  \
			options_parse(command, ARRAY_SIZE(words) - 1, words, options, &err), 0);   \
	})

TEST(no_command_has_a_name_or_letter_twice)
{
	for (const struct command *const *command = commands; *command; command++)
		for_each_row(row, *command)
			for_each_row(other, *command) {
				if (other == row || !row->name || !other->name)
					continue;
				assert_string_not_equal(row->name, other->name);
				assert_true(!row->letter || row->letter != other->letter);
			}
}

TEST(every_command_has_its_own_bit_and_begins_with_a_heading)
{
	unsigned seen = 0;

	for (const struct command *const *command = commands; *command; command++) {
		const struct option_row *first = option_table;

		assert_false(seen & (*command)->bit);
		seen |= (*command)->bit;
		while (!(first->commands & (*command)->bit))
			first++;
		assert_null(first->name);
	}
}

TEST(every_default_and_choice_is_accepted)
{
	for (const struct option_row *row = option_table; row->commands; row++) {
		SCOPED(options_deinit) struct options options;
		AUTO_VEC choice_list values = row_choices(row);
		struct error err;

		if (row->default_value)
			vec_push(&values, (struct choice){ .name = row->default_value });
		PARSE(&doctor_command, &options, "--json");
		vec_for_each(value, &values) {
			struct argument argument = { &options, row, "", (char *)value->name };

			options.session.sampler.counter_count = 1; /* -e takes only so many */
			assert_int_equal(row->read(&argument, (char *)&options + row->offset, &err),
					 0);
		}
	}
}

TEST(shared_rows_reach_the_agent)
{
	SCOPED(options_deinit) struct options options;

	PARSE(&agent_command, &options, "--dir=d", "--sampler=bpf", "--off-cpu", "--no-python",
	      "--show-interpreter-frames", "--timeline", "--drivers=more");
	assert_int_equal(options.agent.sampler, SAMPLER_BPF);
	assert_int_equal(options.agent.runtimes_left_out, RUNTIME_BIT(python));
	assert_true(options.agent.off_cpu && options.agent.timeline);
	assert_true(options.agent.shows_interpreter_frames);
	assert_string_equal(options.agent.drivers_file, "more");
}

TEST(a_later_false_turns_a_switch_off)
{
	SCOPED(options_deinit) struct options options;

	PARSE(&agent_command, &options, "--dir=d", "--no-python", "--timeline", "--no-python=false",
	      "--timeline=no");
	assert_int_equal(options.agent.runtimes_left_out, 0);
	assert_false(options.agent.timeline);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(no_command_has_a_name_or_letter_twice),
		cmocka_unit_test(every_command_has_its_own_bit_and_begins_with_a_heading),
		cmocka_unit_test(every_default_and_choice_is_accepted),
		cmocka_unit_test(shared_rows_reach_the_agent),
		cmocka_unit_test(a_later_false_turns_a_switch_off),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
