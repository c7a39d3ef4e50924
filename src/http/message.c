#include "http/message.h"

const char *http_parameter(const struct http_request *request, const char *name)
{
	vec_for_each(parameter, &request->parameters)
		if (!strcmp(parameter->name, name))
			return parameter->value;
	return NULL;
}

void http_add_header(struct http_response *response, const char *name, const char *value)
{
	vec_push(&response->headers, (struct http_header){ name, xstrdup(value) });
}

void http_redirect(struct http_response *response, const char *prefix, const char *path)
{
	response->status = HTTP_SEE_OTHER;
	vec_push(&response->headers,
		 (struct http_header){ "Location", xasprintf("%s%s", prefix, path) });
}

void http_fail(struct http_response *response, enum http_status status, const char *text)
{
	AUTO_FREE char *safe = text_for_terminal(text);

	response->status = status;
	response->content_type = "text/plain; charset=utf-8";
	http_add_header(response, "X-Go-Pprof", "1");
	rewind(response->body);
	fprintf(response->body, "%s\n", safe);
}
