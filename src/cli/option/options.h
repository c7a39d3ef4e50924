/* What the command line and the config file say. Each command reads the fields of its own rows. */
#pragma once

#include "agent/agent.h"
#include "analysis/comparison.h"
#include "analysis/events.h"
#include "analysis/flame/flame.h"
#include "cli/option/table.h"
#include "fleet/agents.h"
#include "load/load.h"
#include "record/session.h"

#define DEFAULT_HZ 999
#define DEFAULT_DEPTH 1024

struct options {
	const struct command *command;
	VEC(struct argument) given; /* in order. The texts below point into these */
	char **operands;	    /* a NULL follows the last */
	size_t operand_count;

	/* Several commands */
	const char *output, *per_device, *sample_type, *cgroup, *listen;
	word_list base_paths, source_paths;
	uint32_t attempts; /* 0 if not given */
	bool wants_help, as_json, as_root, gpu;
	struct session_options session; /* of record; agent and monitor share a part */
	struct symbol_options symbols;
	struct load_options load;
	struct agents agents;
	struct http_address address; /* of `listen` */

	/* record */
	const char *target; /* how it was given, for messages */
	text_list tasks;    /* the ids and names of -p or -t */
	const char *stats;
	uint64_t duration_ns, delay_ns; /* 0 for none */
	bool web;

	/* agent */
	struct agent_options agent;
	const char *config;
	bool no_auth, is_insecure, no_timeline;

	/* report */
	enum view view;
	uint32_t rows; /* 0 for the view's default */
	const char *by, *function;
	enum event_order order;
	struct flame_options flame;
	double min_share; /* negative for the default */
	struct time_range base_range;
	struct when base_when;
	word_list base_labels;
	double fail_above; /* 0.2 for 20% */
	enum compare_by compare_by;
	bool is_elided, shows_instructions;

	/* view */
	const char *html;
	bool no_browser, wants_pprof, with_source;

	/* convert */
	const struct format *output_format;

	/* capture */
	const char *logdir;

	/* monitor */
	uint32_t level, count; /* a count of 0 has no end */
	bool shows_time;

	/* devices */
	const char *root;
};

/*
 * Reads the words after the command's name, and the config file that they name, and has the command
 * check them. Wrong usage is -EINVAL. The options need their deinit even after a failure.
 */
int options_parse(const struct command *command, int argc, char **argv, struct options *options,
		  struct error *err);
void options_deinit(struct options *options);

/* The last use of the option with this long name, or NULL. */
const struct argument *option_given(const struct options *options, const char *name);

/* The paths of --base, and then the operands. The caller frees the vector. */
word_list options_inputs(const struct options *options);

/* load_check_paths() and profile_files_protect() for those. --base-since alone means the operands.
 */
int options_check_inputs(struct options *options, struct error *err);
void options_protect_inputs(const struct options *options);
