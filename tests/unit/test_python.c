/* The walk of Python frames, on memory that no interpreter would have, and their placing. */
#include "unit.h"

#include <stdio.h>
#include <unistd.h>

#include "fake_python.h"
#include "runtime/python/code.h"
#include "runtime/python/codes.h"
#include "runtime/python/interleave.h"
#include "runtime/python/reader.h"

#define MAX_DEPTH 100
#define FRAME_SIZE 0x100

static struct fake_python fake;
static struct python_process process;
static struct python_codes codes;
static struct python_code_record last_record;

static int set_up(void **state)
{
	(void)state;
	python_codes_deinit(&codes);
	codes = (struct python_codes){ 0 };
	process = fake_python_init(&fake);
	return 0;
}

static void keep_code(void *context, const struct python_code_record *record)
{
	(void)context;
	python_codes_add(&codes, record->key, &record->code);
	last_record = *record;
}

/* NAME:LINE for each frame, | for each native one, and ! if the walk broke. */
static char *walked(uint64_t thread_pointer)
{
	AUTO(python_reader_free)
	struct python_reader *reader = python_reader_new(&process, getpid(), getpid());
	const struct python_stack *stack =
		python_reader_walk(reader, thread_pointer, MAX_DEPTH, keep_code, NULL);
	char *text = NULL;
	size_t size;
	FILE *to = xopen_memstream(&text, &size);

	for (size_t i = 0; i < stack->frame_count; i++) {
		struct python_frame frame = python_stack_frames(stack)[i];
		const struct python_code *code = python_codes_find(&codes, frame.code);
		AUTO_FREE char *name = code ? python_code_name(code) : xstrdup("?");

		if (frame.code)
			fprintf(to, "%s:%d ", name,
				code ? (int)python_code_line(code, frame.place) : 0);
		else
			fputc('|', to);
	}
	fputs(stack->end == PYTHON_AT_ROOT ? "" : stack->end == PYTHON_BROKEN ? "!" : "...", to);
	fclose(to);
	return text;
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

	assert_in_range(strlen(text), 9 * MAX_DEPTH, 9 * 3 * MAX_DEPTH);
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
		AUTO(python_reader_free)
		struct python_reader *reader = python_reader_new(&process, getpid(), getpid());
		const struct python_code *code = python_reader_describe(reader, &last_record);

		assert_int_equal(!code, changed);
		if (code)
			assert_made(python_code_name(code), "outer");
		fake.codes[1].qualified_name = ADDRESS(fake.names[0]);
	}
}

TEST(descriptions_are_forgotten_only_after_a_warning)
{
	static struct {
		struct python_code code;
		uint8_t table[PYTHON_MAX_LINE_TABLE_SIZE];
	} large = { .code.line_table_size = PYTHON_MAX_LINE_TABLE_SIZE };
	uint64_t key = 0;

	for (int warnings = 0; warnings < 2;) {
		large.code.first_line++;
		warnings += python_codes_add(&codes, ++key, &large.code);
		assert_int_equal(python_codes_find(&codes, key)->first_line, key);
		assert_int_equal(!python_codes_find(&codes, 1), warnings == 2);
	}
	assert_in_range(key, 100, 2000);
}

/*
 * Natives are letters: f foreign, w work, u unnamed, c call, e evaluation; a last ? means that the
 * root is missing. In `python` a capital is a frame, S a suspended one, and a digit an address in
 * that native frame.
 */
static char *mixed(const char *natives, const char *python, struct python_mix mix)
{
	static const char roles[] = "fwuce";
	struct python_native described[16];
	struct {
		struct python_stack stack;
		struct python_frame frames[16];
	} stack = { .stack.end = PYTHON_AT_ROOT };
	SCOPED(python_mixed_deinit) struct python_mixed result = { 0 };

	mix.native_count = strspn(natives, roles);
	mix.reaches_root = !natives[mix.native_count];
	for (size_t i = 0; i < mix.native_count; i++)
		described[i] = (struct python_native){ strchr(roles, natives[i]) - roles,
						       FRAME_SIZE, (i - 2) * FRAME_SIZE };
	for (const char *at = python; *at; at++) {
		if (*at == '!' || *at == '.')
			stack.stack.end = *at == '!' ? PYTHON_BROKEN : PYTHON_TOO_DEEP;
		else
			stack.frames[stack.stack.frame_count++] =
				(struct python_frame){ *at >= 'A', (*at - '2') * FRAME_SIZE + 8,
						       *at == 'S' };
	}
	mix.natives = described;
	mix.python = &stack.stack;
	python_interleave(&mix, &result);
	python_mixed_frames frames = result.frames;
	char *text = xcalloc(frames.count + 1, 1);

	for (size_t i = 0; i < frames.count; i++)
		text[i] = (frames.items[i].is_python ? python : natives)[frames.items[i].index];
	return text;
}

TEST(frames_go_to_the_native_one_that_holds_their_address)
{
	struct python_mix mix = { .chain = PYTHON_BY_ENTRY_FRAMES };

	assert_made(mixed("uecfuecw", "AB1C5", mix), "uABfuCw");
	assert_made(mixed("ecuecw", "A0B3", mix), "ABw");
	assert_made(mixed("ewecw", "A2", mix), "wAw");	   /* half entered */
	assert_made(mixed("wuwew", "A1B3", mix), "wAwBw"); /* a part without a name */
	assert_made(mixed("efew", "A9B2", mix), "fBw");	   /* an address from before */
	assert_made(mixed("efwew", "A0B!", mix), "Afwew");
	assert_made(mixed("efew", "A0BC.", mix), "AfBC");
	assert_made(mixed("ef?", "A0B8C9", mix), "AfBC");
	assert_made(mixed("ecw", "!", mix), "ecw");
	assert_made(mixed("efew", "A0SSB2", mix), "ASSfBw");
	assert_made(mixed("wfew", "SB2", mix), "wfBw");
	mix.shows_interpreter = true;
	assert_made(mixed("uecfuecw", "AB1C5", mix), "uABecfuCecw");
}

TEST(frames_without_addresses_are_counted)
{
	struct python_mix mix = { .chain = PYTHON_ONE_EACH };

	assert_made(mixed("ecefew", "ABC", mix), "ABfCw");
	assert_made(mixed("ewefew", "BC", mix), "wBfCw"); /* half entered */
	assert_made(mixed("efew", "ABC", mix), "efew");
	assert_made(mixed("efew", "A!", mix), "efew");
	assert_made(mixed("ef?", "ABC", mix), "AfBC");
	assert_made(mixed("efew", "ASSB", mix), "ASSfBw");
	assert_made(mixed("efewew", "AS", mix), "ASfewew"); /* 3.9 leaves the chain open there */
	assert_made(mixed("ewefew", "A", mix), "ewefew");   /* another interpreter's, maybe */
	mix.has_other_chains = true;
	assert_made(mixed("ewefew", "AB", mix), "AwBfew");
}

TEST(only_plumbing_has_the_role_of_a_call)
{
	assert_int_equal(python_role_of("_PyEval_EvalFrameDefault.cold"), PYTHON_ROLE_EVALUATION);
	assert_int_equal(python_role_of("method_vectorcall.lto_priv.0"), PYTHON_ROLE_CALL);
	assert_int_equal(python_role_of("_TAIL_CALL_BINARY_OP"), PYTHON_ROLE_CALL);
	assert_int_equal(python_role_of("_PyObject_Calloc"), PYTHON_ROLE_WORK);
	assert_int_equal(python_role_of("list_vectorcall"), PYTHON_ROLE_WORK);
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
		cmocka_unit_test_setup(descriptions_are_forgotten_only_after_a_warning, set_up),
		cmocka_unit_test(frames_go_to_the_native_one_that_holds_their_address),
		cmocka_unit_test(frames_without_addresses_are_counted),
		cmocka_unit_test(only_plumbing_has_the_role_of_a_call),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
