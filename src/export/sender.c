#include "export/sender.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/thread.h"

#define LAST_TRY_NS (3 * NS_PER_S)
#define MAX_DOUBLINGS 16 /* of a pause */
#define MAX_RETRY_AFTER_NS (600 * NS_PER_S)
#define CHECK_INTERVAL_NS NS_PER_S

/* What follows a failure that may pass. */
struct policy {
	enum export_trouble trouble;
	unsigned blame; /* how likely it is that the part is the cause */
	uint64_t first_pause_ns, longest_pause_ns;
};

static const struct policy policies[] = {
	[EXPORT_OUTAGE] = { EXPORT_TROUBLE_OUTAGE, 1, NS_PER_S / 2, 60 * NS_PER_S },
	[EXPORT_FAILING] = { EXPORT_TROUBLE_FAILING, SPOOL_MAX_BLAME / 2, NS_PER_S / 2,
			     60 * NS_PER_S },
	[EXPORT_THROTTLED] = { EXPORT_TROUBLE_THROTTLED, SPOOL_MAX_BLAME / 4, NS_PER_S,
			       60 * NS_PER_S },
	[EXPORT_MISCONFIGURED] = { EXPORT_TROUBLE_MISCONFIGURED, 1, 4 * NS_PER_S, 120 * NS_PER_S },
};

/* A request that is under way. */
struct flight {
	struct spool_ticket ticket; /* without a body if the slot is free */
	uint64_t round;
};

struct sender {
	struct endpoint *endpoint;
	struct spool *spool;
	struct export_report *report;
	pthread_t thread;
	bool has_thread;
	int wake_fd;
	atomic_bool is_told_to_stop;

	/* The rest is the thread's. */
	struct http_client *client;
	struct flight *flights; /* as many as the exporter allows */
	size_t flight_count;
	bool is_well; /* until it is, requests go one at a time */
	enum export_verdict last_failure;
	unsigned failures; /* in a row */
	uint64_t round;	   /* requests that were under way together fail as one */
	uint64_t random;
	uint64_t check_ns; /* when to expire windows and read the credentials again */
	uint64_t stop_ns;  /* when the last try ends; 0 until it has begun */

	/* No request starts before any of these. */
	uint64_t paced_ns;  /* by the exporter's rate */
	uint64_t paused_ns; /* by backing off */
	uint64_t asked_ns;  /* by the server's Retry-After */
};

/* Between half of it and all, so that the hosts of a fleet do not come back together. */
static uint64_t jitter(struct sender *sender, uint64_t ns)
{
	sender->random = hash_u64(sender->random + clock_now_ns());
	return ns / 2 + sender->random % (ns / 2 + 1);
}

static void back_off(struct sender *sender, const struct flight *flight,
		     enum export_verdict verdict, uint64_t retry_after_ns)
{
	const struct policy *policy = &policies[verdict];
	uint64_t now_ns = clock_now_ns();

	if (retry_after_ns) {
		uint64_t wait_ns = MIN(retry_after_ns, MAX_RETRY_AFTER_NS);

		wait_ns += jitter(sender, wait_ns / 5);
		sender->asked_ns = MAX(sender->asked_ns, now_ns + wait_ns);
	}
	if (flight->round != sender->round)
		return;
	uint64_t pause_ns = policy->first_pause_ns << MIN(sender->failures, MAX_DOUBLINGS);

	sender->paused_ns = now_ns + jitter(sender, MIN(pause_ns, policy->longest_pause_ns));
	sender->last_failure = verdict;
	sender->is_well = false;
	sender->failures++;
	sender->round++;
	if (sender->stop_ns && (verdict == EXPORT_OUTAGE || verdict == EXPORT_MISCONFIGURED))
		sender->paused_ns = UINT64_MAX;
}

static void note_success(struct sender *sender)
{
	bool has_ended = false;

	for (enum export_trouble kind = 0; kind < EXPORT_TROUBLE_DAMAGED; kind++)
		has_ended |= export_trouble_end(sender->report, kind);
	export_trouble_end(sender->report, EXPORT_TROUBLE_DAMAGED);
	if (has_ended)
		say_prefixed("%s takes profiles again", sender->endpoint->shown);
}

static char *remedy(const char *option, const struct http_outcome *outcome)
{
	int status = outcome->answer.status;

	if (outcome->rc == -EKEYREJECTED)
		return xasprintf("check --%s-ca-file", option);
	if (status == 401 || status == 403)
		return xasprintf("check --%s-auth-file and --%s-tenant", option, option);
	return xasprintf("check the --%s URL", option);
}

static void say_failure(struct sender *sender, const struct http_outcome *outcome,
			enum export_verdict verdict)
{
	AUTO_FREE char *reason = endpoint_explain(sender->endpoint, outcome);
	AUTO_FREE char *advice = remedy(sender->endpoint->exporter->option, outcome);
	const char *url = sender->endpoint->shown;

	if (verdict == EXPORT_REFUSED)
		export_trouble_begin(sender->report, EXPORT_TROUBLE_REFUSED,
				     "%s refused a profile, which is dropped: %s", url, reason);
	else if (verdict == EXPORT_MISCONFIGURED)
		export_trouble_begin(sender->report, EXPORT_TROUBLE_MISCONFIGURED,
				     "cannot push to %s (%s): %s; will try again", url, reason,
				     advice);
	else
		export_trouble_begin(sender->report, policies[verdict].trouble,
				     "cannot push to %s (%s); will try again", url, reason);
}

static void end_flight(struct sender *sender, const struct http_outcome *outcome)
{
	struct flight *flight = outcome->tag;
	enum export_verdict verdict = endpoint_classify(sender->endpoint, outcome);

	sender->flight_count--;
	if (verdict != EXPORT_TAKEN)
		say_failure(sender, outcome, verdict);
	if (verdict != EXPORT_TAKEN && verdict != EXPORT_REFUSED) {
		sender->report->counts.retries++;
		spool_settle(sender->spool, &flight->ticket, SPOOL_PUT_BACK,
			     policies[verdict].blame);
		back_off(sender, flight, verdict, outcome->answer.retry_after_ns);
		return;
	}
	spool_settle(sender->spool, &flight->ticket,
		     verdict == EXPORT_TAKEN ? SPOOL_TAKEN : SPOOL_REFUSED, 0);
	/* A request from before the last failure says nothing of the server as it is now. */
	if (flight->round != sender->round)
		return;
	sender->failures = 0;
	sender->is_well = true;
	if (verdict == EXPORT_TAKEN)
		note_success(sender);
}

static uint64_t next_start_ns(const struct sender *sender)
{
	return MAX(sender->paced_ns, MAX(sender->paused_ns, sender->asked_ns));
}

static bool start_flight(struct sender *sender)
{
	const struct exporter *exporter = sender->endpoint->exporter;
	struct flight *flight = sender->flights;
	uint64_t now_ns = clock_now_ns();

	if (sender->flight_count >= (sender->is_well ? exporter->max_requests : 1) ||
	    now_ns < next_start_ns(sender))
		return false;
	while (flight->ticket.body)
		flight++;
	if (!spool_take(sender->spool, &flight->ticket))
		return false;
	struct http_outcome failed = { .tag = flight };

	flight->round = sender->round;
	sender->flight_count++;
	sender->paced_ns = now_ns + flight->ticket.cost * NS_PER_S / exporter->bytes_per_second;
	failed.rc = endpoint_post(sender->endpoint, sender->client, &flight->ticket, flight,
				  &failed.error);
	if (failed.rc < 0)
		end_flight(sender, &failed);
	return true;
}

static void refresh_credentials(struct sender *sender)
{
	struct error err;
	int rc = endpoint_refresh(sender->endpoint, &err);

	if (rc < 0)
		export_trouble_begin(sender->report, EXPORT_TROUBLE_AUTH_FILE,
				     "%s; the earlier credentials stay in use", err.text);
	else if (export_trouble_end(sender->report, EXPORT_TROUBLE_AUTH_FILE))
		say_prefixed("%s can be read again", sender->endpoint->target.auth_file);
	if (rc > 0 && sender->last_failure == EXPORT_MISCONFIGURED && !sender->stop_ns)
		sender->paused_ns = 0;
}

static void expire_windows(struct sender *sender, uint64_t epoch_ns)
{
	const struct exporter *exporter = sender->endpoint->exporter;

	if (exporter->max_age_ns && epoch_ns > exporter->max_age_ns &&
	    spool_expire(sender->spool, epoch_ns - exporter->max_age_ns))
		export_trouble_begin(sender->report, EXPORT_TROUBLE_TOO_OLD,
				     "windows that began %s ago are dropped from the spool, "
				     "since %s would refuse them",
				     exporter->max_age_text, exporter->name);
}

/* Returns false when it is time to end. */
static bool prepare(struct sender *sender, bool *has_work)
{
	uint64_t now_ns = clock_now_ns();

	if (!sender->stop_ns && sender->is_told_to_stop) {
		sender->stop_ns = now_ns + LAST_TRY_NS;
		sender->paused_ns = 0;
	}
	if (now_ns >= sender->check_ns) {
		expire_windows(sender, now_ns + clock_epoch_offset_ns());
		refresh_credentials(sender);
		sender->check_ns = now_ns + CHECK_INTERVAL_NS;
	}
	*has_work = sender->flight_count || sender->report->counts.spool_bytes;
	if (!sender->stop_ns)
		return true;
	return *has_work && now_ns < sender->stop_ns &&
	       (sender->flight_count || next_start_ns(sender) < sender->stop_ns);
}

static void *run(void *context)
{
	struct sender *sender = context;

	for (bool has_work; prepare(sender, &has_work);) {
		uint64_t began_ns = clock_now_ns();
		uint64_t until_ns = has_work ? sender->check_ns : UINT64_MAX;
		struct http_outcome outcome;
		eventfd_t wakes;

		if (start_flight(sender))
			continue;
		if (has_work && next_start_ns(sender) > began_ns)
			until_ns = MIN(until_ns, next_start_ns(sender));
		int rc = http_client_wait(sender->client, sender->wake_fd,
					  MIN(until_ns, sender->stop_ns ?: UINT64_MAX), &outcome);

		if (rc > 0) {
			end_flight(sender, &outcome);
			http_answer_deinit(&outcome.answer);
		} else if (rc < 0) {
			eventfd_read(sender->wake_fd, &wakes);
			sender->check_ns = 0;
		}
	}
	return NULL;
}

DEFINE_AUTO(sender_free, struct sender *)

int sender_start(struct endpoint *endpoint, struct spool *spool, struct export_report *report,
		 struct sender **out, struct error *err)
{
	AUTO(sender_free) struct sender *sender = xmalloc(sizeof(*sender));

	*sender = (struct sender){ endpoint, spool, report, .random = clock_epoch_offset_ns() };
	sender->flights = xcalloc(endpoint->exporter->max_requests, sizeof(*sender->flights));
	sender->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (sender->wake_fd < 0)
		return error_from_errno(err, "cannot start pushing");
	int rc = http_client_new(&sender->client, err);

	rc = rc ?: thread_start_without_signals(&sender->thread, run, sender, err);
	if (rc < 0)
		return rc;
	sender->has_thread = true;
	*out = TAKE(sender);
	return 0;
}

void sender_wake(struct sender *sender)
{
	eventfd_write(sender->wake_fd, 1);
}

void sender_begin_stop(struct sender *sender)
{
	sender->is_told_to_stop = true;
	sender_wake(sender);
}

void sender_free(struct sender *sender)
{
	if (!sender)
		return;
	if (sender->has_thread) {
		sender_begin_stop(sender);
		pthread_join(sender->thread, NULL);
	}
	http_client_free(sender->client);
	for (size_t i = 0; i < sender->endpoint->exporter->max_requests; i++)
		if (sender->flights[i].ticket.body)
			spool_settle(sender->spool, &sender->flights[i].ticket, SPOOL_PUT_BACK, 0);
	close_fd_at(&sender->wake_fd);
	free(sender->flights);
	free(sender);
}
