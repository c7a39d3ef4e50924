#include <errno.h>
#include <string.h>

#include "shim/cuda/cuda.h"

#define MAX_CALL_ID 4096

/* Operations come seconds after their launches. A prime, since ids often have a stride. */
#define SETS 65521
#define WAYS 4

enum role {
	IGNORED,
	LAUNCHES_FIRST, /* the kernel or graph that is its first argument */
	LAUNCHES_SECOND,
	MOVES_MEMORY,
	BEGINS_CAPTURE,
	ENDS_CAPTURE,
	WAITS,
};

/* By name, since each version has new calls. The first prefix that fits counts. */
static const struct {
	const char *prefix;
	enum role role;
} rules[] = {
	{ "cuLaunchHostFunc", IGNORED },
	{ "cuLaunchKernelEx", LAUNCHES_SECOND },
	{ "cuLaunch", LAUNCHES_FIRST },
	{ "cuGraphLaunch", LAUNCHES_FIRST },
	{ "cuMemcpy", MOVES_MEMORY },
	{ "cuMemset", MOVES_MEMORY },
	{ "cuStreamBeginCapture", BEGINS_CAPTURE },
	{ "cuStreamEndCapture", ENDS_CAPTURE },
	{ "cuCtxSynchronize", WAITS },
	{ "cuStreamSynchronize", WAITS },
	{ "cuEventSynchronize", WAITS },
};

static uint8_t roles[MAX_CALL_ID];
static _Atomic int captures;

/* An entry's launch id is 0 while the rest is being written. */
static struct entry {
	struct launch launch;
	uint32_t correlation;
} (*entries)[WAYS];

static void remember(uint32_t correlation, struct launch launch)
{
	struct entry *set = entries[correlation % SETS], *oldest = set;
	uint64_t id = launch.id;

	for (int way = 1; way < WAYS; way++) {
		if (set[way].launch.id < oldest->launch.id)
			oldest = &set[way];
	}
	launch.id = 0;
	__atomic_store_n(&oldest->launch.id, 0, __ATOMIC_RELAXED);
	atomic_thread_fence(memory_order_release);
	*oldest = (struct entry){ launch, correlation };
	__atomic_store_n(&oldest->launch.id, id, __ATOMIC_RELEASE);
}

/* The driver calls within one call of the runtime share an id. The first of them counts. */
bool calls_find_launch(uint32_t correlation, struct launch *launch)
{
	bool is_found = false;

	for (int way = 0; correlation && way < WAYS; way++) {
		struct entry *entry = &entries[correlation % SETS][way];
		uint64_t id = __atomic_load_n(&entry->launch.id, __ATOMIC_ACQUIRE);
		struct entry copy = *entry;

		atomic_thread_fence(memory_order_acquire);
		if (id && id == __atomic_load_n(&entry->launch.id, __ATOMIC_RELAXED) &&
		    copy.correlation == correlation && (!is_found || id < launch->id)) {
			*launch = copy.launch;
			is_found = true;
		}
	}
	return is_found;
}

static void on_enter(enum role role, uint32_t id, const struct api_call *call)
{
	uint64_t identity = id;

	if (role == LAUNCHES_FIRST || role == LAUNCHES_SECOND) {
		if (call->arguments)
			identity = (uintptr_t)call->arguments[role == LAUNCHES_SECOND];
		atomic_store_explicit(&is_silent, true, memory_order_relaxed);
	} else if (role != MOVES_MEMORY) {
		return;
	}
	if (tracing == TRACING_ON)
		remember(call->correlation, launch_begin(API_CUDA, identity));
	else if (!captures)
		channel_count_loss(SHIM_DROPPED, 1);
}

static void on_exit_from(enum role role, const struct api_call *call)
{
	bool has_worked = call->result && *call->result == 0;

	if (role == WAITS || role == MOVES_MEMORY) {
		if (role == WAITS || !strstr(call->function, "Async"))
			shim_flush_if_exiting();
	} else if (role == BEGINS_CAPTURE) {
		captures += has_worked;
	} else if (role == ENDS_CAPTURE) {
		/* The capture may have begun before the shim woke. */
		if (atomic_fetch_sub(&captures, 1) <= 0) {
			captures++;
			silent_launches = 0;
		}
	} else if (has_worked && is_silent && !captures) {
		silent_launches++;
	}
}

void on_driver_call(void *user, uint32_t domain, uint32_t id, const struct api_call *call)
{
	(void)user;
	if (tracing == TRACING_OFF || domain != DOMAIN_DRIVER || id >= MAX_CALL_ID || !roles[id])
		return;
	if (call->site == SITE_ENTER)
		on_enter(roles[id], id, call);
	else
		on_exit_from(roles[id], call);
}

static enum role role_of(uint32_t id)
{
	const char *name = NULL;

	if (cupti.GetCallbackName(DOMAIN_DRIVER, id, &name) || !name)
		return IGNORED;
	for (size_t i = 0; i < COUNT_OF(rules); i++) {
		if (strncmp(name, rules[i].prefix, strlen(rules[i].prefix)) == 0)
			return rules[i].role;
	}
	return IGNORED;
}

/* A driver that is older than CUPTI may refuse calls that it lacks, so one success is enough. */
int calls_enable(void *subscriber)
{
	int error = -ENOSYS;

	entries = entries ?: map_zeroes(SETS * sizeof(*entries));
	if (!entries)
		return -ENOMEM;
	captures = 0;
	for (uint32_t id = 1; id < MAX_CALL_ID; id++) {
		roles[id] = role_of(id);
		if (roles[id]) {
			int result = cupti.EnableCallback(true, subscriber, DOMAIN_DRIVER, id);

			error = error ? result : 0;
		}
	}
	return error;
}

void calls_disable(void *subscriber)
{
	for (uint32_t id = 1; id < MAX_CALL_ID; id++) {
		if (roles[id])
			cupti.EnableCallback(false, subscriber, DOMAIN_DRIVER, id);
	}
	if (entries)
		madvise(entries, SETS * sizeof(*entries), MADV_DONTNEED);
}
