#include "fleet/watch.h"

#include "base/file.h"

/* Agents answer within a second of their window's end. */
#define GRACE_NS (2 * NS_PER_S)

int watch_init(struct watch *watch, const struct hosts *hosts, struct fleet_request request,
	       bool wants_hot_spots, struct error *err)
{
	*watch = (struct watch){ hosts, request, wants_hot_spots,
				 .statuses =
					 xcalloc(hosts->list.count, sizeof(struct host_status)) };
	return http_client_new(&watch->client, err);
}

void watch_deinit(struct watch *watch)
{
	http_client_free(watch->client);
	for (size_t i = 0; i < watch->hosts->list.count; i++)
		usage_deinit(&watch->statuses[i].usage);
	free(watch->statuses);
}

static void ask_idle_hosts(struct watch *watch)
{
	watch->round++;
	watch->awaited = 0;
	for (size_t i = 0; i < watch->hosts->list.count; i++) {
		const struct host *host = &watch->hosts->list.items[i];
		struct host_status *status = &watch->statuses[i];

		if (status->asked_in)
			continue;
		usage_deinit(&status->usage);
		status->name = host->name;
		/* One that was down stays so until it answers. */
		if (status->state == HOST_UP) {
			status->state = HOST_LATE;
			error_format(&status->error, "no answer yet");
		}
		if (request_start(watch->client, &watch->request, host, status, &status->error) <
		    0) {
			status->state = HOST_REFUSED;
			continue;
		}
		status->asked_in = watch->round;
		watch->awaited++;
	}
}

static int read_outcome(const struct watch *watch, const struct host *host,
			const struct http_outcome *outcome, struct host_status *status)
{
	AUTO(profile_free) struct profile *profile = NULL;
	struct error *err = &status->error;
	int rc = request_check(&watch->request, host, outcome, err);

	if (rc < 0)
		return rc;
	AUTO_CLOSE int fd = file_from_memory(outcome->answer.body, outcome->answer.size);

	if (fd < 0)
		return error_from_errno(err, "cannot keep the answer");
	return request_read(host, fd, &profile, err)
		       ?: usage_read(&status->usage, profile, watch->wants_hot_spots, err);
}

static void take_outcome(struct watch *watch, struct http_outcome *outcome)
{
	struct host_status *status = outcome->tag;
	size_t index = status - watch->statuses;
	int rc = read_outcome(watch, &watch->hosts->list.items[index], outcome, status);

	if (rc < 0)
		status->state = rc == REQUEST_AGAIN ? HOST_DOWN : HOST_REFUSED;
	else
		status->state = HOST_UP;
	status->has_been_up |= rc == 0;
	watch->has_answer |= rc == 0;
	watch->awaited -= status->asked_in == watch->round;
	status->asked_in = 0;
	http_answer_deinit(&outcome->answer);
}

/* Until some host has answered there is nothing to hold up, and nothing to show. */
static uint64_t round_end(const struct watch *watch, uint64_t window_end_ns)
{
	if (!watch->awaited)
		return window_end_ns;
	return watch->has_answer ? window_end_ns + GRACE_NS : UINT64_MAX;
}

const struct host_status *watch_round(struct watch *watch, int stop_fd)
{
	uint64_t window_end_ns = clock_now_ns() + watch->request.duration_ns;
	struct http_outcome outcome;
	int rc;

	ask_idle_hosts(watch);
	while ((rc = http_client_wait(watch->client, stop_fd, round_end(watch, window_end_ns),
				      &outcome)) > 0)
		take_outcome(watch, &outcome);
	return rc < 0 ? NULL : watch->statuses;
}
