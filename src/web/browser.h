/* Brings the user to a page that we serve. */
#pragma once

#include "http/entrance.h"

struct invitation {
	const struct http_listener *listener;
	FILE *to; /* gets the page's address */
	bool may_open_browser;
};

/* Prints the address, says how to reach it, and on a desktop may open it. */
int browser_invite(const struct invitation *invitation, const struct http_entrance *entrance,
		   const char *title, struct error *err);
