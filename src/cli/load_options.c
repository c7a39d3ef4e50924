#include "cli/load_options.h"

#include <errno.h>

#include "base/parse.h"
#include "cli/command.h"

static int take_format(struct load_options *options, struct error *err)
{
	options->format = format_find(optarg);
	if (options->format)
		return 0;
	error_format(err, "--from knows no format \"%s\". There are", optarg);
	for (const struct format *format = formats; format->name; format++)
		error_format(err, "%s%s %s", err->text, format == formats ? "" : ",", format->name);
	return -EINVAL;
}

int load_take_option(struct load_options *options, int option, struct error *err)
{
	static const struct option known[] = { LOAD_OPTIONS };
	uint64_t depth;

	switch (option) {
	case OPTION_FROM:
		return take_format(options, err);
	case OPTION_BINARY_CACHE:
	case OPTION_DEBUGINFOD:
		return symbols_take_option(&options->symbols, option, err);
	case OPTION_INTERPRETER_FRAMES:
		options->shows_interpreter_frames = true;
		return 0;
	case OPTION_IDLE:
		options->keeps_idle = true;
		return 0;
	case OPTION_SINCE:
		return when_set_since(&options->when, "--since", optarg, err);
	case OPTION_UNTIL:
		return when_set_until(&options->when, "--until", optarg, err);
	case OPTION_KEEP_DEPTH:
		if (!parse_number(optarg, 1, UINT32_MAX, &depth))
			return error_set(err, -EINVAL,
					 "--max-depth takes a whole number from 1 up, not \"%s\"",
					 optarg);
		options->max_depth = depth;
		return 0;
	default:
		for (size_t i = 0; i < ARRAY_SIZE(known); i++)
			if (known[i].val == option &&
			    filter_set(&options->filter, known[i].name, optarg, err) < 0)
				return error_set(err, -EINVAL, "--%s", err->text);
		return 0;
	}
}
