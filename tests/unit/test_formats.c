/* The parts under the readers, and seeded damage to a file of each format. */
#include <unistd.h>

#include "analysis/flame/flame.h"
#include "analysis/table/top.h"
#include "base/file.h"
#include "base/parse.h"
#include "base/stream.h"
#include "format/format.h"
#include "format/perf_line.h"
#include "unit.h"

static const char *const texts[] = {
	"app 10/11 [000] 100.250000: 1000 cpu-clock:\n\t10 a->b+0x1 (/tmp/perf-1.map)\n  a.c:5\n"
	"\t20 c (inlined)\n\t20 main (/bin/app)\n\nGC 2 10/12 [001] 100.5: 7 cycles:  \n\t30 f (x)\n",
	"a;b_[k] 3 1\na;LazyCompile:*f /node_modules/@a/b/c.js:1 2.5 4\n",
	"{\"nodes\":[{\"id\":1,\"callFrame\":{\"functionName\":\"a\"},\"children\":[2]},"
	"{\"id\":2,\"callFrame\":{\"url\":\"file:///b\",\"lineNumber\":1}}],"
	"\"startTime\":5,\"samples\":[2,1],\"timeDeltas\":[3,-1]}",
	"{\"traceEvents\":[{\"ph\":\"B\",\"ts\":1,\"pid\":\"x\",\"args\":{\"a\":[1]}},"
	"{\"ph\":\"E\",\"ts\":2,\"pid\":\"x\"},{\"ph\":\"X\",\"ts\":1,\"dur\":2}],"
	"\"samples\":[{\"ts\":1,\"sf\":2}],\"stackFrames\":{\"1\":{},\"2\":{\"parent\":1}}}",
};

static int open_bytes(const void *bytes, size_t size, struct input **input, struct error *err)
{
	AUTO_CLOSE int fd = file_from_memory(bytes, size);
	AUTO_FREE char *path = fd_path(fd);

	return input_open(path, input, err);
}

/* NULL if it is refused, which must come with a reason. */
static struct profile *read_bytes(const void *bytes, size_t size)
{
	SCOPED(import_deinit) struct import import = { .profile = profile_new(), .ordinal = 1 };
	const struct format *format = NULL;
	struct error err = { "" };

	if (open_bytes(bytes, size, &import.input, &err) < 0 ||
	    format_detect(import.input, &format, &err) < 0 ||
	    format_read(format, &import, &err) < 0) {
		assert_true(*err.text);
		return NULL;
	}
	return TAKE(import.profile);
}

/* NULL if the format cannot hold it. */
static char *write_bytes(const struct profile *profile, const struct format *format, size_t *size)
{
	char *bytes = NULL;
	FILE *to = xopen_memstream(&bytes, size);
	struct measure measure;
	struct error err;

	assert_int_equal(measure_choose(profile, NULL, MEASURE_COUNT, &measure, &err), 0);
	int rc = format->write(profile, &measure, to, &err);

	fclose(to);
	if (rc < 0)
		free(TAKE(bytes));
	return bytes;
}

static void assert_views_agree(const struct profile *profile, uint64_t *seed)
{
	struct flame_options options = { next_random(seed) % 4, next_random(seed) % 2,
					 next_random(seed) % 2,
					 .min_share = next_random(seed) % 2 ? 0.4 : 0 };
	SCOPED(flame_deinit) struct flame flame = { 0 };
	SCOPED(top_deinit) struct top top = { 0 };
	struct view_query query = { 0 };
	struct error err;

	assert_int_equal(measure_choose(profile, NULL, MEASURE_COUNT, &query.measure, &err), 0);
	assert_int_equal(flame_build(profile, &query, &options, &flame, &err), 0);
	assert_int_equal(top_build(profile, &query, &top, &err), 0);
	assert_int_equal(flame_total(&flame), top.total);
}

static void damage_and_read(const char *bytes, size_t size, uint64_t *seed)
{
	static const char stray[] = "\0\1\x7f\xff\n\t ;:()[]{}\"\\-09";
	AUTO(profile_free) struct profile *sound = read_bytes(bytes, size);
	AUTO_FREE char *copy = xmalloc(size);

	assert_non_null(sound);
	for (int round = 0; size && round < 150; round++) {
		memcpy(copy, bytes, size);
		copy[next_random(seed) % size] = stray[next_random(seed) % sizeof(stray)];
		AUTO(profile_free)
		struct profile *profile =
			read_bytes(copy, round % 4 ? size : next_random(seed) % size);

		if (profile)
			assert_views_agree(profile, seed);
	}
}

TEST(damaged_files_are_refused_or_make_sense)
{
	uint64_t seed = 1;

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		AUTO(profile_free) struct profile *profile = read_bytes(texts[i], strlen(texts[i]));

		damage_and_read(texts[i], strlen(texts[i]), &seed);
		for (const struct format *format = formats; format->name; format++) {
			size_t size = 0;
			AUTO_FREE char *bytes =
				format->write ? write_bytes(profile, format, &size) : NULL;

			if (bytes)
				damage_and_read(bytes, size, &seed);
		}
	}
}

static int64_t fixed(const char *text, unsigned decimals)
{
	int64_t number;

	return parse_fixed(text, strlen(text), decimals, &number) ? number : -1;
}

TEST(decimals_are_exact)
{
	assert_int_equal(fixed("5086.2", 9), 5086200000000);
	assert_int_equal(fixed("1700000000123456.789", 3), 1700000000123456789);
	assert_int_equal(fixed("64045.679000000004", 3), 64045679);
	assert_int_equal(fixed("-2.5e1", 0), -25);
	assert_int_equal(fixed("7.", 1), 70);
	assert_int_equal(fixed("1e19", 0), -1);
	assert_int_equal(fixed("nan", 0), -1);
	assert_int_equal(fixed("0x10", 0), -1);
	assert_int_equal(fixed("", 0), -1);
}

static void assert_header(const char *line, const char *comm, int64_t tid, int64_t period,
			  const char *event)
{
	struct perf_header header;

	perf_parse_header(line, PERF_ANY_FIELDS, &header);
	assert_made(span_copy(header.comm), comm);
	assert_made(span_copy(header.event), event);
	assert_int_equal(header.tid, tid);
	assert_int_equal(header.period, period);
}

TEST(names_that_look_like_fields)
{
	assert_header("1 2.000000: x:    77 [000]  3.000000:   5 cycles: ", "1 2.000000: x:", 77, 5,
		      "cycles");
	assert_header("pool 1  77 cpu-clock: ", "pool 1", 77, NO_ID, "cpu-clock");
	assert_header("pool 1  77    1000000 cpu-clock: ", "pool 1", 77, 1000000, "cpu-clock");
	assert_header("x: y  5/77 ", "x: y", 77, NO_ID, "");
	assert_header(":-1    -1 [002]  9.000001: cycles:u: ", ":-1", NO_ID, NO_ID, "cycles:u");
	assert_header("w [3] 77 [000] K     2026-01-02 03:04:05.000006  9.000001: e: ", "w [3]", 77,
		      NO_ID, "e");
}

TEST(a_gzipped_input_becomes_seekable)
{
	AUTO_CLOSE int packed = file_from_memory("", 0);
	AUTO_FREE char *path = fd_path(packed);
	AUTO(input_free) struct input *input = NULL;
	const struct format *format = NULL;
	struct stream stream = { 0 };
	struct error err;
	char end[4] = "";

	assert_int_equal(stream_open(&stream, packed, true, &err), 0);
	fprintf(stream.file, "PERFILE2%3000000s", "end");
	assert_int_equal(stream_close(&stream, &err), 0);
	assert_int_equal(input_open(path, &input, &err), 0);
	assert_int_equal(format_detect(input, &format, &err), 0);
	assert_ptr_equal(format, format_find("perf-data"));
	AUTO_CLOSE int fd = input_seekable_fd(input, &err);

	assert_true(file_read_at(fd, end, 3, 3000005));
	assert_string_equal(end, "end");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(damaged_files_are_refused_or_make_sense),
		cmocka_unit_test(decimals_are_exact),
		cmocka_unit_test(names_that_look_like_fields),
		cmocka_unit_test(a_gzipped_input_becomes_seekable),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
