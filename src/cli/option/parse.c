/* Fills the options from the command line and the config file, by the table. */
#include <errno.h>
#include <getopt.h>

#include "cli/option/config_file.h"
#include "cli/option/options.h"
#include "load/profile_file.h"

/* getopt_long() returns this plus the row's index for an option that has no letter. */
#define FIRST_LONG_OPTION 256

static int take(struct options *options, const struct option_row *row, const char *dashes,
		const char *value, struct error *err)
{
	/* Where a config file has keys, flags are named like them. */
	bool by_letter = row->letter && !row->is_named_long && !options->command->has_config_file;
	struct argument argument = {
		.options = options,
		.row = row,
		.name = by_letter ? xasprintf("-%c", row->letter)
				  : xasprintf("%s%s", dashes, row->name),
		.value = value ? xstrdup(value) : NULL,
	};

	vec_push(&options->given, argument);
	return row->read(&argument, (char *)options + row->offset, err) < 0 ? -EINVAL : 0;
}

static int take_line(void *context, const char *key, const char *value, struct error *err)
{
	struct options *options = context;

	for_each_row(row, options->command)
		if (row_is_config_key(row, options->command) &&
		    (!strcmp(key, row->name) || (*key == row->letter && !key[1])))
			return take(options, row, "", value ?: (row->value ? "" : NULL), err);
	return error_set(err, -EINVAL, "there is no setting \"%s\"", key);
}

static int code_of(const struct option_row *row)
{
	return row->letter ?: FIRST_LONG_OPTION + (int)(row - option_table);
}

/* A switch takes =false where a config file may have turned it on. */
static int has_arg(const struct option_row *row, const struct command *command)
{
	if (row->value)
		return row_has_optional_value(row) ? optional_argument : required_argument;
	return row_is_config_key(row, command) ? optional_argument : no_argument;
}

/* For what getopt_long() has just refused. `has_advanced` is false within a word such as -xh. */
static int refuse_flag(int code, const char *word, bool has_advanced, struct error *err)
{
	if (code == ':')
		return error_set(err, -EINVAL, "%s needs a value", word);
	if (optopt && has_advanced && text_starts_with(word, "--"))
		return error_set(err, -EINVAL, "%.*s takes no value", (int)strcspn(word, "="),
				 word);
	if (optopt)
		return error_set(err, -EINVAL, "there is no option -%c", optopt);
	return error_set(err, -EINVAL, "there is no option %s", word);
}

static int refuse_operand(const struct command *command, const char *word, struct error *err)
{
	if (!(command->bit & (CAPTURE | MONITOR)))
		return error_set(err, -EINVAL, "it takes only options, not \"%s\"", word);
	/* What precedes an @ may be a password. */
	return error_set(err, -EINVAL,
			 "\"%s\" belongs to no option. Give hosts as --hosts ADDR,ADDR,...",
			 strrchr(word, '@') ?: word);
}

static int take_flags(struct options *options, int argc, char **argv, struct error *err)
{
	const struct command *command = options->command;
	AUTO_VEC VEC(struct option) known = { 0 };
	char letters[128],
		*end = stpcpy(letters, command->operands == OPERANDS_PROGRAM ? "+:" : ":");

	for_each_row(row, command) {
		if (row->read)
			vec_push(&known, (struct option){ row->name, has_arg(row, command), NULL,
							  code_of(row) });
		if (row->letter)
			end += sprintf(end, "%c%s", row->letter, row->value ? ":" : "");
	}
	vec_push(&known, (struct option){ 0 });
	opterr = optind = 0; /* getopt then keeps quiet, and starts afresh */
	for (int code, before = 1;
	     (code = getopt_long(argc, argv, letters, known.items, NULL)) >= 0; before = optind) {
		if (code == ':' || code == '?')
			return refuse_flag(code, argv[optind - 1], optind > before, err);
		for_each_row(row, command)
			if (code == code_of(row) && take(options, row, "--", optarg, err) < 0)
				return -EINVAL;
		if (options->wants_help && !command->checks_flags_after_help)
			return 0;
	}
	options->operands = argv + optind;
	options->operand_count = argc - optind;
	if (optind < argc && command->operands == OPERANDS_NONE)
		return refuse_operand(command, argv[optind], err);
	return 0;
}

int options_parse(const struct command *command, int argc, char **argv, struct options *options,
		  struct error *err)
{
	*options = (struct options){
		.command = command,
		.session.sampler = { .cgroup_fd = -1,
				     .counters = { counters },
				     .counter_count = 1 },
		.min_share = -1,
	};
	for_each_row(row, command)
		if (row->default_value)
			row->read(
				&(struct argument){ options, row, "", (char *)row->default_value },
				(char *)options + row->offset, err);
	int rc = take_flags(options, argc, argv, err);

	if (rc < 0 || options->wants_help)
		return rc;
	/* The flags are taken again, and so win. */
	if (options->config)
		rc = config_file_read(TAKE(options->config), take_line, options, err)
			     ?: take_flags(options, argc, argv, err);
	return rc < 0 || !command->check ? rc : command->check(options, err);
}

const struct argument *option_given(const struct options *options, const char *name)
{
	const struct argument *last = NULL;

	vec_for_each(argument, &options->given)
		if (!strcmp(argument->row->name, name))
			last = argument;
	return last;
}

word_list options_inputs(const struct options *options)
{
	word_list paths = { 0 };

	vec_for_each(path, &options->base_paths)
		vec_push(&paths, *path);
	for (char **path = options->operands; *path; path++)
		vec_push(&paths, *path);
	return paths;
}

int options_check_inputs(struct options *options, struct error *err)
{
	if (options->base_when.is_given && !options->base_paths.count)
		for (char **path = options->operands; *path; path++)
			vec_push(&options->base_paths, *path);
	AUTO_VEC word_list paths = options_inputs(options);

	return load_check_paths(paths.items, options->operand_count ? paths.count : 0, err);
}

void options_protect_inputs(const struct options *options)
{
	profile_files_protect(options->operands, options->operand_count);
	profile_files_protect(options->base_paths.items, options->base_paths.count);
}

void options_deinit(struct options *options)
{
	vec_for_each(argument, &options->given) {
		free(argument->name);
		free(argument->value);
	}
	vec_free(&options->given);
	vec_for_each(label, &options->agent.labels) {
		free(label->key);
		free(label->value);
	}
	vec_free(&options->agent.labels);
	http_secrets_deinit(&options->agent.secrets);
	vec_free(&options->base_paths);
	vec_free(&options->base_labels);
	vec_free(&options->source_paths);
	text_list_deinit(&options->tasks);
	vec_free(&options->session.sampler.targets);
	vec_free(&options->session.sampler.cpus);
	vec_free(&options->session.pids);
	close_fd_at(&options->session.sampler.cgroup_fd);
	symbols_deinit(&options->symbols);
	load_options_deinit(&options->load);
	agents_deinit(&options->agents);
}
