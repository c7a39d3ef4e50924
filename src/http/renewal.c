#include "http/renewal.h"

#include <stdatomic.h>
#include <string.h>

#include "os/log.h"
#include "os/open.h"

void http_renewal_deinit(struct http_renewal *renewal)
{
	vec_for_each(credentials, &renewal->credentials)
		mhd.gnutls_certificate_free_credentials(*credentials);
	vec_free(&renewal->credentials);
	free(renewal->tried_cert);
	free(renewal->tried_key);
}

/* Removing the file is a way to revoke the token, so the old one does not stand in. */
char *http_renewal_token(struct http_renewal *renewal)
{
	const struct http_secrets *files = renewal->files;
	char *token = NULL;
	struct error err;
	bool lacks_token = http_token_read(files->token_file, &token, &err) < 0;

	if (atomic_exchange(&renewal->lacks_token, lacks_token) == lacks_token)
		return token;
	if (lacks_token)
		say_prefixed("%s. No client gets in until that is fixed.", err.text);
	else
		say_prefixed("%s holds a token again.", files->token_file);
	return token;
}

static gnutls_datum_t datum_of(char *text)
{
	return (gnutls_datum_t){ (unsigned char *)text, strlen(text) };
}

/* The two files are replaced one after the other, and GnuTLS refuses a pair that does not match. */
static void load_pair(struct http_renewal *renewal, bool is_first)
{
	const struct http_secrets *files = renewal->files;
	gnutls_datum_t cert = datum_of(renewal->tried_cert), key = datum_of(renewal->tried_key);
	gnutls_certificate_credentials_t credentials;

	if (mhd.gnutls_certificate_allocate_credentials(&credentials) < 0)
		abort();
	int rc = mhd.gnutls_certificate_set_x509_key_mem(credentials, &cert, &key,
							 GNUTLS_X509_FMT_PEM);

	if (rc < 0) {
		mhd.gnutls_certificate_free_credentials(credentials);
		say_prefixed(
			"The earlier certificate stays in use, since %s and %s are no pair: %s",
			files->tls_cert_file, files->tls_key_file, mhd.gnutls_strerror(rc));
	} else {
		vec_push(&renewal->credentials, credentials);
		if (!is_first)
			say_prefixed("The new certificate in %s is in use.", files->tls_cert_file);
	}
}

void http_renewal_certify(struct http_renewal *renewal, gnutls_session_t session)
{
	AUTO_FREE char *cert =
		file_read_regular(renewal->files->tls_cert_file, HTTP_MAX_PEM_SIZE) ?: xstrdup("");
	AUTO_FREE char *key =
		file_read_regular(renewal->files->tls_key_file, HTTP_MAX_PEM_SIZE) ?: xstrdup("");
	bool is_first = !renewal->tried_cert;

	if (is_first || strcmp(cert, renewal->tried_cert) != 0 ||
	    strcmp(key, renewal->tried_key) != 0) {
		free(renewal->tried_cert);
		free(renewal->tried_key);
		renewal->tried_cert = TAKE(cert);
		renewal->tried_key = TAKE(key);
		load_pair(renewal, is_first);
	}
	if (renewal->credentials.count)
		mhd.gnutls_credentials_set(
			session, GNUTLS_CRD_CERTIFICATE,
			renewal->credentials.items[renewal->credentials.count - 1]);
}
