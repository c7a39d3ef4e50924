#include "http/listener.h"

#include <arpa/inet.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/parse.h"

#define LOOPBACK "127.0.0.1"

DEFINE_AUTO(freeaddrinfo, struct addrinfo *)

/* HOST or [IPV6], each with or without :PORT. */
static bool split_address(const char *text, struct http_address *address)
{
	bool has_brackets = *text == '[';
	const char *host = text + has_brackets;
	size_t length = strcspn(host, has_brackets ? "]" : ":");
	uint64_t port = 0;

	if (length >= sizeof(address->host) || (has_brackets && !host[length]))
		return false;
	const char *rest = host + length + has_brackets;

	if (*rest && (*rest != ':' || !parse_number(rest + 1, 0, UINT16_MAX, &port)))
		return false;
	*address = (struct http_address){ .port = port };
	memcpy(address->host, host, length);
	return true;
}

bool http_address_parse(const char *text, struct http_address *address)
{
	bool is_port = !text[strspn(text, "0123456789")];
	AUTO_FREE char *whole = xasprintf("%s%s", is_port ? ":" : "", text);

	if (!split_address(whole, address))
		return false;
	if (!*address->host)
		snprintf(address->host, sizeof(address->host), LOOPBACK);
	return true;
}

enum host_kind {
	HOST_NAME,
	HOST_LOOPBACK,
	HOST_WILDCARD,
	HOST_OTHER_ADDRESS,
};

static enum host_kind kind_of(const char *host)
{
	struct in6_addr v6;
	struct in_addr v4;

	if (inet_pton(AF_INET, host, &v4) == 1) {
		if (ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET)
			return HOST_LOOPBACK;
		return v4.s_addr ? HOST_OTHER_ADDRESS : HOST_WILDCARD;
	}
	if (inet_pton(AF_INET6, host, &v6) != 1)
		return strcasecmp(host, "localhost") != 0 ? HOST_NAME : HOST_LOOPBACK;
	if (IN6_IS_ADDR_LOOPBACK(&v6))
		return HOST_LOOPBACK;
	return IN6_IS_ADDR_UNSPECIFIED(&v6) ? HOST_WILDCARD : HOST_OTHER_ADDRESS;
}

/* Returns the socket, or -1 with errno set. */
static int open_socket(const struct addrinfo *at)
{
	AUTO_CLOSE int fd = socket(at->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
	    bind(fd, at->ai_addr, at->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0)
		return -1;
	return take_fd(&fd);
}

static int note_what_is_bound(struct http_listener *listener, struct error *err)
{
	struct sockaddr_storage bound;
	socklen_t size = sizeof(bound);
	char host[NI_MAXHOST], port[NI_MAXSERV];

	if (getsockname(listener->fd, (struct sockaddr *)&bound, &size) < 0 ||
	    getnameinfo((struct sockaddr *)&bound, size, host, sizeof(host), port, sizeof(port),
			NI_NUMERICHOST | NI_NUMERICSERV) != 0)
		return error_from_errno(err, "cannot tell where the server listens");
	listener->address.port = strtoul(port, NULL, 10);
	listener->is_loopback = kind_of(host) == HOST_LOOPBACK;
	if (kind_of(host) == HOST_WILDCARD)
		gethostname(listener->address.host, sizeof(listener->address.host) - 1);
	return 0;
}

int http_listen(const struct http_address *address, struct http_listener *listener,
		struct error *err)
{
	const struct addrinfo wanted = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV };
	AUTO_FREE char *port = xasprintf("%u", address->port);
	AUTO(freeaddrinfo) struct addrinfo *found = NULL;
	int failure = getaddrinfo(address->host, port, &wanted, &found);

	if (failure)
		return error_set(err, -EINVAL, "cannot listen on %s: %s", address->host,
				 gai_strerror(failure));
	*listener = (struct http_listener){ .fd = -1, .address = *address };
	for (const struct addrinfo *at = found; at && listener->fd < 0; at = at->ai_next)
		listener->fd = open_socket(at);
	if (listener->fd < 0)
		return error_from_errno(err, "cannot listen on %s, port %s", address->host, port);
	return note_what_is_bound(listener, err);
}

void http_listener_deinit(struct http_listener *listener)
{
	close_fd_at(&listener->fd);
}

char *http_listener_url(const struct http_listener *listener)
{
	const struct http_address *address = &listener->address;

	return xasprintf(strchr(address->host, ':') ? "http://[%s]:%u" : "http://%s:%u",
			 address->host, address->port);
}

bool http_listener_is_named(const struct http_listener *listener, const char *header)
{
	struct http_address asked;

	if (!header || !split_address(header, &asked))
		return false;
	enum host_kind kind = kind_of(asked.host);

	return kind == HOST_LOOPBACK || !strcasecmp(asked.host, listener->address.host) ||
	       (kind != HOST_NAME && !listener->is_loopback);
}
