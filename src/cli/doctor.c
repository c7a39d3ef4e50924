/* `ctprof doctor`: what works on this host, and how to fix the rest. */
#include <sys/utsname.h>
#include <unistd.h>

#include "base/json.h"
#include "cli/doctor_probes.h"
#include "cli/option/options.h"
#include "sampler/sampler.h"
#include "term/terminal.h"

#define FINDING_WIDTH 7
#define NAME_WIDTH 20
#define TEXT_COLUMN (2 + FINDING_WIDTH + NAME_WIDTH)
#define USUAL_LINE_WIDTH 100

static const char *const finding_names[] = {
	[FINDING_OK] = "ok",
	[FINDING_LACK] = "lacks",
	[FINDING_UNTRIED] = "untried",
};

struct result {
	const struct probe *probe;
	enum finding finding;
	struct error told;
};

typedef VEC(struct result) result_list;

static bool is_ok(const result_list *results, const char *name)
{
	vec_for_each(result, results)
		if (!strcmp(result->probe->name, name))
			return result->finding == FINDING_OK;
	return false;
}

/* The one that `auto` takes, or NULL. */
static const char *working_sampler(const result_list *results)
{
	if (!is_ok(results, PROBE_PROC))
		return NULL;
	if (is_ok(results, PROBE_BPF_SAMPLER))
		return sampler_kind_name(SAMPLER_BPF);
	return is_ok(results, PROBE_PERF_SAMPLER) ? sampler_kind_name(SAMPLER_PERF) : NULL;
}

static void print_json(const result_list *results)
{
	SCOPED(json_deinit) struct json json;

	json_init(&json, stdout, true);
	json_begin_object(&json, NULL);
	json_text(&json, "sampler", working_sampler(results));
	json_begin_array(&json, "checks");
	vec_for_each(result, results) {
		json_begin_object(&json, NULL);
		json_text(&json, "name", result->probe->name);
		json_text(&json, "result", finding_names[result->finding]);
		json_text(&json, "detail", result->told.text);
		json_end_object(&json);
	}
	json_end_array(&json);
	json_end_object(&json);
}

/* Where to wrap the text: never within backquotes, so that a command can be copied. */
static size_t line_length(const char *text, size_t room)
{
	size_t length = 0, at = 0;

	for (bool is_quoted = false; text[at] && (at <= room || !length); at++) {
		is_quoted ^= text[at] == '`';
		if (text[at] == ' ' && !is_quoted)
			length = at;
	}
	return !length || (!text[at] && at <= room) ? at : length;
}

static void print_result(const struct terminal *terminal, const struct result *result)
{
	size_t width = terminal->width < USUAL_LINE_WIDTH ? terminal->width : USUAL_LINE_WIDTH;
	const char *style = result->finding == FINDING_LACK	 ? STYLE_RED
			    : result->finding == FINDING_UNTRIED ? STYLE_DIM
								 : NULL;

	terminal_print(terminal, style, "  %-*s %-*s", FINDING_WIDTH,
		       finding_names[result->finding], NAME_WIDTH - 1, result->probe->name);
	for (const char *rest = result->told.text; *rest; rest += strspn(rest, " ")) {
		size_t length = line_length(rest, width > TEXT_COLUMN ? width - TEXT_COLUMN : 0);

		terminal_print(terminal, NULL, "%*s%.*s",
			       rest == result->told.text ? 0 : TEXT_COLUMN, "", (int)length, rest);
		putchar('\n');
		rest += length;
	}
}

static void print_text(const result_list *results)
{
	struct terminal terminal = terminal_open();
	const char *group = "", *sampler = working_sampler(results);
	struct utsname host = { 0 };

	uname(&host);
	terminal_print(&terminal, NULL, "ctprof " CTPROF_VERSION " on Linux %s %s, as user %u",
		       host.release, host.machine, geteuid());
	putchar('\n');
	vec_for_each(result, results) {
		if (strcmp(group, result->probe->group) != 0) {
			group = result->probe->group;
			putchar('\n');
			terminal_print(&terminal, STYLE_BOLD, "%s", group);
			putchar('\n');
		}
		print_result(&terminal, result);
	}
	if (sampler)
		printf("\nctprof can record here, with `--sampler %s`, which it takes by itself.\n",
		       sampler);
	else
		puts("\nctprof cannot record here. Its other commands work.");
}

static int examine(struct options *options)
{
	AUTO_VEC result_list results = { 0 };
	struct error err;

	for (const struct probe *probe = probes; probe->name; probe++) {
		struct result result = { .probe = probe };

		result.finding = probe->run(&result.told);
		vec_push(&results, result);
	}
	(options->as_json ? print_json : print_text)(&results);
	if (flush_stdout(&err) < 0)
		return fail(&err);
	return working_sampler(&results) ? EXIT_OK : EXIT_FAILED;
}

const struct command doctor_command = {
	.name = "doctor",
	.bit = DOCTOR,
	.summary = "tell what works on this host, and how to mend the rest",
	.description =
		"Tries what ctprof needs on this host, and gives the remedy for each lack. The answers are\n"
		"for the user who asks, so run it the way you will record. It changes nothing.\n",
	.usage = "ctprof doctor [--json]\n",
	.notes = "It exits with 1 if no sampler works.\n",
	.examples = "sudo ctprof doctor\n"
		    "ctprof doctor --json | jq -r .sampler\n",
	.run = examine,
};
