/* Keeps `ctprof view` serving its page, until a signal asks it to end. */
#pragma once

#include "web/browser.h"
#include "web/dataset.h"

int view_launch_site(const struct datasets *datasets, const struct invitation *invitation,
		     struct error *err);
