#include "http/client_library.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdbool.h>

#define LOOK_UP(name) has_all &= (libcurl.name = dlsym(library, "curl_" #name)) != NULL;

struct libcurl libcurl;

static int load_rc;
static struct error failure;

static void load(void)
{
	void *library = dlopen("libcurl.so.4", RTLD_NOW);
	bool has_all = true;

	if (!library)
		library = dlopen("libcurl-gnutls.so.4", RTLD_NOW);
	if (!library) {
		load_rc = error_set(&failure, -ELIBACC,
				    "cannot load libcurl.so.4 or %s. Install it: sudo apt install "
				    "libcurl4",
				    dlerror());
		return;
	}
	CURL_FUNCTIONS(LOOK_UP)
	if (!has_all)
		load_rc = error_set(&failure, -ELIBBAD,
				    "libcurl is too old: 7.66 or later is needed");
	else if (libcurl.global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
		load_rc = error_set(&failure, -ELIBBAD, "libcurl could not start");
}

int libcurl_load(struct error *err)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load);
	return load_rc < 0 ? error_set(err, load_rc, "%s", failure.text) : 0;
}
