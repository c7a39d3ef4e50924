/*
 * A TCP port that only we can reach, for a child that would listen on loopback and ask for no
 * password. The child gets a network namespace of its own. Where that is forbidden, as in most
 * containers, its listen() gets a socket of ours, which takes only segments signed with a random
 * key.
 */
#pragma once

#include <netinet/in.h>

#include "os/child.h"

struct private_port {
	struct sockaddr_in address;
	int client_fd;		   /* the one socket that reaches it */
	int listener_fd, calls_fd; /* -1 with a namespace */
};

#define PRIVATE_PORT_NONE                                                                          \
	((struct private_port){ .client_fd = -1, .listener_fd = -1, .calls_fd = -1 })

/* Finds the way that works here, or fails with why none does. It must come first. */
int private_port_check(struct error *err);

/* What the child is to listen on, as HOST:PORT. */
const char *private_port_address(void);

/* Runs the child behind the port. `options` must have no `enter`. */
int private_port_launch(struct child_options options, struct child *child,
			struct private_port *port, struct error *err);
void private_port_deinit(struct private_port *port);

/* To be called whenever `calls_fd` is readable. */
void private_port_attend(const struct private_port *port);

/* Connects `client_fd` anew. Returns false while nothing listens. */
bool private_port_connect(const struct private_port *port);
void private_port_disconnect(const struct private_port *port);
