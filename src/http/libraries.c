#include "http/libraries.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>

#define MHD_LIBRARY "libmicrohttpd.so.12"
#define LOOK_UP_MHD(name) has_all &= (mhd.name = dlsym(library, "MHD_" #name)) != NULL;
#define LOOK_UP_TLS(name) mhd.name = dlsym(library, #name);
#define LOOK_UP_CURL(name) has_all &= (libcurl.name = dlsym(library, "curl_" #name)) != NULL;

struct mhd mhd;
struct libcurl libcurl;

int mhd_load(struct error *err)
{
	static bool has_all;

	/* A server's threads may be using the table. */
	if (has_all)
		return 0;
	void *library = dlopen(MHD_LIBRARY, RTLD_NOW);

	if (!library)
		return error_set(err, -ELIBACC, "%s. Install it: sudo apt install libmicrohttpd12",
				 dlerror());
	has_all = true;
	MHD_FUNCTIONS(LOOK_UP_MHD)
	TLS_FUNCTIONS(LOOK_UP_TLS)
	return has_all ? 0 : error_set(err, -ELIBBAD, MHD_LIBRARY " is too old");
}

static int curl_rc;
static struct error curl_failure;

static void load_curl(void)
{
	void *library = dlopen("libcurl.so.4", RTLD_NOW);
	bool has_all = true;

	if (!library)
		library = dlopen("libcurl-gnutls.so.4", RTLD_NOW);
	if (!library) {
		curl_rc = error_set(&curl_failure, -ELIBACC,
				    "cannot load libcurl.so.4 or %s. Install it: sudo apt install "
				    "libcurl4",
				    dlerror());
		return;
	}
	CURL_FUNCTIONS(LOOK_UP_CURL)
	if (!has_all)
		curl_rc = error_set(&curl_failure, -ELIBBAD,
				    "libcurl is too old: 7.66 or later is needed");
	else if (libcurl.global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
		curl_rc = error_set(&curl_failure, -ELIBBAD, "libcurl could not start");
}

int libcurl_load(struct error *err)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load_curl);
	return curl_rc < 0 ? error_set(err, curl_rc, "%s", curl_failure.text) : 0;
}
