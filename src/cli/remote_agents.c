#include "cli/remote_agents.h"

#include <unistd.h>

#include "base/parse.h"
#include "http/secrets.h"

#define MIN_TIME_NS (10 * NS_PER_MS)

struct agents agents_new(uint32_t hz, size_t max_answer_size)
{
	return (struct agents){ .request = { .duration_ns = NS_PER_S,
					     .timeout_ns = 10 * NS_PER_S,
					     .hz = hz,
					     .max_size = max_answer_size } };
}

void agents_deinit(struct agents *agents)
{
	vec_free(&agents->lists);
	hosts_deinit(&agents->hosts);
	free(agents->token);
}

static int take_time(const char *option, uint64_t *ns, struct error *err)
{
	if (parse_duration(optarg, ns) && *ns >= MIN_TIME_NS && *ns <= REQUEST_MAX_DURATION_NS)
		return 0;
	return refuse_value(option, "a time from 10ms to 10m, such as 2, 2s or 500ms", err);
}

int agents_take_option(struct agents *agents, int option, struct error *err)
{
	switch (option) {
	case OPTION_HOSTS:
		vec_push(&agents->lists, optarg);
		return 0;
	case 'd':
		return take_time("--duration", &agents->request.duration_ns, err);
	case OPTION_TIMEOUT:
		return take_time("--timeout", &agents->request.timeout_ns, err);
	case 'F':
		return take_count("-F", REQUEST_MAX_HZ, &agents->request.hz, err);
	case OPTION_TOKEN_FILE:
		agents->token_file = optarg;
		return 0;
	case OPTION_CA_FILE:
		agents->request.ca_file = optarg;
		return 0;
	case OPTION_INSECURE:
		agents->is_insecure = true;
		return 0;
	default:
		return -EINVAL;
	}
}

int agents_refuse_operands(int argc, char **argv, struct error *err)
{
	if (optind == argc)
		return 0;
	const char *word = argv[optind], *at = strrchr(word, '@');

	/* What precedes an @ may be a password. */
	return error_set(err, -EINVAL,
			 "\"%s\" belongs to no option. Give hosts as --hosts ADDR,ADDR,...",
			 at ?: word);
}

static int check_privacy(const struct agents *agents, struct error *err)
{
	vec_for_each(host, &agents->hosts.list)
		if ((agents->token_file || host->url.user) && !host->url.is_tls &&
		    !host->url.is_loopback && !agents->is_insecure)
			return error_set(err, -EINVAL,
					 "the token would cross the network to %s in clear. Use "
					 "https://, or allow it with --insecure",
					 host->name);
	return 0;
}

static int read_hosts(struct agents *agents, struct error *err)
{
	vec_for_each(list, &agents->lists) {
		int rc = hosts_add(&agents->hosts, *list, err);

		if (rc < 0)
			return error_set(err, rc, "--hosts: %s", err->text);
	}
	if (!agents->hosts.list.count)
		return error_set(err, -EINVAL, "%s",
				 agents->lists.count
					 ? "--hosts names no host"
					 : "name the agents, with --hosts HOST:PORT,...");
	return check_privacy(agents, err);
}

int agents_open(struct agents *agents, const struct command *command)
{
	const char *ca_file = agents->request.ca_file;
	struct error err;
	int rc = read_hosts(agents, &err);

	if (rc == -EINVAL)
		return fail_usage(command, &err);
	if (!rc && agents->token_file)
		rc = http_token_read(agents->token_file, &agents->token, &err);
	if (!rc && ca_file && access(ca_file, R_OK) < 0)
		rc = error_from_errno(&err, "cannot read the --ca-file %s", ca_file);
	agents->request.token = agents->token;
	rc = rc ?: request_make_room(agents->hosts.list.count, &err);
	return rc < 0 ? fail(&err) : EXIT_OK;
}
