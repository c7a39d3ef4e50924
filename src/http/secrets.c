#include "http/secrets.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/random.h>

#include "base/file.h"
#include "base/input.h"
#include "base/text.h"
#include "os/log.h"

/* Servers refuse much longer headers. */
#define MAX_LENGTH 8192

char *http_token_new(void)
{
	uint8_t bytes[16];

	if (getentropy(bytes, sizeof(bytes)) < 0)
		abort();
	return text_from_bytes_hex(bytes, sizeof(bytes));
}

bool http_token_matches(const char *token, const char *given)
{
	size_t length = strlen(token);
	volatile unsigned char difference = 0;

	if (!given || strlen(given) != length)
		return false;
	for (size_t i = 0; i < length; i++)
		difference |= token[i] ^ given[i];
	return !difference;
}

static int check(const char *text, struct error *err)
{
	if (strlen(text) > MAX_LENGTH)
		return error_set(err, -EINVAL, "it is longer than %d bytes", MAX_LENGTH);
	for (; *text; text++)
		if (iscntrl((unsigned char)*text))
			return error_set(err, -EINVAL, "it holds a control character");
	return 0;
}

static int read_line(struct input *input, char **token, struct error *err)
{
	AUTO_FREE char *found = NULL;
	struct input_line line = { 0 };
	int rc = 0;

	while (rc == 0 && input_next_line(input, &line)) {
		const char *text = text_trim(line.text);

		if (*text && found)
			return error_set(err, -EINVAL, "it must hold one line, and has more");
		if (*text && (rc = check(text, err)) == 0)
			found = xstrdup(text);
	}
	rc = rc ?: input_status(input, err);
	if (rc < 0)
		return rc;
	if (!found)
		return error_set(err, -EINVAL, "it is empty");
	*token = TAKE(found);
	return 0;
}

int http_token_read(const char *path, char **token, struct error *err)
{
	AUTO(input_free) struct input *input = NULL;
	int rc = input_open(path, &input, err);

	if (rc == 0)
		rc = read_line(input, token, err);
	if (rc < 0)
		return error_set(err, rc, "cannot take a secret from %s: %s", input_name(path),
				 err->text);
	return 0;
}

bool http_secret_is_renewable(const char *path)
{
	struct stat status;

	return path && strcmp(path, "-") != 0 && stat(path, &status) == 0 &&
	       S_ISREG(status.st_mode);
}

static int read_pem(const char *path, char **text, struct error *err)
{
	AUTO_CLOSE int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;

	if (path && (fd < 0 || !(*text = file_read_fd(fd, HTTP_MAX_PEM_SIZE, NULL))))
		return error_from_errno(err, "cannot read %s", path);
	return 0;
}

int http_secrets_read(struct http_secrets *secrets, struct error *err)
{
	const char *token_file = secrets->token_file;
	int rc = token_file ? http_token_read(token_file, &secrets->token, err) : 0;
	struct stat status;

	if (rc == 0 && token_file && stat(token_file, &status) == 0 && (status.st_mode & S_IROTH))
		say("Every user can read %s, and so the profiles. `chmod o-r` fixes that.",
		    token_file);
	rc = rc ?: read_pem(secrets->tls_cert_file, &secrets->tls_cert, err);
	rc = rc ?: read_pem(secrets->tls_key_file, &secrets->tls_key, err);
	if (!http_secret_is_renewable(token_file))
		secrets->token_file = NULL;
	if (!http_secret_is_renewable(secrets->tls_cert_file) ||
	    !http_secret_is_renewable(secrets->tls_key_file))
		secrets->tls_cert_file = secrets->tls_key_file = NULL;
	return rc;
}

void http_secrets_deinit(struct http_secrets *secrets)
{
	free(secrets->token);
	free(secrets->tls_cert);
	free(secrets->tls_key);
}
