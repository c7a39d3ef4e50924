#include "cli/monitor_local.h"

#include <sys/utsname.h>

#include "agent/agent.h"
#include "base/file.h"

static bool take_window(void *context, const struct profile *window)
{
	const struct local_watch *watch = context;
	SCOPED(usage_deinit) struct usage usage = { 0 };
	struct utsname system = { 0 };
	struct host_status host = { .name = system.nodename };

	/* The window that a signal cut short is no round. */
	if (fd_is_readable(watch->stop_fd))
		return false;
	uname(&system);
	if (usage_read(&usage, window, watch->wants_hot_spots, &host.error) < 0)
		host.state = HOST_DOWN;
	host.usage = usage;
	return watch->take_round(watch->context, &host, window);
}

int monitor_local_run(struct local_watch *watch, struct error *err)
{
	struct agent_options options = {
		.cgroup = watch->cgroup,
		.drivers_file = watch->drivers_file,
		.hz = watch->hz,
		.interval_ns = watch->duration_ns,
		.duration_ns = watch->duration_ns,
		.skips_symbolizing = !watch->wants_hot_spots,
		.take_window = take_window,
		.context = watch,
	};
	AUTO(agent_free) struct agent *agent = NULL;
	int rc = agent_open(&options, &agent, err);

	if (rc < 0)
		return rc;
	watch->begin(watch->context);
	agent_run(agent, watch->stop_fd);
	return 0;
}
