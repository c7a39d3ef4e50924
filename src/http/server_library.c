#include "http/server_library.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>

#define LIBRARY "libmicrohttpd.so.12"
#define LOOK_UP(name) has_all &= (mhd.name = dlsym(library, "MHD_" #name)) != NULL;
#define LOOK_UP_TLS(name) mhd.name = dlsym(library, #name);

struct mhd mhd;

int mhd_load(struct error *err)
{
	static bool has_all;

	/* A server's threads may be using the table. */
	if (has_all)
		return 0;
	void *library = dlopen(LIBRARY, RTLD_NOW);

	if (!library)
		return error_set(err, -ELIBACC, "%s. Install it: sudo apt install libmicrohttpd12",
				 dlerror());
	has_all = true;
	MHD_FUNCTIONS(LOOK_UP)
	TLS_FUNCTIONS(LOOK_UP_TLS)
	return has_all ? 0 : error_set(err, -ELIBBAD, LIBRARY " is too old");
}
