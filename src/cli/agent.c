/* `ctprof agent`: reads its settings and secrets, and runs the agent until a signal. */
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/agent_options.h"
#include "cli/command.h"
#include "os/caller.h"
#include "os/shutdown.h"

struct service {
	struct agent_settings settings;
	struct http_listener listener;
	int stop_fd;
	struct agent *agent;
};

static void service_deinit(struct service *service)
{
	agent_free(service->agent);
	http_listener_deinit(&service->listener);
	http_secrets_deinit(&service->settings.agent.secrets);
	agent_settings_deinit(&service->settings);
}

static bool is_exposed(const struct service *service)
{
	return service->settings.listen && !service->listener.is_loopback &&
	       !service->settings.tls_cert_file && !service->settings.is_insecure;
}

static int start(struct service *service, struct error *err)
{
	struct agent_settings *settings = &service->settings;

	settings->agent.secrets =
		(struct http_secrets){ settings->token_file, settings->tls_cert_file,
				       .tls_key_file = settings->tls_key_file };
	int rc = http_secrets_read(&settings->agent.secrets, err);

	if (rc < 0)
		return rc;
	service->stop_fd = shutdown_watch(err);
	if (service->stop_fd < 0)
		return service->stop_fd;
	/* Profiles of a whole host tell what every user runs. */
	umask(umask(0) | S_IWGRP | S_IRWXO);
	settings->agent.listener = settings->listen ? &service->listener : NULL;
	rc = agent_open(&settings->agent, &service->agent, err);
	if (rc == -EACCES && caller_uid() != geteuid())
		error_format(err, "%s. Under sudo it writes with your rights, unless --as-root",
			     err->text);
	return rc;
}

static int run_agent(int argc, char **argv)
{
	SCOPED(service_deinit) struct service service = { .listener.fd = -1 };
	struct agent_settings *settings = &service.settings;
	struct error err;
	int rc = agent_settings_parse(argc, argv, settings, &err);

	if (rc < 0)
		return rc == -EINVAL ? fail_usage(&agent_command, &err) : fail(&err);
	if (settings->help)
		return print_help(&agent_command);
	if (settings->as_root)
		caller_forget();
	if (settings->listen && http_listen(&settings->address, &service.listener, &err) < 0)
		return fail(&err);
	if (is_exposed(&service)) {
		error_format(&err,
			     "%s is not on loopback, so the token and the profiles would travel in "
			     "clear. Give --tls-cert and --tls-key, or --insecure",
			     settings->listen);
		return fail_usage(&agent_command, &err);
	}
	if (start(&service, &err) < 0)
		return fail(&err);
	agent_describe(service.agent);
	return agent_run(service.agent, service.stop_fd) ? EXIT_OK : EXIT_FAILED;
}

const struct command agent_command = {
	.name = "agent",
	.summary = "keep sampling the whole host; store, and serve over HTTP",
	.help = agent_help,
	.run = run_agent,
};
