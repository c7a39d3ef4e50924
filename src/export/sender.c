#include "export/sender.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/thread.h"
#include "export/pyroscope/response.h"

/*
 * A request holds one part. Of a request with several, some versions of Pyroscope keep the good
 * ones and others keep none, so that sending it again would either double or lose.
 */
#define MAX_FLIGHTS 8

/* Uncompressed. Half of what a tenant may send by default. */
#define BYTES_PER_SECOND (2u << 20)

#define LAST_TRY_NS (3 * NS_PER_S)
#define MAX_DOUBLINGS 16 /* of a pause */
#define MAX_RETRY_AFTER_NS (600 * NS_PER_S)
#define CHECK_INTERVAL_NS NS_PER_S

/* What follows a failure that may pass. */
struct policy {
	enum push_trouble trouble;
	unsigned blame; /* how likely it is that the part is the cause */
	uint64_t first_pause_ns, longest_pause_ns;
};

static const struct policy policies[] = {
	[PUSH_OUTAGE] = { PUSH_TROUBLE_OUTAGE, 1, NS_PER_S / 2, 60 * NS_PER_S },
	[PUSH_FAILING] = { PUSH_TROUBLE_FAILING, SPOOL_PATIENCE / 2, NS_PER_S / 2, 60 * NS_PER_S },
	[PUSH_THROTTLED] = { PUSH_TROUBLE_THROTTLED, SPOOL_PATIENCE / 4, NS_PER_S, 60 * NS_PER_S },
	[PUSH_SET_UP] = { PUSH_TROUBLE_SET_UP, 1, 4 * NS_PER_S, 120 * NS_PER_S },
};

/* A request that is under way. */
struct flight {
	struct spool_ticket ticket; /* without a body if the slot is free */
	uint64_t round;
};

struct push_sender {
	struct push_target *target;
	struct spool *spool;
	struct push_report *report;
	pthread_t thread;
	bool has_thread;
	int wake_fd;
	atomic_bool is_told_to_stop;

	/* The rest is the thread's. */
	struct http_client *client;
	struct flight flights[MAX_FLIGHTS];
	size_t flight_count;
	bool is_well; /* until it is, requests go one at a time */
	enum push_verdict last_failure;
	unsigned failures; /* in a row */
	uint64_t round;	   /* requests that were under way together fail as one */
	uint64_t random;
	uint64_t check_ns; /* when to expire windows and read the credentials again */
	uint64_t stop_ns;  /* when the last try ends; 0 until it has begun */

	/* No request starts before any of these. */
	uint64_t paced_ns;  /* by BYTES_PER_SECOND */
	uint64_t paused_ns; /* by backing off */
	uint64_t asked_ns;  /* by the server's Retry-After */
};

/* Between half of it and all, so that the hosts of a fleet do not come back together. */
static uint64_t jitter(struct push_sender *sender, uint64_t ns)
{
	sender->random = hash_u64(sender->random + clock_now_ns());
	return ns / 2 + sender->random % (ns / 2 + 1);
}

static void back_off(struct push_sender *sender, const struct flight *flight,
		     enum push_verdict verdict, uint64_t retry_after_ns)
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
	if (sender->stop_ns && (verdict == PUSH_OUTAGE || verdict == PUSH_SET_UP))
		sender->paused_ns = UINT64_MAX;
}

static void note_success(struct push_sender *sender)
{
	static const enum push_trouble ended[] = {
		PUSH_TROUBLE_OUTAGE,  PUSH_TROUBLE_FAILING,    PUSH_TROUBLE_THROTTLED,
		PUSH_TROUBLE_SET_UP,  PUSH_TROUBLE_SPOOL_FULL, PUSH_TROUBLE_TOO_OLD,
		PUSH_TROUBLE_REFUSED,
	};
	bool has_ended = false;

	for (size_t i = 0; i < ARRAY_SIZE(ended); i++)
		has_ended |= push_report_well(sender->report, ended[i]);
	push_report_well(sender->report, PUSH_TROUBLE_DAMAGED);
	if (has_ended)
		push_report_say(sender->report, "%s takes profiles again", sender->target->shown);
}

static const char *remedy(const struct http_outcome *outcome)
{
	int status = outcome->answer.status;

	if (outcome->rc == -EKEYREJECTED)
		return "check --push-ca-file";
	if (status == 401 || status == 403)
		return "check --push-auth-file and --push-tenant";
	return "check the --push URL";
}

static void say_failure(struct push_sender *sender, const struct http_outcome *outcome,
			enum push_verdict verdict)
{
	AUTO_FREE char *reason = push_explain(outcome, push_target_secret(sender->target));
	const char *url = sender->target->shown;

	if (verdict == PUSH_REFUSED)
		push_report_trouble(sender->report, PUSH_TROUBLE_REFUSED,
				    "%s refused a profile, which is dropped: %s", url, reason);
	else if (verdict == PUSH_SET_UP)
		push_report_trouble(sender->report, PUSH_TROUBLE_SET_UP,
				    "cannot push to %s (%s): %s; will try again", url, reason,
				    remedy(outcome));
	else
		push_report_trouble(sender->report, policies[verdict].trouble,
				    "cannot push to %s (%s); will try again", url, reason);
}

static void end_flight(struct push_sender *sender, const struct http_outcome *outcome)
{
	struct flight *flight = outcome->tag;
	enum push_verdict verdict = push_judge(outcome);

	sender->flight_count--;
	if (verdict != PUSH_TAKEN)
		say_failure(sender, outcome, verdict);
	if (verdict != PUSH_TAKEN && verdict != PUSH_REFUSED) {
		push_report_add(sender->report, retries, 1);
		spool_put_back(sender->spool, &flight->ticket, policies[verdict].blame);
		back_off(sender, flight, verdict, outcome->answer.retry_after_ns);
		return;
	}
	if (verdict == PUSH_TAKEN)
		spool_finish(sender->spool, &flight->ticket);
	else
		spool_refuse(sender->spool, &flight->ticket);
	/* A request from before the last failure says nothing of the server as it is now. */
	if (flight->round != sender->round)
		return;
	sender->failures = 0;
	sender->is_well = true;
	if (verdict == PUSH_TAKEN)
		note_success(sender);
}

static uint64_t next_start_ns(const struct push_sender *sender)
{
	return MAX(sender->paced_ns, MAX(sender->paused_ns, sender->asked_ns));
}

static bool start_flight(struct push_sender *sender)
{
	struct flight *flight = sender->flights;
	uint64_t now_ns = clock_now_ns();

	if (sender->flight_count >= (sender->is_well ? MAX_FLIGHTS : 1) ||
	    now_ns < next_start_ns(sender))
		return false;
	while (flight->ticket.body)
		flight++;
	if (!spool_take(sender->spool, &flight->ticket))
		return false;
	struct http_outcome failed = { .tag = flight };

	flight->round = sender->round;
	sender->flight_count++;
	sender->paced_ns = now_ns + flight->ticket.cost * NS_PER_S / BYTES_PER_SECOND;
	failed.rc = push_target_post(sender->target, sender->client, flight->ticket.body,
				     flight->ticket.size, flight, &failed.error);
	if (failed.rc < 0)
		end_flight(sender, &failed);
	return true;
}

static void refresh_credentials(struct push_sender *sender)
{
	struct error err;
	int rc = push_target_refresh(sender->target, &err);

	if (rc < 0)
		push_report_trouble(sender->report, PUSH_TROUBLE_AUTH_FILE,
				    "%s; the earlier credentials stay in use", err.text);
	else if (push_report_well(sender->report, PUSH_TROUBLE_AUTH_FILE))
		push_report_say(sender->report, "%s can be read again", sender->target->auth_file);
	if (rc > 0 && sender->last_failure == PUSH_SET_UP && !sender->stop_ns)
		sender->paused_ns = 0;
}

/* Returns false when it is time to end. */
static bool prepare(struct push_sender *sender, bool *has_work)
{
	uint64_t now_ns = clock_now_ns();

	if (!sender->stop_ns && sender->is_told_to_stop) {
		sender->stop_ns = now_ns + LAST_TRY_NS;
		sender->paused_ns = 0;
	}
	if (now_ns >= sender->check_ns) {
		spool_expire(sender->spool, now_ns + clock_epoch_offset_ns());
		refresh_credentials(sender);
		sender->check_ns = now_ns + CHECK_INTERVAL_NS;
	}
	*has_work = sender->flight_count || push_report_counts(sender->report).spool_bytes;
	if (!sender->stop_ns)
		return true;
	return *has_work && now_ns < sender->stop_ns &&
	       (sender->flight_count || next_start_ns(sender) < sender->stop_ns);
}

static void *run(void *context)
{
	struct push_sender *sender = context;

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

DEFINE_AUTO(push_sender_free, struct push_sender *)

int push_sender_start(struct push_target *target, struct spool *spool, struct push_report *report,
		      struct push_sender **out, struct error *err)
{
	AUTO(push_sender_free) struct push_sender *sender = xmalloc(sizeof(*sender));

	*sender = (struct push_sender){ target, spool, report, .random = clock_epoch_offset_ns() };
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

void push_sender_wake(struct push_sender *sender)
{
	eventfd_write(sender->wake_fd, 1);
}

void push_sender_free(struct push_sender *sender)
{
	if (!sender)
		return;
	if (sender->has_thread) {
		sender->is_told_to_stop = true;
		push_sender_wake(sender);
		pthread_join(sender->thread, NULL);
	}
	http_client_free(sender->client);
	for (size_t i = 0; i < MAX_FLIGHTS; i++)
		if (sender->flights[i].ticket.body)
			spool_put_back(sender->spool, &sender->flights[i].ticket, 0);
	close_fd_at(&sender->wake_fd);
	free(sender);
}
