/* `ctprof agent`: reads its settings and secrets, and runs the agent until a signal. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/agent_options.h"
#include "cli/command.h"
#include "cli/push_metrics.h"
#include "http/token_file.h"
#include "os/caller.h"
#include "os/shutdown.h"

#define MAX_PEM_SIZE (1 << 20)

struct service {
	struct agent_settings settings;
	struct http_listener listener;
	char *token, *tls_cert, *tls_key;
	int stop_fd;
	struct pusher *pusher;
	struct agent *agent;
};

static void service_deinit(struct service *service)
{
	agent_free(service->agent);
	pusher_free(service->pusher);
	http_listener_deinit(&service->listener);
	free(service->token);
	free(service->tls_cert);
	free(service->tls_key);
	agent_settings_deinit(&service->settings);
}

static int read_pem(const char *path, char **text, struct error *err)
{
	AUTO_CLOSE int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	size_t size;

	if (path && (fd < 0 || !(*text = file_read_fd(fd, MAX_PEM_SIZE, &size))))
		return error_from_errno(err, "cannot read %s", path);
	return 0;
}

/* A pipe can be read only once. */
static bool is_renewable(const char *path)
{
	struct stat status;

	return path && strcmp(path, "-") != 0 && stat(path, &status) == 0 &&
	       S_ISREG(status.st_mode);
}

static struct http_secret_files secret_files(const struct agent_settings *settings)
{
	bool has_pair =
		is_renewable(settings->tls_cert_file) && is_renewable(settings->tls_key_file);

	return (struct http_secret_files){ is_renewable(settings->token_file) ? settings->token_file
									      : NULL,
					   has_pair ? settings->tls_cert_file : NULL,
					   settings->tls_key_file, .log = say_log_line };
}

static int read_secrets(struct service *service, struct error *err)
{
	struct agent_settings *settings = &service->settings;
	const char *token_file = settings->token_file;
	int rc = token_file ? http_token_read(token_file, &service->token, err) : 0;
	struct stat status;

	if (rc == 0 && token_file && stat(token_file, &status) == 0 && (status.st_mode & S_IROTH))
		say("Every user can read %s, and so the profiles. `chmod o-r` mends that.",
		    token_file);
	rc = rc ?: read_pem(settings->tls_cert_file, &service->tls_cert, err);
	rc = rc ?: read_pem(settings->tls_key_file, &service->tls_key, err);
	settings->agent.token = service->token;
	settings->agent.tls_cert = service->tls_cert;
	settings->agent.tls_key = service->tls_key;
	settings->agent.secret_files = secret_files(settings);
	return rc;
}

static bool is_exposed(const struct service *service)
{
	return service->settings.listen && !service->listener.is_loopback &&
	       !service->settings.tls_cert_file && !service->settings.is_insecure;
}

static bool push_window(void *context, const struct profile *window)
{
	pusher_add(((struct service *)context)->pusher, window);
	return true;
}

static void write_push_metrics(void *context, FILE *to)
{
	struct push_counts counts = pusher_counts(((struct service *)context)->pusher);

	push_metrics_write(&counts, to);
}

static int start_pushing(struct service *service, struct error *err)
{
	struct agent_settings *settings = &service->settings;

	if (!settings->push.options.url)
		return 0;
	settings->push.options.listener = say_log_line;
	settings->agent.take_window = push_window;
	settings->agent.more_metrics = write_push_metrics;
	return pusher_start(&settings->push.options, &service->pusher, err);
}

static int start(struct service *service, struct error *err)
{
	struct agent_settings *settings = &service->settings;
	int rc = read_secrets(service, err);

	if (rc < 0)
		return rc;
	service->stop_fd = shutdown_watch(err);
	if (service->stop_fd < 0)
		return service->stop_fd;
	/* Profiles of a whole host tell what every user runs. */
	umask(umask(0) | S_IWGRP | S_IRWXO);
	settings->agent.listener = settings->listen ? &service->listener : NULL;
	settings->agent.log = say_log_line;
	settings->agent.context = service;
	rc = start_pushing(service, err) ?: agent_open(&settings->agent, &service->agent, err);
	if (rc == -EACCES && caller_uid() != geteuid())
		error_format(err, "%s. Under sudo it writes with your rights, unless --as-root",
			     err->text);
	return rc;
}

static void say_limits(const struct service *service)
{
	uint64_t retain_ns, max_disk;

	agent_limits(service->agent, &retain_ns, &max_disk);
	say("Storing the windows in %s, for %.6g h or up to %.6g MiB.",
	    service->settings.agent.folder, (double)retain_ns / 3600e9,
	    (double)max_disk / (1 << 20));
}

static void say_what_it_does(const struct service *service)
{
	const struct agent_options *options = &service->settings.agent;
	double duration = (double)options->duration_ns / 1e9;
	const char *target = options->cgroup ?: "this host";

	if (options->duration_ns == options->interval_ns)
		say("Sampling %s at %u Hz, in windows of %g s.", target, options->hz, duration);
	else
		say("Sampling %s at %u Hz, for %g s in every %g s.", target, options->hz, duration,
		    (double)options->interval_ns / 1e9);
	if (options->folder)
		say_limits(service);
	if (service->pusher)
		say("Pushing the windows to %s.", pusher_address(service->pusher));
	if (!options->listener)
		return;
	AUTO_FREE char *url = http_listener_url(options->listener);

	say("Listening on %s%s", options->tls_cert ? "https" : "http", url + strlen("http"));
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
	say_what_it_does(&service);
	size_t lost = agent_run(service.agent, service.stop_fd);

	if (lost)
		say("ctprof: %zu window%s could not be stored, and %s lost", lost,
		    text_plural((int64_t)lost), lost == 1 ? "is" : "are");
	return lost || (service.pusher && pusher_stop(service.pusher)) ? EXIT_FAILED : EXIT_OK;
}

const struct command agent_command = {
	.name = "agent",
	.summary = "keep sampling the whole host; store, and serve over HTTP",
	.help = agent_help,
	.run = run_agent,
};
