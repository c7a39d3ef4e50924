/* The two ways in which `ctprof view` stays running. Each returns when a signal asks it to. */
#pragma once

#include "http/listener.h"
#include "web/subject.h"

/* Prints the page's address, and on a desktop may open it. */
int view_launch_site(const struct subjects *subjects, const struct http_listener *listener,
		     bool may_open_browser, struct error *err);

/* pprof's web UI, on temporary files. */
int view_launch_pprof(const struct subjects *subjects, struct error *err);
