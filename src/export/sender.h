/* The thread that empties the spool: paced, a few requests at a time, and backing off. */
#pragma once

#include "export/endpoint.h"
#include "export/spool.h"

struct push_sender;

/* The target is the thread's alone from here on. All three must outlast it. */
int push_sender_start(struct push_target *target, struct spool *spool, struct push_report *report,
		      struct push_sender **out, struct error *err);

/* The spool has something new. */
void push_sender_wake(struct push_sender *sender);

/* Sends what it can in three seconds, and returns sooner if that is all, or the server is away. */
void push_sender_free(struct push_sender *sender);
