#include "export/endpoint.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "http/token_file.h"

#define PUSH_PATH "/push.v1.PusherService/Push"
#define TIMEOUT_NS (30 * NS_PER_S)
#define MAX_TENANT_LENGTH 150
#define TENANT_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789!-_.*'()"

static bool is_tenant(const char *text)
{
	size_t length = strlen(text);

	return length && length <= MAX_TENANT_LENGTH && strspn(text, TENANT_LETTERS) == length &&
	       strcmp(text, ".") != 0 && strcmp(text, "..") != 0;
}

static void complete_url(struct push_target *target)
{
	const char *text = target->given.text, *query = strchrnul(text, '?');
	size_t length = query - text;

	while (text[length - 1] == '/')
		length--;
	target->shown = xstrndup(text, length);
	target->url = xasprintf("%s%s%s", target->shown,
				text_ends_with(target->shown, PUSH_PATH) ? "" : PUSH_PATH, query);
}

int push_target_init(struct push_target *target, const struct push_options *options,
		     struct error *err)
{
	const struct http_url *given = &target->given;
	int rc = http_url_parse(options->url, &target->given, err);

	if (rc < 0)
		return error_set(err, rc, "--push: %s", err->text);
	complete_url(target);
	if (options->tenant && !is_tenant(options->tenant))
		return error_set(err, -EINVAL,
				 "--push-tenant takes up to %d letters, digits and ! - _ . * ' ( )",
				 MAX_TENANT_LENGTH);
	if (given->user && options->auth_file)
		return error_set(err, -EINVAL,
				 "the --push URL has credentials, and so has --push-auth-file");
	if ((given->user || options->auth_file) && !given->is_tls && !given->is_loopback &&
	    !options->is_insecure)
		return error_set(err, -EINVAL,
				 "credentials would go to %s in clear: use https://, or --insecure",
				 target->shown);
	if (options->ca_file && !given->is_tls)
		return error_set(err, -EINVAL, "--push-ca-file needs an https:// URL");
	if (options->tenant)
		target->tenant_header = xasprintf("X-Scope-OrgID: %s", options->tenant);
	target->auth_file = options->auth_file ? xstrdup(options->auth_file) : NULL;
	target->ca_file = options->ca_file ? xstrdup(options->ca_file) : NULL;
	return 0;
}

void push_target_deinit(struct push_target *target)
{
	http_url_deinit(&target->given);
	free(target->url);
	free(target->shown);
	free(target->tenant_header);
	free(target->auth_file);
	free(target->ca_file);
	free(target->credentials);
}

int push_target_load(struct push_target *target, struct error *err)
{
	struct stat status;

	if (target->ca_file && access(target->ca_file, R_OK) < 0)
		return error_from_errno(err, "cannot read %s", target->ca_file);
	if (!target->auth_file)
		return 0;
	int rc = http_token_read(target->auth_file, &target->credentials, err);

	/* A pipe can be read only once. */
	if (stat(target->auth_file, &status) < 0 || !S_ISREG(status.st_mode))
		free(TAKE(target->auth_file));
	return rc;
}

int push_target_refresh(struct push_target *target, struct error *err)
{
	char *line = NULL;

	if (!target->auth_file)
		return 0;
	int rc = http_token_read(target->auth_file, &line, err);

	if (rc < 0)
		return rc;
	AUTO_FREE char *old = target->credentials;

	target->credentials = line;
	return strcmp(old, line) != 0;
}

const char *push_target_secret(const struct push_target *target)
{
	const char *colon = target->credentials ? strchr(target->credentials, ':') : NULL;

	return colon ? colon + 1 : target->credentials ?: target->given.password;
}

int push_target_post(const struct push_target *target, struct http_client *client, const void *body,
		     size_t size, void *tag, struct error *err)
{
	const char *colon = target->credentials ? strchr(target->credentials, ':') : NULL;
	AUTO_FREE char *user =
		colon ? xstrndup(target->credentials, colon - target->credentials) : NULL;
	const char *headers[] = { "Content-Type: application/proto", "Connect-Protocol-Version: 1",
				  target->tenant_header, NULL };
	struct http_call call = {
		.url = target->url,
		.headers = headers,
		.body = body,
		.body_size = size,
		.token = colon ? NULL : target->credentials,
		.user = colon ? user : target->given.user,
		.password = colon ? colon + 1 : target->given.password,
		.ca_file = target->ca_file,
		.timeout_ns = TIMEOUT_NS,
	};

	return http_client_start(client, &call, tag, err);
}
