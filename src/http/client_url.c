#include "http/client_url.h"

#include <arpa/inet.h>
#include <ctype.h>

#include "base/memory.h"
#include "http/libraries.h"

static void free_parsed(CURLU *parsed)
{
	libcurl.url_cleanup(parsed);
}
DEFINE_AUTO(free_parsed, CURLU *)

static char *get_part(CURLU *parsed, CURLUPart which, unsigned flags)
{
	char *part = NULL;

	if (libcurl.url_get(parsed, which, &part, flags) != CURLUE_OK)
		return NULL;
	char *copy = xstrdup(part);

	libcurl.free(part);
	return copy;
}

static bool is_loopback(const char *host)
{
	struct in_addr v4;
	struct in6_addr v6;

	if (inet_pton(AF_INET, host, &v4) == 1)
		return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET;
	if (host[0] != '[')
		return !strcasecmp(host, "localhost");
	AUTO_FREE char *bare = xstrndup(host + 1, strcspn(host + 1, "]"));

	return inet_pton(AF_INET6, bare, &v6) == 1 &&
	       (IN6_IS_ADDR_LOOPBACK(&v6) ||
		(IN6_IS_ADDR_V4MAPPED(&v6) && v6.s6_addr[12] == IN_LOOPBACKNET));
}

static void take_credentials(CURLU *parsed, struct http_url *url)
{
	url->user = get_part(parsed, CURLUPART_USER, CURLU_URLDECODE);
	url->password = get_part(parsed, CURLUPART_PASSWORD, CURLU_URLDECODE);
	if (url->user || url->password) {
		url->user = url->user ?: xstrdup("");
		url->password = url->password ?: xstrdup("");
	}
	libcurl.url_set(parsed, CURLUPART_USER, NULL, 0);
	libcurl.url_set(parsed, CURLUPART_PASSWORD, NULL, 0);
}

int http_url_parse(const char *text, struct http_url *url, struct error *err)
{
	int rc = libcurl_load(err);

	*url = (struct http_url){ .is_tls = !strncasecmp(text, "https://", 8) };
	if (rc < 0)
		return rc;
	if (!url->is_tls && strncasecmp(text, "http://", 7) != 0)
		return error_set(err, -EINVAL, "a URL must start with http:// or https://");
	AUTO(free_parsed) CURLU *parsed = libcurl.url();

	if (!parsed)
		abort();
	CURLUcode code = libcurl.url_set(parsed, CURLUPART_URL, text, 0);

	if (code == CURLUE_BAD_PORT_NUMBER)
		return error_set(err, -EINVAL, "the port must be a number from 1 to 65535");
	AUTO_FREE char *host = code == CURLUE_OK ? get_part(parsed, CURLUPART_HOST, 0) : NULL;

	if (!host)
		return error_set(err, -EINVAL, "not a valid address");
	AUTO_FREE char *port = get_part(parsed, CURLUPART_PORT, 0);

	take_credentials(parsed, url);
	libcurl.url_set(parsed, CURLUPART_FRAGMENT, NULL, 0);
	url->text = get_part(parsed, CURLUPART_URL, 0);
	url->is_loopback = is_loopback(host);
	url->has_port = port != NULL;
	if (!url->text)
		abort();
	return 0;
}

void http_url_deinit(struct http_url *url)
{
	free(url->text);
	free(url->user);
	free(url->password);
	*url = (struct http_url){ 0 };
}

char *http_url_escape(const char *text)
{
	char *escaped = xcalloc(3 * strlen(text) + 1, 1), *out = escaped;

	for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
		if (*at < 0x80 && (isalnum(*at) || strchr("-._~", *at)))
			*out++ = (char)*at;
		else
			out += sprintf(out, "%%%02X", *at);
	}
	return escaped;
}
