/* The command line of `ctprof record`. */
#pragma once

#include "record/session.h"
#include "symbol/symbol_options.h"

#define DEFAULT_HZ 999
#define DEFAULT_DEPTH 1024

struct record_options {
	struct session_options session;
	struct symbol_options symbols;
	char **command;	 /* NULL unless that is the target */
	text_list tasks; /* the ids and names of -p or -t */
	const char *cgroup;
	const char *output, *stats, *per_device;
	uint32_t attempts;		/* 0 if not given: one, which may stay empty */
	uint64_t duration_ns, delay_ns; /* 0 for none */
	bool has_output;		/* that the user named */
	bool web, as_root, help;
};

extern const char record_help[];

/* Fails for wrong usage only: it looks at nothing but the words. */
int record_options_parse(int argc, char **argv, struct record_options *options, struct error *err);
void record_options_deinit(struct record_options *options);
