/* libcurl, loaded on request, for the reasons in server_library.h. */
#pragma once

#include <curl/curl.h>

#include "base/error.h"

#define CURL_FUNCTIONS(X)                                                                          \
	X(global_init)                                                                             \
	X(free)                                                                                    \
	X(easy_init)                                                                               \
	X(easy_setopt)                                                                             \
	X(easy_getinfo)                                                                            \
	X(easy_strerror)                                                                           \
	X(easy_cleanup)                                                                            \
	X(multi_init)                                                                              \
	X(multi_add_handle)                                                                        \
	X(multi_remove_handle)                                                                     \
	X(multi_perform)                                                                           \
	X(multi_poll)                                                                              \
	X(multi_info_read)                                                                         \
	X(multi_cleanup)                                                                           \
	X(slist_append)                                                                            \
	X(slist_free_all)                                                                          \
	X(url)                                                                                     \
	X(url_set)                                                                                 \
	X(url_get)                                                                                 \
	X(url_cleanup)

/* These are macros that check a direct call's arguments, and would also expand in ours. */
#undef curl_easy_setopt
#undef curl_easy_getinfo

#define CURL_MEMBER(name) __typeof__(curl_##name) *name;

/* libcurl.easy_init is curl_easy_init, and so on, once libcurl_load() has succeeded. */
extern struct libcurl {
	CURL_FUNCTIONS(CURL_MEMBER)
} libcurl;

/* Any thread may call it, any number of times. */
int libcurl_load(struct error *err);
