#include "cli/push_options.h"

#include <errno.h>

#include "base/parse.h"

#define MIN_SPOOL 4096

static int set_max_spool(struct push_options *options, const char *value, struct error *err)
{
	if (parse_size(value, &options->max_spool) && options->max_spool >= MIN_SPOOL)
		return 0;
	return error_set(err, -EINVAL, "--max-spool takes a size from 4K, such as 256M, not \"%s\"",
			 value);
}

int push_options_set(struct push_options *options, const char *name, const char *value,
		     struct error *err)
{
	const struct {
		const char *name, **field;
	} texts[] = {
		{ "push", &options->url },
		{ "push-tenant", &options->tenant },
		{ "push-auth-file", &options->auth_file },
		{ "push-ca-file", &options->ca_file },
		{ "spool", &options->spool },
	};

	if (!strcmp(name, "max-spool"))
		return set_max_spool(options, value, err);
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		if (strcmp(name, texts[i].name) != 0)
			continue;
		*texts[i].field = value;
		return *value ? 0 : error_set(err, -EINVAL, "--%s needs a value", name);
	}
	return error_set(err, -EINVAL, "there is no option --%s", name);
}

int push_options_finish(const struct push_options *options, struct error *err)
{
	if (options->url)
		return push_options_check(options, err);
	const char *stray = options->tenant	 ? "push-tenant"
			    : options->auth_file ? "push-auth-file"
			    : options->ca_file	 ? "push-ca-file"
			    : options->spool	 ? "spool"
			    : options->max_spool ? "max-spool"
						 : NULL;

	return stray ? error_set(err, -EINVAL, "--%s needs --push URL", stray) : 0;
}
