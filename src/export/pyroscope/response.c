#include "export/pyroscope/response.h"

#include <errno.h>
#include <yajl/yajl_tree.h>

#include "base/text.h"

#define MAX_JSON_DEPTH 32
#define MAX_REASON_LENGTH 600

static bool is_page(const char *body)
{
	return body[strspn(body, " \t\r\n")] == '<';
}

static enum push_verdict judge_status(int status, const char *body)
{
	switch (status) {
	case 200 ... 299:
		/* A login page, or a server that answers every path with its user interface. */
		return is_page(body) ? PUSH_SET_UP : PUSH_TAKEN;
	case 400:
		/* Go and nginx say so to plain HTTP on a port that has TLS. */
		return *body != '{' && strstr(body, " HTTPS ") ? PUSH_SET_UP : PUSH_REFUSED;
	case 300 ... 399:
	case 401 ... 407:
	case 415:
	case 421:
	case 501:
		return PUSH_SET_UP;
	/* Connect's canceled, deadline_exceeded and aborted, in its old and new mappings. */
	case 408:
	case 409:
	case 499:
	case 504:
		return PUSH_FAILING;
	case 429:
		/* No wait helps a new series while the tenant's others are alive. */
		return strstr(body, "series limit") ? PUSH_REFUSED : PUSH_THROTTLED;
	case 502:
	case 503:
		return PUSH_OUTAGE;
	default:
		/* Pyroscope wraps some refusals, which then come under the code "unknown". */
		if (status < 500 || strstr(body, "invalid_argument: ") ||
		    strstr(body, "series limit"))
			return PUSH_REFUSED;
		return PUSH_FAILING;
	}
}

enum push_verdict push_judge(const struct http_outcome *outcome)
{
	if (outcome->rc == 0)
		return judge_status(outcome->answer.status, outcome->answer.body);
	return outcome->rc == -EKEYREJECTED || outcome->rc == -EPROTO ? PUSH_SET_UP : PUSH_OUTAGE;
}

static const char *member_text(yajl_val object, const char *key)
{
	yajl_val member = yajl_tree_get(object, (const char *[]){ key, NULL }, yajl_t_string);

	return member ? member->u.string : NULL;
}

/* Connect's {"code": ..., "message": ...} in words, or NULL. */
static char *connect_error(const char *body)
{
	size_t brackets = 0;

	/* yajl frees its tree by recursion. */
	for (const char *at = body; (at = strpbrk(at, "[{")); at++)
		brackets++;
	yajl_val top = brackets <= MAX_JSON_DEPTH ? yajl_tree_parse(body, NULL, 0) : NULL;
	const char *code = top ? member_text(top, "code") : NULL;
	const char *message = top ? member_text(top, "message") : NULL;
	char *text = code && message ? xasprintf("%s: %s", code, message) : NULL;

	yajl_tree_free(top);
	return text;
}

char *push_explain(const struct http_outcome *outcome, const char *secret)
{
	const struct http_answer *answer = &outcome->answer;

	if (outcome->rc < 0)
		return xstrdup(outcome->error.text);
	if (is_page(answer->body))
		return xasprintf("status %d, with a web page", answer->status);
	AUTO_FREE char *reason = connect_error(answer->body) ?: xstrdup(answer->body);
	/* Some proxies repeat the header that they do not like. */
	bool tells_secret = secret && (strstr(reason, secret) || strstr(answer->body, secret) ||
				       strstr(reason, "Basic ") || strstr(reason, "Bearer "));
	char *line = text_trim(reason);

	line[strcspn(line, "\r\n")] = '\0';
	if (tells_secret || !*line)
		return xasprintf("status %d", answer->status);
	return xasprintf("status %d: %.*s", answer->status, MAX_REASON_LENGTH, line);
}
