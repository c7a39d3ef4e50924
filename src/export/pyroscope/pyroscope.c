#include "export/pyroscope/pyroscope.h"

#include <errno.h>
#include <yajl/yajl_tree.h>

#include "base/clock.h"
#include "base/text.h"
#include "export/pyroscope/parts.h"

#define PUSH_PATH "/push.v1.PusherService/Push"
#define MAX_WINDOW_NS (1800 * NS_PER_S)
#define MAX_JSON_DEPTH 32

struct pyroscope {
	char *url; /* of the push method */
	struct push_catalog catalog;
};

static int init(void *state, const struct export_setup *setup, struct error *err)
{
	struct pyroscope *pyroscope = state;
	int rc = 0;

	pyroscope->url =
		xasprintf("%s%s%s", setup->url,
			  text_ends_with(setup->url, PUSH_PATH) ? "" : PUSH_PATH, setup->query);
	if (setup->window_ns > MAX_WINDOW_NS)
		return error_set(err, -EINVAL,
				 "--push takes windows of up to 30m, since Pyroscope refuses one "
				 "that began an hour ago: shorten --interval or --duration");
	for (size_t i = 0; rc == 0 && i < setup->labels->count; i++)
		rc = push_catalog_give(&pyroscope->catalog, setup->labels->items[i], err);
	return rc;
}

static void deinit(void *state)
{
	struct pyroscope *pyroscope = state;

	free(pyroscope->url);
	push_catalog_deinit(&pyroscope->catalog);
}

static void encode(void *state, const struct profile *window, struct export_report *report,
		   spool_parts *parts)
{
	SCOPED(push_sorting_deinit) struct push_sorting sorting = { 0 };

	push_sort(&((struct pyroscope *)state)->catalog, window, clock_now_ns(), &sorting);
	if (sorting.has_overflow)
		export_trouble_begin(
			report, EXPORT_TROUBLE_SERIES,
			"this host has had over %d series in ten minutes: new ones with "
			"few samples are pushed as one",
			PUSH_MAX_SERIES - PUSH_RESERVED_SERIES);
	else if (export_trouble_end(report, EXPORT_TROUBLE_SERIES))
		say_prefixed("every series is pushed by its own name again");
	vec_for_each(series, &sorting.series)
		push_split(window, series, parts);
}

static void prepare(const void *state, __attribute__((unused)) struct spool_ticket *ticket,
		    struct http_call *call)
{
	call->url = ((const struct pyroscope *)state)->url;
	call->headers[0] = "Content-Type: application/proto";
	call->headers[1] = "Connect-Protocol-Version: 1";
}

static enum export_verdict classify(const struct http_answer *answer)
{
	const char *body = answer->body;

	switch (answer->status) {
	case 200 ... 299:
		return EXPORT_TAKEN;
	case 400:
		/* Go and nginx say so to plain HTTP on a port that has TLS. */
		return *body != '{' && strstr(body, " HTTPS ") ? EXPORT_MISCONFIGURED
							       : EXPORT_REFUSED;
	case 300 ... 399:
	case 401 ... 407:
	case 415:
	case 421:
	case 501:
		return EXPORT_MISCONFIGURED;
	/* Connect's canceled, deadline_exceeded and aborted, in its old and new mappings. */
	case 408:
	case 409:
	case 499:
	case 504:
		return EXPORT_FAILING;
	case 429:
		/* No wait helps a new series while the tenant's others are alive. */
		return strstr(body, "series limit") ? EXPORT_REFUSED : EXPORT_THROTTLED;
	case 502:
	case 503:
		return EXPORT_OUTAGE;
	default:
		/* Pyroscope wraps some refusals, which then come under the code "unknown". */
		if (answer->status < 500 || strstr(body, "invalid_argument: ") ||
		    strstr(body, "series limit"))
			return EXPORT_REFUSED;
		return EXPORT_FAILING;
	}
}

static const char *member_text(yajl_val object, const char *key)
{
	yajl_val member = yajl_tree_get(object, (const char *[]){ key, NULL }, yajl_t_string);

	return member ? member->u.string : NULL;
}

/* Connect's {"code": ..., "message": ...} in words, or NULL. */
static char *read_error(const struct http_answer *answer)
{
	const char *body = answer->body;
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

const struct exporter pyroscope_exporter = {
	.name = "Pyroscope",
	.option = "push",
	/*
	 * A request holds one part. Of a request with several, some versions keep the good ones and
	 * others keep none, so that sending it again would either double or lose.
	 */
	.max_requests = 8,
	.bytes_per_second = 2 << 20,   /* uncompressed: half of what a tenant may send by default */
	.max_age_ns = 3570 * NS_PER_S, /* the rest of the hour is for the trip and the clocks */
	.max_age_text = "an hour",
	.state_size = sizeof(struct pyroscope),
	.init = init,
	.deinit = deinit,
	.encode = encode,
	.prepare = prepare,
	.classify = classify,
	.read_error = read_error,
};
