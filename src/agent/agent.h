/* Samples a host in windows for as long as it runs, stores them, and answers over HTTP. */
#pragma once

#include "base/error.h"
#include "http/listener.h"
#include "http/token_file.h"
#include "profile/profile.h"
#include "sampler/sampler.h"

struct agent_label {
	char *key, *value;
};

/* It must outlive the agent. Only `hz`, `interval_ns` and `duration_ns` are needed. */
struct agent_options {
	const char *cgroup;	  /* NULL for our pid namespace */
	const char *drivers_file; /* as for drivers_load() */
	enum sampler_kind sampler;
	uint32_t hz;
	uint64_t interval_ns, duration_ns;
	uint32_t runtimes_left_out; /* by RUNTIME_BIT() */
	bool timeline, off_cpu, shows_interpreter_frames;
	bool skips_names;		/* of user frames, which is most of the cost */
	VEC(struct agent_label) labels; /* `host` is the host's name unless it is among them */

	const char *folder;
	uint64_t retain_ns, max_disk; /* 0 for what the folder remembers */

	const struct http_listener *listener;
	const char *token, *tls_cert, *tls_key; /* as in struct http_options */
	struct http_secret_files secret_files;

	/* Gets each window with its names, on a thread of the agent's. Returns false to stop it. */
	bool (*take_window)(void *context, const struct profile *window);
	/* These are called on any thread. */
	void (*more_metrics)(void *context, FILE *to); /* see agent/metrics.h */
	void (*log)(void *context, const char *line);
	void *context;
};

/* Whether a label's key is ctprof's own, and so cannot be given. */
bool agent_label_is_reserved(const char *key);

struct agent;

/* Signals that `stop_fd` will stand for must be blocked by now: this starts threads. */
int agent_open(const struct agent_options *options, struct agent **out, struct error *err);

/*
 * Until `stop_fd` is readable. It then finishes the open windows, and returns how many windows it
 * could not store in the end. It can only be freed afterwards.
 */
size_t agent_run(struct agent *agent, int stop_fd);

/* For an agent with a folder: how long it keeps windows there, and how many bytes of them. */
void agent_limits(const struct agent *agent, uint64_t *retain_ns, uint64_t *max_disk);

void agent_free(struct agent *agent);
DEFINE_AUTO(agent_free, struct agent *)
