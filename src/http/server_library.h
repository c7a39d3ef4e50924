/*
 * libmicrohttpd, loaded on request. It brings GnuTLS, which would slow the start of every command
 * and symbol worker, and which a host that only records need not have.
 */
#pragma once

#include <gnutls/gnutls.h>
#include <microhttpd.h>

#include "base/error.h"

#define MHD_FUNCTIONS(X)                                                                           \
	X(start_daemon)                                                                            \
	X(stop_daemon)                                                                             \
	X(lookup_connection_value)                                                                 \
	X(get_connection_info)                                                                     \
	X(set_connection_option)                                                                   \
	X(get_connection_values)                                                                   \
	X(basic_auth_get_username_password)                                                        \
	X(free)                                                                                    \
	X(create_response_from_buffer_with_free_callback)                                          \
	X(add_response_header)                                                                     \
	X(queue_response)                                                                          \
	X(destroy_response)

/* Of the GnuTLS that it has loaded. They are NULL if it was built without TLS. */
#define TLS_FUNCTIONS(X)                                                                           \
	X(gnutls_certificate_allocate_credentials)                                                 \
	X(gnutls_certificate_free_credentials)                                                     \
	X(gnutls_certificate_set_x509_key_mem)                                                     \
	X(gnutls_credentials_set)                                                                  \
	X(gnutls_strerror)

#define MHD_MEMBER(name) __typeof__(MHD_##name) *name;
#define TLS_MEMBER(name) __typeof__(name) *(name);

/* mhd.start_daemon is MHD_start_daemon, and so on, once mhd_load() has succeeded. */
extern struct mhd {
	MHD_FUNCTIONS(MHD_MEMBER)
	TLS_FUNCTIONS(TLS_MEMBER)
} mhd;

int mhd_load(struct error *err);
