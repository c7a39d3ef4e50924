#include "http/entrance.h"

#include <netinet/in.h>

#include "base/file.h"
#include "http/secrets.h"
#include "os/caller.h"

void http_entrance_init(struct http_entrance *entrance, const struct http_listener *listener)
{
	AUTO_FREE char *origin = http_listener_url(listener);

	entrance->token = http_token_new();
	entrance->ticket = http_token_new();
	entrance->url = xasprintf("%s/?token=%s", origin, entrance->token);
	entrance->ticket_url =
		xasprintf("%s" HTTP_TICKET_PATH "?ticket=%s", origin, entrance->ticket);
}

void http_entrance_deinit(struct http_entrance *entrance)
{
	free(entrance->token);
	free(entrance->ticket);
	free(entrance->url);
	free(entrance->ticket_url);
}

/* One end of a connection, as /proc/net/tcp or tcp6 shows it. */
static char *end_of(int fd, __typeof__(getsockname) *get, bool *is_v6)
{
	union {
		struct sockaddr any;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	} end = { .v6 = { 0 } };
	const uint32_t *words = end.v6.sin6_addr.s6_addr32;

	get(fd, &end.any, &(socklen_t){ sizeof(end) });
	bool is_mapped = IN6_IS_ADDR_V4MAPPED(&end.v6.sin6_addr);

	*is_v6 = end.any.sa_family == AF_INET6 && !is_mapped;
	if (*is_v6)
		return xasprintf("%08X%08X%08X%08X:%04X", words[0], words[1], words[2], words[3],
				 ntohs(end.v6.sin6_port));
	return xasprintf("%08X:%04X", is_mapped ? words[3] : end.v4.sin_addr.s_addr,
			 ntohs(end.v4.sin_port));
}

/* Whether the client's socket is on this host, and is the caller's or root's. */
static bool is_own_client(int fd)
{
	bool is_v6;
	AUTO_FREE char *theirs = end_of(fd, getpeername, &is_v6);
	AUTO_FREE char *ours = end_of(fd, getsockname, &is_v6);
	/* 01 is "established". A socket that is closing shows as root's, whoever made it. */
	AUTO_FREE char *wanted = xasprintf(": %s %s 01 ", theirs, ours);
	AUTO_FREE char *table = file_read_text(is_v6 ? "/proc/net/tcp6" : "/proc/net/tcp");
	const char *row = table ? strstr(table, wanted) : NULL;
	int skipped = 0;

	/* The queues, the timer and the retransmits come before the uid. */
	if (!row || sscanf(row + strlen(wanted), "%*s %*s %*s%n", &skipped) < 0 || !skipped)
		return false;
	unsigned long uid = strtoul(row + strlen(wanted) + skipped, NULL, 10);

	return uid == 0 || uid == caller_uid();
}

void http_entrance_redeem(void *context, const struct http_request *request,
			  struct http_response *response)
{
	struct http_entrance *entrance = context;

	if (!http_token_matches(entrance->ticket, http_parameter(request, "ticket")) ||
	    !is_own_client(request->client_fd) ||
	    atomic_exchange(&entrance->is_ticket_spent, true)) {
		http_fail(response, HTTP_UNAUTHORIZED, HTTP_TOKEN_HINT);
		return;
	}
	http_redirect(response, entrance->url, "");
}
