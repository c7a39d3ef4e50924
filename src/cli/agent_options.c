#include "cli/agent_options.h"

#include <errno.h>

#include "base/clock.h"
#include "base/parse.h"
#include "cli/command.h"
#include "cli/config_file.h"
#include "device/drivers.h"

#define MAX_HZ 100000
#define LEAST_DURATION_NS (10 * NS_PER_MS)
#define LEAST_BARE_SIZE 4096
#define FIRST_LONG_OPTION 256
#define KEY_START "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"

#define PUSH_OPTIONS_HELP                                                                          \
	"Pushing to Grafana Pyroscope:\n"                                                          \
	"      --push URL         send each window there\n"                                        \
	"      --push-tenant NAME as this tenant (X-Scope-OrgID)\n"                                \
	"      --push-auth-file FILE\n"                                                            \
	"                         with the USER:PASSWORD or bearer token in this file, which\n"    \
	"                         needs https:// off loopback, or --insecure\n"                    \
	"      --push-ca-file FILE\n"                                                              \
	"                         trust these authorities, and not the system's\n"                 \
	"      --spool DIR        where windows wait (in --dir; without that, in memory)\n"        \
	"      --max-spool SIZE   drop the oldest of them past this size (256M; in memory 32M);\n" \
	"                         the spool remembers it\n"

const char agent_help[] =
	"Samples the whole host for as long as it runs. It stores a profile of each window, and\n"
	"serves profiles and metrics over HTTP.\n"
	"\n"
	"Usage: sudo ctprof agent [--dir DIR] [--listen ADDR] [--push URL] [OPTION...]\n"
	"\n"
	"Sampling:\n"
	"      --interval TIME    from one window's start to the next, at least 1s (60s)\n"
	"      --duration TIME    sample only this much of each interval (all)\n"
	"  -F, --frequency HZ     samples a second on each CPU (49)\n"
	"      --cgroup PATH      only this cgroup (v2) and those below it\n"
	"      --sampler NAME     auto, bpf or perf; auto takes perf where BPF cannot run (auto)\n"
	"      --timeline         keep each sample's time and CPU\n"
	"      --label KEY=VALUE  put this on every sample; host=NAME also names the files\n"
	"      --drivers FILE     further accelerator drivers (" DRIVERS_FILE ")\n"
	"      --off-cpu          sample blocked time as well: what the threads wait for\n"
	"      --no-python        leave out Python frames\n"
	"      --show-interpreter-frames\n"
	"                         keep the interpreter's own frames around them\n"
	"\n"
	"Storing:\n"
	"      --dir DIR          write DIR/HOST-YYYYMMDDTHHMMSSZ.pb.gz\n"
	"      --retain TIME      delete its own files at this age, such as 90m or 7d (24h)\n"
	"      --max-disk SIZE    and the oldest, past this size in all (1G)\n"
	"                         DIR remembers both, for a start that leaves them out\n"
	"      --as-root          write as root, and not as the user behind sudo\n"
	"\n"
	"Serving /debug/pprof/profile, /history, /metrics and /healthz:\n"
	"      --listen ADDR      PORT, which is on loopback, or HOST:PORT\n"
	"      --token-file FILE  the token that clients must show\n"
	"      --no-auth          serve without one\n"
	"      --tls-cert FILE    the certificate, in PEM form; needed off loopback\n"
	"      --tls-key FILE     its key\n"
	"      --insecure         do without TLS off loopback\n"
	"\n" PUSH_OPTIONS_HELP "\n"
	"      --config FILE      lines of KEY = VALUE, with these names as keys; flags win\n"
	"  -h, --help\n"
	"\n"
	"Examples:\n"
	"  sudo ctprof agent --dir profiles --listen 7071 --token-file token\n"
	"  ctprof report profiles --since 03:10 --until 03:15\n"
	"  ctprof capture --hosts localhost:7071 --token-file token --logdir logs -d 10s\n";

/* Each returns NULL, or what the value should have been. */
typedef const char *value_reader(const char *value, void *field);

static const char *read_text(const char *value, void *field)
{
	*(const char **)field = value;
	if (text_starts_with(value, "~/"))
		return "a path with the home folder written out";
	return *value ? NULL : "a value";
}

static const char *read_switch(const char *value, void *field)
{
	return parse_switch(value, field) ? NULL : "true or false";
}

static const char *read_time(const char *value, void *field)
{
	return parse_duration(value, field) && *(uint64_t *)field >= LEAST_DURATION_NS
		       ? NULL
		       : "a time such as 10, 10s, 500ms, 1.5m, 2h or 7d";
}

/* A bare 7 is probably meant as days. As seconds it would delete all: see fault_in(). */
static const char *read_retention(const char *value, void *field)
{
	struct agent_settings *settings = field;

	settings->has_bare_retention = !parse_has_unit(value);
	return read_time(value, &settings->agent.retain_ns);
}

/* Likewise, a bare 500 is probably meant as megabytes. */
static const char *read_size(const char *value, void *field)
{
	uint64_t least = parse_has_unit(value) ? 1 : LEAST_BARE_SIZE;

	return parse_size(value, field) && *(uint64_t *)field >= least
		       ? NULL
		       : "a size such as 500M or 2G";
}

static const char *read_rate(const char *value, void *field)
{
	uint64_t hz;

	if (!parse_number(value, 1, MAX_HZ, &hz))
		return "a whole number from 1 to 100000";
	*(uint32_t *)field = hz;
	return NULL;
}

static const char *read_sampler(const char *value, void *field)
{
	return sampler_kind_parse(value, field) ? NULL : SAMPLER_NAMES;
}

static void set_label(struct agent_options *options, struct agent_label label)
{
	vec_for_each(earlier, &options->labels) {
		if (strcmp(earlier->key, label.key) != 0)
			continue;
		free(earlier->key);
		free(earlier->value);
		*earlier = label;
		return;
	}
	vec_push(&options->labels, label);
}

/* Of the KEY in a text that starts with KEY=, and else 0. */
static size_t key_length(const char *text)
{
	size_t length = strspn(text, KEY_START) ? strspn(text, KEY_START "0123456789.-") : 0;

	return text[length] == '=' ? length : 0;
}

/* A comma parts two labels only where a key follows it. */
static const char *end_of_label(const char *text)
{
	const char *end = strchrnul(text, ',');

	while (*end && !key_length(end + 1))
		end = strchrnul(end + 1, ',');
	return end;
}

static const char *read_labels(const char *value, void *field)
{
	for (const char *start = value;;) {
		size_t length = key_length(start);

		if (!length)
			return "KEY=VALUE, with a key of letters, digits and _";
		const char *text = start + length + 1, *end = end_of_label(text);
		AUTO_FREE char *key = xstrndup(start, length);

		if (end == text)
			return "KEY=VALUE, with a value";
		if (agent_label_is_reserved(key) || text_starts_with(key, "__"))
			return "a key that is not one of ctprof's own";
		set_label(field, (struct agent_label){ TAKE(key), xstrndup(text, end - text) });
		if (!*end)
			return NULL;
		start = end + 1;
	}
}

#define FIELD(name) offsetof(struct agent_settings, name)
#define ALL_FIELDS 0

static const struct setting {
	const char *name;
	value_reader *read;
	size_t offset;
	char letter;
} settings_table[] = {
	{ "interval", read_time, FIELD(agent.interval_ns), 0 },
	{ "duration", read_time, FIELD(agent.duration_ns), 0 },
	{ "frequency", read_rate, FIELD(agent.hz), 'F' },
	{ "cgroup", read_text, FIELD(agent.cgroup), 0 },
	{ "sampler", read_sampler, FIELD(agent.sampler), 0 },
	{ "timeline", read_switch, FIELD(agent.timeline), 0 },
	{ "label", read_labels, FIELD(agent), 0 },
	{ "drivers", read_text, FIELD(agent.drivers_file), 0 },
	{ "off-cpu", read_switch, FIELD(agent.off_cpu), 0 },
	{ "no-python", read_switch, FIELD(no_python), 0 },
	{ "show-interpreter-frames", read_switch, FIELD(agent.shows_interpreter_frames), 0 },
	{ "dir", read_text, FIELD(agent.folder), 0 },
	{ "retain", read_retention, ALL_FIELDS, 0 },
	{ "max-disk", read_size, FIELD(agent.max_disk), 0 },
	{ "as-root", read_switch, FIELD(as_root), 0 },
	{ "listen", read_text, FIELD(listen), 0 },
	{ "token-file", read_text, FIELD(token_file), 0 },
	{ "no-auth", read_switch, FIELD(no_auth), 0 },
	{ "tls-cert", read_text, FIELD(tls_cert_file), 0 },
	{ "tls-key", read_text, FIELD(tls_key_file), 0 },
	{ "insecure", read_switch, FIELD(is_insecure), 0 },
	{ "push", read_text, FIELD(agent.export.targets[EXPORTER_PYROSCOPE].url), 0 },
	{ "push-tenant", read_text, FIELD(agent.export.targets[EXPORTER_PYROSCOPE].tenant), 0 },
	{ "push-auth-file", read_text, FIELD(agent.export.targets[EXPORTER_PYROSCOPE].auth_file),
	  0 },
	{ "push-ca-file", read_text, FIELD(agent.export.targets[EXPORTER_PYROSCOPE].ca_file), 0 },
	{ "spool", read_text, FIELD(agent.export.spool), 0 },
	{ "max-spool", read_size, FIELD(agent.export.max_spool), 0 },
};

#define SETTING_COUNT ARRAY_SIZE(settings_table)
#define OPTION_CONFIG (FIRST_LONG_OPTION + (int)SETTING_COUNT)

/* A switch without a value is on. */
static int apply(struct agent_settings *settings, const struct setting *setting, const char *dashes,
		 const char *value, struct error *err)
{
	value = value ?: setting->read == read_switch ? "true" : "";
	const char *wanted = setting->read(value, (char *)settings + setting->offset);

	return wanted ? error_set(err, -EINVAL, "%s%s takes %s, not \"%s\"", dashes, setting->name,
				  wanted, value)
		      : 0;
}

static int take_line(void *context, const char *key, const char *value, struct error *err)
{
	struct agent_settings *settings = context;
	char *kept = value ? xstrdup(value) : NULL;

	vec_push(&settings->values, kept);
	for (const struct setting *at = settings_table; at < settings_table + SETTING_COUNT; at++)
		if (!strcmp(key, at->name) || (*key == at->letter && !key[1]))
			return apply(settings, at, "", kept, err);
	return error_set(err, -EINVAL, "there is no setting \"%s\"", key);
}

static int option_of(size_t index)
{
	return settings_table[index].letter ?: FIRST_LONG_OPTION + (int)index;
}

static int take_flags(int argc, char **argv, struct agent_settings *settings, struct error *err)
{
	struct option options[SETTING_COUNT + 3] = {
		[SETTING_COUNT] = { "config", required_argument, NULL, OPTION_CONFIG },
		{ "help", no_argument, NULL, 'h' },
	};
	int option, rc = 0, config_count = 0;

	for (size_t i = 0; i < SETTING_COUNT; i++)
		options[i] =
			(struct option){ settings_table[i].name,
					 settings_table[i].read == read_switch ? optional_argument
									       : required_argument,
					 NULL, option_of(i) };
	optind = 0; /* makes getopt start afresh, for the second pass */
	while (rc == 0 && (option = next_option(argc, argv, ":F:h", options, err)) >= 0) {
		rc = option == '?' ? -EINVAL : 0;
		settings->help |= option == 'h';
		if (option == OPTION_CONFIG && config_count++)
			return error_set(err, -EINVAL, "--config can be given only once");
		if (option == OPTION_CONFIG)
			settings->config = optarg;
		for (size_t i = 0; i < SETTING_COUNT; i++)
			if (option == option_of(i))
				rc = apply(settings, &settings_table[i], "--", optarg, err);
	}
	return rc ?: refuse_operands(argc, argv, err);
}

static const char *fault_in_serving(struct agent_settings *settings)
{
	if (!settings->tls_cert_file != !settings->tls_key_file)
		return "--tls-cert and --tls-key go together";
	if (!settings->listen)
		return settings->token_file || settings->tls_cert_file || settings->no_auth
			       ? "--token-file, --no-auth and TLS are for --listen, which is not given"
			       : NULL;
	if (!http_address_parse(settings->listen, &settings->address))
		return "--listen takes PORT, HOST:PORT or [IPV6]:PORT";
	if (settings->token_file && settings->no_auth)
		return "--token-file and --no-auth contradict each other";
	if (!settings->token_file && !settings->no_auth)
		return "--listen needs --token-file, since even on loopback every user could read "
		       "what every process does. If that is fine, give --no-auth";
	return NULL;
}

static const char *fault_in(struct agent_settings *settings)
{
	const struct agent_options *options = &settings->agent;

	if (options->interval_ns < NS_PER_S)
		return "--interval must be 1s or more, since files are named by the second";
	if (options->duration_ns > options->interval_ns)
		return "--duration is the sampled part of each --interval, and so cannot be longer";
	if (settings->has_bare_retention && options->retain_ns < options->interval_ns)
		return "--retain counts seconds, and this is less than one --interval. Give a unit, as in 7d";
	if (!options->folder && !settings->listen &&
	    !settings->agent.export.targets[EXPORTER_PYROSCOPE].url)
		return "say where the profiles go: --dir DIR, --listen ADDR or --push URL";
	return fault_in_serving(settings);
}

int agent_settings_parse(int argc, char **argv, struct agent_settings *settings, struct error *err)
{
	struct agent_options *options = &settings->agent;

	*settings = (struct agent_settings){ .agent = { .hz = 49, .interval_ns = 60 * NS_PER_S } };
	int rc = take_flags(argc, argv, settings, err);

	if (rc < 0 || settings->help)
		return rc;
	/* The flags are taken again, and so win. */
	if (settings->config)
		rc = config_file_read(settings->config, take_line, settings, err)
			     ?: take_flags(argc, argv, settings, err);
	if (rc < 0)
		return rc;
	options->runtimes_left_out = settings->no_python ? RUNTIME_BIT(python) : 0;
	options->duration_ns = options->duration_ns ?: options->interval_ns;
	const char *fault = fault_in(settings);

	if (fault)
		return error_set(err, -EINVAL, "%s", fault);
	settings->agent.export.is_insecure = settings->is_insecure;
	return agent_check_exports(options, err);
}

void agent_settings_deinit(struct agent_settings *settings)
{
	vec_for_each(label, &settings->agent.labels) {
		free(label->key);
		free(label->value);
	}
	vec_free(&settings->agent.labels);
	text_list_deinit(&settings->values);
}
