/* A server that holds nothing but pprof's web UI. */
#include "http/server.h"
#include "os/log.h"
#include "os/signals.h"
#include "web/browser.h"
#include "web/pprof/ui.h"

struct pprof_site {
	struct http_entrance entrance;
	struct pprof_ui *ui;
	struct http_server *server;
};

static void pprof_site_deinit(struct pprof_site *site)
{
	http_server_free(site->server);
	pprof_ui_free(site->ui);
	http_entrance_deinit(&site->entrance);
}

static void redeem_ticket(void *site, const struct http_request *request,
			  struct http_response *response)
{
	http_entrance_redeem(&((struct pprof_site *)site)->entrance, request, response);
}

static void ask_pprof(void *context, const struct http_request *request,
		      struct http_response *response)
{
	struct pprof_site *site = context;
	AUTO_FREE char *prefix = xasprintf("/%s", site->entrance.token);

	pprof_ui_answer(site->ui, prefix, request->path, request, response);
}

static const struct http_route routes[] = {
	{ .path = HTTP_TICKET_PATH, .handle = redeem_ticket, .is_open = true },
	{ .handle = ask_pprof, .takes_post = true, .takes_delete = true },
};

int pprof_serve_on(const struct pprof_input *input, const struct invitation *invitation,
		   int signal_fd, struct error *err)
{
	SCOPED(pprof_site_deinit) struct pprof_site site = { 0 };

	http_entrance_init(&site.entrance, invitation->listener);
	struct http_options options = { routes,
					&site,
					{ .token = site.entrance.token },
					HTTP_TOKEN_HINT,
					.serves_browsers = true };
	int rc = pprof_check_servable(err) ?: pprof_ui_start(input, &site.ui, err);

	rc = rc ?: http_server_start(invitation->listener, &options, &site.server, err);
	if (rc < 0)
		return rc;
	if (!pprof_has_graphviz())
		say("pprof's Graph view needs Graphviz. Its flame graph does not.");
	say("Starting pprof.");
	if (pprof_ui_await(site.ui, PPROF_SERVING, signal_fd) && !pprof_ui_has_ended(site.ui))
		rc = browser_invite(invitation, &site.entrance, "pprof", err);
	if (rc == 0 && pprof_ui_await(site.ui, PPROF_ENDED, signal_fd) &&
	    pprof_ui_has_ended(site.ui))
		return pprof_ui_result(site.ui, err);
	signals_take(signal_fd);
	return rc;
}

int pprof_serve(const char *profile_path, int signal_fd, struct error *err)
{
	SCOPED(http_listener_deinit) struct http_listener listener = { .fd = -1 };
	struct pprof_input input = { .path = profile_path };
	struct invitation invitation = { &listener, stderr, .may_open_browser = true };
	struct http_address any_port;

	http_address_parse("0", &any_port);
	return http_listen(&any_port, &listener, err)
		       ?: pprof_serve_on(&input, &invitation, signal_fd, err);
}
