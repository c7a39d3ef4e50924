/* Where requests go, and with which headers and credentials. */
#pragma once

#include "export/export.h"
#include "http/client.h"

/* All zeros is an empty one. */
struct push_target {
	struct http_url given;
	char *url;   /* of the push method */
	char *shown; /* for messages: without credentials or a query */
	char *tenant_header, *auth_file, *ca_file;
	char *credentials; /* the line of `auth_file` */
};

/* Checks the URL, the tenant, and that credentials would not go in clear. It reads no file. */
int push_target_init(struct push_target *target, const struct push_options *options,
		     struct error *err);
void push_target_deinit(struct push_target *target);

/* Reads the credentials for the first time, and checks that the CA file can be read. */
int push_target_load(struct push_target *target, struct error *err);

/* Reads them again. Returns 1 if they have changed. After an error, the old ones stay. */
int push_target_refresh(struct push_target *target, struct error *err);

/* The password or token, or NULL. */
const char *push_target_secret(const struct push_target *target);

/* `body` must outlast the call. */
int push_target_post(const struct push_target *target, struct http_client *client, const void *body,
		     size_t size, void *tag, struct error *err);
