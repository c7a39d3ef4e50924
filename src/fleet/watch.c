#include "fleet/watch.h"

#include "base/file.h"

/* Agents answer within a second of their window's end. */
#define GRACE_NS (2 * NS_PER_S)

struct watch {
	const struct hosts *hosts;
	const struct fleet_request *request;
	bool wants_hot_spots;
	struct http_client *client;
	struct host_status *statuses;
	uint64_t *asked_in; /* by host: the round of the call that is under way, or 0 */
	uint64_t round;
	size_t awaited; /* calls of this round */
	bool has_answer;
};

int watch_new(const struct hosts *hosts, const struct fleet_request *request, bool wants_hot_spots,
	      struct watch **out, struct error *err)
{
	struct http_client *client;
	int rc = http_client_new(&client, err);

	if (rc < 0)
		return rc;
	*out = xmalloc(sizeof(**out));
	**out = (struct watch){
		.hosts = hosts,
		.request = request,
		.wants_hot_spots = wants_hot_spots,
		.client = client,
		.statuses = xcalloc(hosts->list.count, sizeof(struct host_status)),
		.asked_in = xcalloc(hosts->list.count, sizeof(uint64_t)),
	};
	return 0;
}

void watch_free(struct watch *watch)
{
	if (!watch)
		return;
	http_client_free(watch->client);
	for (size_t i = 0; i < watch->hosts->list.count; i++)
		usage_deinit(&watch->statuses[i].usage);
	free(watch->statuses);
	free(watch->asked_in);
	free(watch);
}

static void ask_idle_hosts(struct watch *watch)
{
	watch->round++;
	watch->awaited = 0;
	for (size_t i = 0; i < watch->hosts->list.count; i++) {
		const struct host *host = &watch->hosts->list.items[i];
		struct host_status *status = &watch->statuses[i];

		if (watch->asked_in[i])
			continue;
		usage_deinit(&status->usage);
		status->name = host->name;
		/* One that was down stays so until it answers. */
		if (status->state == HOST_UP) {
			status->state = HOST_LATE;
			error_format(&status->error, "no answer yet");
		}
		if (request_start(watch->client, watch->request, host, status, &status->error) <
		    0) {
			status->state = HOST_REFUSED;
			continue;
		}
		watch->asked_in[i] = watch->round;
		watch->awaited++;
	}
}

static int read_outcome(const struct watch *watch, const struct host *host,
			const struct http_outcome *outcome, struct host_status *status)
{
	AUTO(profile_free) struct profile *profile = NULL;
	struct error *err = &status->error;
	int rc = request_check(watch->request, host, outcome, err);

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
	watch->awaited -= watch->asked_in[index] == watch->round;
	watch->asked_in[index] = 0;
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
	uint64_t window_end_ns = clock_now_ns() + watch->request->duration_ns;
	struct http_outcome outcome;
	int rc;

	ask_idle_hosts(watch);
	while ((rc = http_client_wait(watch->client, stop_fd, round_end(watch, window_end_ns),
				      &outcome)) > 0)
		take_outcome(watch, &outcome);
	return rc < 0 ? NULL : watch->statuses;
}
