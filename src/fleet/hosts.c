#include "fleet/hosts.h"

#include <ctype.h>
#include <errno.h>

#include "base/input.h"
#include "base/text.h"
#include "fleet/request.h"
#include "os/output.h"

#define MAX_ADDRESS_LENGTH 2048
#define FORMS "Write HOST:PORT, [IPV6]:PORT or a URL"

void hosts_deinit(struct hosts *hosts)
{
	vec_for_each(host, &hosts->list) {
		free(host->name);
		http_url_deinit(&host->url);
	}
	vec_free(&hosts->list);
	pool_deinit(&hosts->urls);
}

/* An address is SCHEME, CREDENTIALS@, and then this. Only this is always there. */
struct address {
	int scheme_length;
	const char *place;
};

static struct address split_address(const char *text)
{
	const char *slashes = strstr(text, "://"), *at = strrchr(text, '@');
	const char *start = slashes && (!at || slashes < at) ? slashes + 3 : text;

	return (struct address){ (int)(start - text), at ? at + 1 : start };
}

static int check_form(const char *text, struct address address, struct error *err)
{
	const char *start = text + address.scheme_length, *place = address.place;

	if (strlen(text) > MAX_ADDRESS_LENGTH)
		return error_set(err, -EINVAL, "it is too long");
	for (const char *at = place; *at; at++)
		if (*at <= ' ' || *at > '~')
			return error_set(err, -EINVAL, "it holds a character that no address has");
	if (start + strcspn(start, "/?#") < place)
		return error_set(err, -EINVAL, "percent-encode its credentials");
	if (strpbrk(place, "?#"))
		return error_set(err, -EINVAL, "it cannot have a query or a fragment");
	if (*place == '/' || (!address.scheme_length && strchr(place, '/')))
		return error_set(err, -EINVAL, "it is no address. " FORMS ", or @FILE for a list");
	if (*place == ':' ||
	    (!address.scheme_length && *place != '[' && strchr(place, ':') != strrchr(place, ':')))
		return error_set(err, -EINVAL, "it is no address. " FORMS);
	return 0;
}

static void cut_suffix(char *text, const char *suffix)
{
	while (text_ends_with(text, suffix))
		text[strlen(text) - strlen(suffix)] = '\0';
}

static int parse_url(const char *text, struct address address, struct http_url *url,
		     struct error *err)
{
	AUTO_FREE char *whole = xasprintf("%s%s", address.scheme_length ? "" : "http://", text);
	int rc = http_url_parse(whole, url, err);

	if (rc < 0)
		return rc;
	if (!address.scheme_length && !url->has_port)
		return error_set(err, -EINVAL,
				 "it has no port. Write HOST:PORT, as in the agent's --listen");
	/* People paste the address that they give to pprof. */
	cut_suffix(url->text, "/");
	cut_suffix(url->text, REQUEST_ROUTE);
	if (text_ends_with(url->text, ":0"))
		return error_set(err, -EINVAL, "the port must be a number from 1 to 65535");
	return 0;
}

static bool is_new(struct hosts *hosts, const char *url)
{
	AUTO_FREE char *key = xstrdup(url);
	uint32_t before = pool_count(&hosts->urls);

	for (char *at = key + split_address(key).scheme_length; *at && *at != '/'; at++)
		*at = (char)tolower(*at);
	return pool_intern_text(&hosts->urls, key) > before;
}

static int add_address(struct hosts *hosts, const char *text, struct error *err)
{
	SCOPED(http_url_deinit) struct http_url url = { 0 };
	struct address address = split_address(text);
	int rc = check_form(text, address, err) ?: parse_url(text, address, &url, err);

	if (rc < 0 || !is_new(hosts, url.text))
		return rc;
	if (hosts->list.count == MAX_HOSTS)
		return error_set(err, -EINVAL, "the limit is %d hosts", MAX_HOSTS);
	vec_push(&hosts->list,
		 (struct host){ xasprintf("%.*s%s", address.scheme_length, text, address.place),
				url });
	url = (struct http_url){ 0 };
	return 0;
}

/* Spreadsheets quote their cells. */
static char *unquoted(char *word)
{
	size_t length = strlen(word);

	if (length < 2 || !strchr("\"'", *word) || word[length - 1] != *word)
		return word;
	word[length - 1] = '\0';
	return word + 1;
}

/* Where a password may have been cut in two, no part of the text is safe to show. */
static int add_words(struct hosts *hosts, char *text, bool may_hold_secrets, struct error *err)
{
	for (char *word; (word = strsep(&text, ", \t\r\n"));) {
		word = unquoted(word);
		int rc = *word ? add_address(hosts, word, err) : 0;

		if (rc == -EINVAL && may_hold_secrets)
			return error_set(err, rc,
					 "an address (not shown, as credentials are near): %s",
					 err->text);
		if (rc < 0)
			return rc == -EINVAL ? error_set(err, rc, "\"%.200s\": %s", word, err->text)
					     : rc;
	}
	return 0;
}

static void cut_comment(char *line)
{
	for (char *at = line; *at; at++)
		if (*at == '#' && (at == line || strchr(", \t", at[-1]))) {
			*at = '\0';
			return;
		}
}

static int add_file(struct hosts *hosts, const char *path, struct error *err)
{
	AUTO(input_free) struct input *input = NULL;
	struct input_line line = { 0 };
	int rc = input_open(path, &input, err);

	while (!rc && input_next_line(input, &line)) {
		bool may_hold_secrets = strchr(line.text, '@');

		/* It is then a token file too. */
		if (may_hold_secrets)
			output_inherit(path);
		cut_comment(line.text);
		rc = add_words(hosts, line.text, may_hold_secrets, err);
		if (rc < 0)
			return error_set(err, rc, "%s, line %zu: %s", input_name(path), line.number,
					 err->text);
	}
	rc = rc ?: input_status(input, err);
	return rc < 0 ? error_set(err, rc, "cannot read %s: %s", input_name(path), err->text) : 0;
}

int hosts_add(struct hosts *hosts, const char *list, struct error *err)
{
	AUTO_FREE char *copy = xstrdup(list);
	bool may_hold_secrets = *list && strchr(list + 1, '@');
	int rc = 0;

	for (char *rest = copy, *item; !rc && (item = strsep(&rest, ","));) {
		item = text_trim(item);
		rc = *item == '@' ? add_file(hosts, item + 1, err)
				  : add_words(hosts, item, may_hold_secrets, err);
	}
	return rc;
}
