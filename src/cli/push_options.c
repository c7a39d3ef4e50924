#include "cli/push_options.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/file.h"

static int check_unused(const struct push_options *options, struct error *err)
{
	const char *stray = options->tenant	 ? "push-tenant"
			    : options->auth_file ? "push-auth-file"
			    : options->ca_file	 ? "push-ca-file"
			    : options->spool	 ? "spool"
			    : options->max_spool ? "max-spool"
						 : NULL;

	return stray ? error_set(err, -EINVAL, "--%s is for --push, which is not given", stray) : 0;
}

static bool is_same_folder(const char *a, const char *b)
{
	struct stat one, other;

	return !strcmp(a, b) ||
	       (stat(a, &one) == 0 && stat(b, &other) == 0 && file_is_same(&one, &other));
}

int push_settings_finish(struct push_settings *settings, const struct agent_options *agent,
			 struct error *err)
{
	struct push_options *options = &settings->options;

	if (!options->url)
		return check_unused(options, err);
	if (agent->folder && !options->spool)
		options->spool = settings->usual_spool = xasprintf("%s/spool", agent->folder);
	else if (agent->folder && is_same_folder(agent->folder, options->spool))
		return error_set(err, -EINVAL, "--spool needs a folder of its own, and not --dir");
	vec_for_each(label, &agent->labels)
		vec_push(&settings->labels, (struct push_label){ label->key, label->value });
	options->labels = settings->labels.items;
	options->label_count = settings->labels.count;
	options->window_ns = agent->duration_ns;
	return push_options_check(options, err);
}

void push_settings_deinit(struct push_settings *settings)
{
	free(settings->usual_spool);
	vec_free(&settings->labels);
}
