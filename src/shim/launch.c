#include <errno.h>
#include <pthread.h>
#include <sys/prctl.h>

#include "shim/shim.h"

/* The cap on markers: 2,500 a second, and 500 at once. */
#define MARKER_INTERVAL_NS 400000LL
#define BURST 500
#define KEPT_FOR_NEW_CLASSES 100 /* of the burst, so that a frequent kernel cannot starve them */

bool may_call_prctl;

static _Atomic uint64_t last_id;
static _Atomic int64_t paid_until_ns;

/* Threads may overwrite each other's changes here, which only shifts a marker. */
static struct class
{
	_Atomic int32_t until_marker; /* the threshold, less the chances since the last marker */
	_Atomic bool was_marked;
} classes[CHANNEL_CLASSES];

void launches_reset(void)
{
	uint64_t none = 0;

	/* No launch takes under a nanosecond, so ids stay unique in the process across an exec. */
	atomic_compare_exchange_strong(&last_id, &none, read_clock(CLOCK_MONOTONIC));
	for (size_t i = 0; i < CHANNEL_CLASSES; i++) {
		classes[i].until_marker = 0;
		classes[i].was_marked = false;
	}
}

/* The threshold is random, so that no pattern of launches can beat with it. */
static bool is_due(struct class *class, uint32_t chance, uint64_t id)
{
	if (chance == 0 || chance >= ALWAYS_MARK)
		return true;
	int32_t left = class->until_marker - (int32_t)chance;
	bool has_passed = left <= 0;

	if (has_passed)
		left += scramble(scramble(id)) % (2 * ALWAYS_MARK);
	atomic_store_explicit(&class->until_marker, left, memory_order_relaxed);
	return has_passed;
}

static bool is_under_cap(const struct class *class, int64_t now_ns)
{
	int64_t burst = class->was_marked ? BURST - KEPT_FOR_NEW_CLASSES : BURST;
	int64_t until_ns = paid_until_ns, next_ns;

	do {
		next_ns = (until_ns > now_ns ? until_ns : now_ns) + MARKER_INTERVAL_NS;
		if (next_ns > now_ns + burst * MARKER_INTERVAL_NS)
			return false;
	} while (!atomic_compare_exchange_weak(&paid_until_ns, &until_ns, next_ns));
	return true;
}

/*
 * The id of a thread's CPU clock holds its tid. That saves a system call, or else a thread-local
 * variable, for which glibc would end the process if it lacked the memory.
 */
static uint32_t own_tid(void)
{
	clockid_t clock = -1;

	pthread_getcpuclockid(pthread_self(), &clock);
	return ~(uint32_t)clock >> 3;
}

struct launch launch_begin(enum gpu_api api, uint64_t identity)
{
	int saved_errno = errno;
	struct launch launch = {
		.id = ++last_id,
		.time_ns = read_clock(CLOCK_MONOTONIC),
		.tid = own_tid(),
		.class = scramble(scramble(identity + api)) % CHANNEL_CLASSES,
	};
	struct class *class = &classes[launch.class];
	uint32_t chance = __atomic_load_n(&channel->chances[launch.class], __ATOMIC_RELAXED);

	shim_watch_exit(api);
	__atomic_fetch_add(&channel->launches, 1, __ATOMIC_RELAXED);
	__atomic_store_n(&channel->last_launch, launch.id, __ATOMIC_RELAXED);
	if (may_call_prctl && is_due(class, chance, launch.id) &&
	    is_under_cap(class, launch.time_ns)) {
		prctl(MARKER_OPTION, launch.id, 0UL, 0UL, 0UL);
		launch.is_marked = true;
		class->was_marked = true;
		launch.time_ns =
			read_clock(CLOCK_MONOTONIC); /* the walk is no wait for the device */
	}
	errno = saved_errno;
	return launch;
}
