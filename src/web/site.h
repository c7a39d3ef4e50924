/* The viewer's server: the page, and the answers to its requests. */
#pragma once

#include "web/browser.h"
#include "web/dataset.h"

/* Until a signal asks it to end. */
int site_serve(const struct datasets *datasets, const struct invitation *invitation,
	       struct error *err);
