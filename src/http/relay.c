#include "http/relay.h"

#include <poll.h>
#include <strings.h>
#include <unistd.h>

#include "base/file.h"
#include "http/client_url.h"

#define PATH_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-"
#define STATUS_AT (sizeof("HTTP/1.0 ") - 1)
#define HEAD_END "\r\n\r\n"

/* In HTTP/1.0 an answer has no chunks, and ends with its connection. */
static bool ask(int fd, const char *path, const struct http_request *request)
{
	AUTO_FREE char *text = NULL;
	size_t size;
	FILE *to = xopen_memstream(&text, &size);

	fprintf(to, "GET %s", path);
	vec_for_each(parameter, &request->parameters) {
		AUTO_FREE char *name = http_url_escape(parameter->name);
		AUTO_FREE char *value = http_url_escape(parameter->value);

		fprintf(to, "%c%s=%s", parameter == request->parameters.items ? '?' : '&', name,
			value);
	}
	fputs(" HTTP/1.0\r\nHost: localhost" HEAD_END, to);
	fclose(to);
	return file_write_all(fd, text, size) == 0;
}

static char *await_answer(int fd, int client_fd, size_t *size)
{
	struct pollfd polled[] = { { fd, POLLIN, 0 }, { client_fd, POLLRDHUP, 0 } };

	if (TEMP_FAILURE_RETRY(poll(polled, ARRAY_SIZE(polled), -1)) < 0 || !polled[0].revents)
		return NULL;
	return file_read_fd(fd, FILE_MAX_TEXT, size);
}

static void pass_header(char *line, const char *prefix, struct http_response *response)
{
	static const char *const passed[] = { "Location", "Content-Type", "Content-Disposition" };
	const char *name = strsep(&line, ":");

	for (size_t i = 0; line && i < ARRAY_SIZE(passed); i++) {
		if (strcasecmp(name, passed[i]) != 0)
			continue;
		const char *value = text_trim(line);
		AUTO_FREE char *ours = xasprintf("%s%s", *value == '/' ? prefix : "", value);

		http_add_header(response, passed[i], ours);
	}
}

void http_relay(int fd, const char *prefix, const char *path, const struct http_request *request,
		struct http_response *response)
{
	if (path[strspn(path, PATH_CHARACTERS)]) {
		http_fail(response, HTTP_NOT_FOUND, "There is nothing at this path.");
		return;
	}
	size_t size = 0;
	AUTO_FREE char *answer =
		ask(fd, path, request) ? await_answer(fd, request->client_fd, &size) : NULL;
	char *body = answer ? strstr(answer, HEAD_END) : NULL;

	if (!body || body < answer + STATUS_AT) {
		http_fail(response, HTTP_BAD_GATEWAY, "The server behind ctprof gave no answer.");
		return;
	}
	*body = '\0';
	body += strlen(HEAD_END);
	response->status = strtoul(answer + STATUS_AT, NULL, 10);
	response->content_type = NULL;
	for (char *rest = answer, *line; (line = strsep(&rest, "\r\n"));)
		pass_header(line, prefix, response);
	fwrite(body, 1, answer + size - body, response->body);
}
