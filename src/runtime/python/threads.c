#include "runtime/python/threads.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "os/procfs.h"
#include "runtime/python/objects.h"

#define MAX_THREADS 8192 /* that are remembered of one process */
#define MAX_ITEMS 200000 /* that one reading looks at */
#define MAX_NAME_SIZE 200
#define MAX_INTERPRETERS 64
#define MAX_MODULES_OFFSET 32768

/* A thread without a name is asked again ever more seldom. A name may change at any time. */
#define FIRST_RETRY_NS (10 * NS_PER_MS)
#define LAST_RETRY_NS (10 * NS_PER_S)
#define REFRESH_NS NS_PER_S

/* Reading takes at most 1/20 of the time for new threads, and 1/500 for others, over so long. */
#define NEW_THREADS_FACTOR 20
#define KNOWN_THREADS_FACTOR 500
#define BUDGET_PERIOD_NS (5 * NS_PER_S)

struct known_thread {
	uint32_t own_id; /* in its own pid namespace */
	uint64_t due_ns, retry_ns;
	char name[MAX_NAME_SIZE + 1];
};

struct known_process {
	struct intmap threads; /* by our ids */
	uint32_t own_id, modules_offset;
	uint64_t threading; /* the module */

	/* The last reading. */
	uint64_t read_ns;
	struct intmap names; /* by the threads' own ids */
};

void python_threads_forget(struct python_threads *threads, uint32_t pid)
{
	AUTO_FREE struct known_process *known = intmap_get_pointer(&threads->processes, pid);

	if (!known)
		return;
	intmap_deinit_and_free(&known->threads);
	intmap_deinit_and_free(&known->names);
	intmap_remove(&threads->processes, pid);
}

void python_threads_deinit(struct python_threads *threads)
{
	intmap_for_each(slot, &threads->processes) {
		struct known_process *known = intmap_slot_pointer(slot);

		intmap_deinit_and_free(&known->threads);
		intmap_deinit_and_free(&known->names);
	}
	intmap_deinit_and_free(&threads->processes);
}

/* The first of the interpreters is the last in their list. Before 3.13 the link comes first. */
static uint64_t main_interpreter(struct python_heap *heap)
{
	const struct python_offsets *offsets = &heap->process->offsets;
	uint64_t next = python_reader_word(heap->reader,
					   heap->process->runtime + offsets->runtime_interpreters),
		 last = 0;

	for (int i = 0; next && i < MAX_INTERPRETERS; i++) {
		last = next;
		next = python_reader_word(heap->reader, last + offsets->interpreter_next);
	}
	return last;
}

static bool is_modules(struct python_heap *heap, uint64_t dict)
{
	struct python_items items = python_dict_items(heap, dict);

	items.left = MIN(items.left, 2);
	return python_find_item(heap, items, "sys") && python_find_item(heap, items, "builtins");
}

/* Where sys.modules is kept varies even within a version, but no other dict starts as it does. */
static uint64_t find_threading(struct python_heap *heap, struct known_process *known)
{
	uint64_t interpreter = main_interpreter(heap);

	for (uint32_t past = 0; interpreter && past < MAX_MODULES_OFFSET; past += 8) {
		uint32_t at = (known->modules_offset + past) % MAX_MODULES_OFFSET;
		uint64_t dict = python_reader_word(heap->reader, interpreter + at);

		if (is_modules(heap, dict)) {
			known->modules_offset = at;
			return python_find_item(heap, python_dict_items(heap, dict), "threading");
		}
	}
	return 0;
}

static void read_thread(struct python_heap *heap, struct known_process *known, uint64_t thread,
			bool is_main)
{
	struct python_items attributes = python_attributes(heap, thread);
	uint32_t id = python_small_int(heap, python_find_item(heap, attributes, "_native_id"));
	AUTO_FREE char *name = python_str(heap, python_find_item(heap, attributes, "_name"));

	/* After a fork, older versions leave the main thread with its id in the parent. */
	if (is_main && id < known->own_id)
		id = known->own_id;
	/* A thread that Python has not started has a better name in the kernel. */
	if (id && name && *name && !text_starts_with(name, "Dummy-") &&
	    !intmap_get(&known->names, id))
		intmap_put_pointer(&known->names, id, TAKE(name));
}

static void read_names(struct known_process *known, const struct python_process *process,
		       const struct event *sample)
{
	AUTO(python_reader_free)
	struct python_reader *reader = python_reader_new(process, sample->pid, sample->tid);
	struct python_heap heap = { reader, process, MAX_ITEMS };

	known->read_ns = clock_now_ns();
	known->threading = known->threading ?: find_threading(&heap, known);
	struct python_items globals = python_attributes(&heap, known->threading);
	struct python_items active =
		python_dict_items(&heap, python_find_item(&heap, globals, "_active"));
	uint64_t main_thread = python_find_item(&heap, globals, "_main_thread");

	intmap_deinit_and_free(&known->names);
	for (uint64_t key, thread; python_next_item(&heap, &active, &key, &thread);)
		read_thread(&heap, known, thread, thread == main_thread);
}

/* 0 if it has ended. */
static uint32_t own_id_of(uint32_t tid)
{
	struct task_status status;

	return procfs_task_status(tid, &status) ? status.own_tid : 0;
}

static void update(struct known_process *known, struct known_thread *thread,
		   const struct python_process *process, const struct event *sample)
{
	known->own_id = known->own_id ?: own_id_of(sample->pid);
	thread->own_id = known->own_id == sample->pid ? sample->tid : own_id_of(sample->tid);
	if (known->read_ns < sample->time_ns && thread->own_id)
		read_names(known, process, sample);
	const char *name = intmap_get_pointer(&known->names, thread->own_id);

	if (name)
		snprintf(thread->name, sizeof(thread->name), "%s", name);
	thread->retry_ns = MIN(MAX(2 * thread->retry_ns, FIRST_RETRY_NS), LAST_RETRY_NS);
	thread->due_ns = sample->time_ns + (name ? REFRESH_NS : thread->retry_ns);
}

static void *entry_of(struct intmap *map, uint32_t key, size_t size)
{
	void *entry = intmap_get_pointer(map, key);

	if (!entry)
		intmap_put_pointer(map, key, entry = xcalloc(1, size));
	return entry;
}

const char *python_thread_name(struct python_threads *threads, const struct python_process *process,
			       const struct event *sample)
{
	struct known_process *known = entry_of(&threads->processes, sample->pid, sizeof(*known));

	if (known->threads.count > MAX_THREADS)
		intmap_deinit_and_free(&known->threads);
	struct known_thread *thread = entry_of(&known->threads, sample->tid, sizeof(*thread));
	bool is_young = !*thread->name && thread->retry_ns < REFRESH_NS;
	uint64_t *paid_ns = is_young ? &threads->new_paid_ns : &threads->known_paid_ns;

	if (sample->time_ns >= thread->due_ns && *paid_ns <= sample->time_ns + BUDGET_PERIOD_NS) {
		uint64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);

		known->modules_offset = known->modules_offset ?: threads->modules_offset;
		update(known, thread, process, sample);
		threads->modules_offset = known->modules_offset;
		*paid_ns = MAX(*paid_ns, sample->time_ns) +
			   (is_young ? NEW_THREADS_FACTOR : KNOWN_THREADS_FACTOR) *
				   (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns);
	}
	return *thread->name ? thread->name : NULL;
}
