#include "runtime/python/watch.h"

#include "base/clock.h"
#include "base/hash.h"
#include "os/guarded.h"
#include "unwind/split_parts.h"

#define MAX_BUILDS 32 /* past this, those that no process has are dropped */
#define MAX_OTHERS 16384

static void *open_watch(const struct runtime_host *host)
{
	struct python_watch *watch = xcalloc(1, sizeof(*watch));

	watch->host = host;
	return watch;
}

static void close_watch(void *state)
{
	struct python_watch *watch = state;

	intmap_for_each(slot, &watch->builds)
		python_build_free(intmap_slot_pointer(slot));
	intmap_deinit(&watch->builds);
	intmap_deinit(&watch->others);
	intmap_deinit_and_free(&watch->interpreters);
	python_codes_deinit(&watch->codes);
	python_threads_deinit(&watch->threads);
	python_reader_free(watch->reader);
	vec_free(&watch->natives);
	python_mixed_deinit(&watch->mixed);
	free(watch);
}

static void drop_unused_builds(struct python_watch *watch)
{
	SCOPED(intmap_deinit) struct intmap used = { 0 };
	struct intmap kept = { 0 };

	intmap_for_each(slot, &watch->interpreters) {
		const struct python_interpreter *interpreter = intmap_slot_pointer(slot);

		intmap_put(&used, (uintptr_t)interpreter->build, 1);
	}
	intmap_for_each(slot, &watch->builds) {
		if (intmap_get(&used, slot->value))
			intmap_put(&kept, slot->key, slot->value);
		else
			python_build_free(intmap_slot_pointer(slot));
	}
	intmap_deinit(&watch->builds);
	watch->builds = kept;
}

static void complete_build(struct python_watch *watch, struct python_build *build,
			   const struct object *object)
{
	const char *problem = walker_problem(watch->host->kernel, WALKER_python);
	AUTO_VEC code_ranges parts = { 0 };

	if (!build->is_interpreter || build->problem)
		return;
	if (problem) {
		build->problem = xstrdup(problem);
		return;
	}
	split_parts_find(unwind_cache_get(watch->host->unwind, object),
			 (struct code_range){ build->evaluation.start, build->evaluation.end },
			 &parts);
	vec_for_each(part, &parts)
		python_build_add_evaluation(build, part->start, part->end);
}

/*
 * NULL for an object without Python. The key goes by contents and owner, unlike an object's stamp:
 * copies of one interpreter share a build, also after the store has closed the first.
 */
static struct python_build *build_of(struct python_watch *watch, const struct object *object)
{
	uint64_t key =
		hash_u64(hash_u64(object->identity ^ object->status.st_uid) ^ object->fingerprint);
	struct python_build *build = intmap_get_pointer(&watch->builds, key);

	if (build || intmap_get(&watch->others, key))
		return build;
	build = python_build_read(object);
	if (build) {
		complete_build(watch, build, object);
		intmap_put_pointer(&watch->builds, key, build);
		return build;
	}
	if (watch->others.count == MAX_OTHERS)
		intmap_deinit(&watch->others);
	intmap_put(&watch->others, key, 1);
	return NULL;
}

/* Its build is NULL if the region has nothing of Python. */
static struct python_interpreter examine(struct python_watch *watch, struct process *process,
					 const struct region *region, uint32_t tid)
{
	const struct object *object =
		region && region->backing
			? process_open_backing(process, region, tid, watch->host->objects)->object
			: NULL;
	struct python_build *build = object ? build_of(watch, object) : NULL;
	struct python_interpreter found = { .process.text_start = UINT64_MAX };
	struct python_process *p = &found.process;

	if (!build)
		return found;
	uint64_t first = region_offset(region, region->start), size = region->end - region->start;

	vec_for_each(segment, &object->segments) {
		if (!segment->executable)
			continue;
		if (segment->file_offset - first < size ||
		    first - segment->file_offset < segment->size) {
			found.build = build;
			found.bias = region->start - segment_vaddr(segment, first);
		}
		p->text_start =
			segment->elf_vaddr < p->text_start ? segment->elf_vaddr : p->text_start;
		p->text_end = segment->elf_vaddr + segment->size;
	}
	*p = (struct python_process){ build->runtime + found.bias, build->code_type + found.bias,
				      p->text_start + found.bias, p->text_end + found.bias,
				      build->offsets };
	return found;
}

static void publish(struct python_watch *watch, uint32_t pid,
		    struct python_interpreter *interpreter)
{
	const struct walker_link *kernel = watch->host->kernel;
	struct runtime_process process = { .walker = WALKER_python };

	if (!kernel)
		return;
	bool is_walked = interpreter && !interpreter->build->problem;

	if (is_walked && !kernel->seeds[WALKER_python])
		kernel->seeds[WALKER_python] = python_new_seed();
	if (is_walked)
		memcpy(process.facts, &interpreter->process, sizeof(interpreter->process));
	kernel->set_process(kernel->context, pid, is_walked ? &process : NULL);
	if (interpreter)
		interpreter->published_ns = clock_now_ns();
}

static void set_interpreter(struct python_watch *watch, uint32_t pid,
			    struct python_interpreter interpreter)
{
	struct python_interpreter *kept =
		intmap_get_pointer(&watch->interpreters, pid) ?: xmalloc(sizeof(*kept));

	*kept = interpreter;
	intmap_put_pointer(&watch->interpreters, pid, kept);
	publish(watch, pid, kept);
}

/* Its build is NULL unless the region has an interpreter. One in the program itself comes first. */
static struct python_interpreter interpreter_in(struct python_watch *watch, struct process *process,
						const struct region *region, uint32_t tid)
{
	if (watch->builds.count >= MAX_BUILDS + watch->interpreters.count)
		drop_unused_builds(watch);
	struct python_interpreter found = examine(watch, process, region, tid);

	if (!found.build || !found.build->is_interpreter)
		return (struct python_interpreter){ 0 };
	struct python_interpreter program = examine(watch, process, &process->executable, tid);

	if (program.build && program.build->is_interpreter) {
		found = program;
	} else if (program.build) {
		/* The loader has moved these out of the library, by copy relocations. */
		if (program.build->runtime)
			found.process.runtime = program.process.runtime;
		if (program.build->code_type)
			found.process.code_type = program.process.code_type;
	}
	return found;
}

static void adopt(struct python_watch *watch, uint32_t pid, struct python_interpreter found)
{
	const struct python_interpreter *present = intmap_get_pointer(&watch->interpreters, pid);

	found.has_rival = present && (present->has_rival ||
				      present->process.text_start != found.process.text_start);
	set_interpreter(watch, pid, found);
}

/* Until Py_Initialize(), the runtime's list of interpreters is empty. */
static bool has_started(const struct python_interpreter *interpreter, uint32_t pid, uint32_t tid)
{
	const struct python_process *p = &interpreter->process;

	if (interpreter->build->problem)
		return false;
	AUTO_FREE uint64_t *first = guarded_read_memory(
		pid, tid, p->runtime + p->offsets.runtime_interpreters, sizeof(*first));

	return first && *first;
}

static bool overlap(const struct python_process *a, const struct python_process *b)
{
	return a->text_start < b->text_end && b->text_start < a->text_end;
}

/*
 * A second libpython is mostly idle, and /proc does not list the two in the order of their loading.
 * Samples correct a wrong choice, but a job that hangs has none until the end.
 */
static void note_map(void *state, struct process *process, const struct event *event)
{
	struct python_watch *watch = state;
	uint32_t pid = process->pid, tid = event->tid;

	if (!python_is_likely_path(event->map.path))
		return;
	struct python_interpreter found =
		interpreter_in(watch, process, process_region_at(process, event->map.start), tid);
	struct python_interpreter *present = intmap_get_pointer(&watch->interpreters, pid);

	if (!found.build)
		return;
	if (!present || overlap(&present->process, &found.process) ||
	    (has_started(&found, pid, tid) && !has_started(present, pid, tid)))
		adopt(watch, pid, found);
	else
		present->has_rival = true;
}

static void forget(void *state, uint32_t pid)
{
	struct python_watch *watch = state;
	AUTO_FREE struct python_interpreter *interpreter =
		intmap_get_pointer(&watch->interpreters, pid);

	intmap_remove(&watch->interpreters, pid);
	python_threads_forget(&watch->threads, pid);
	if (interpreter)
		publish(watch, pid, NULL);
}

static void note_fork(void *state, uint32_t parent_pid, uint32_t pid)
{
	struct python_watch *watch = state;
	const struct python_interpreter *inherited =
		intmap_get_pointer(&watch->interpreters, parent_pid);

	python_threads_forget(&watch->threads, pid);
	if (inherited)
		set_interpreter(watch, pid, *inherited);
	else
		forget(watch, pid);
}

static void take_code(void *state, const struct python_code_record *record)
{
	struct python_watch *watch = state;
	const struct python_interpreter *interpreter =
		intmap_get_pointer(&watch->interpreters, record->start.pid);
	AUTO(python_reader_free) struct python_reader *reader = NULL;
	const struct python_code *code = &record->code;

	if (!code->minor_version) {
		if (!interpreter || python_codes_find(&watch->codes, record->key))
			return;
		reader = python_reader_new(&interpreter->process, record->start.pid,
					   record->start.tid);
		code = python_reader_describe(reader, record);
	}
	if (code && python_codes_add(&watch->codes, record->key, code))
		watch->host->kernel->seeds[WALKER_python] = python_new_seed();
}

static void take_record(void *state, const struct runtime_record *record)
{
	take_code(state, (const struct python_code_record *)record);
}

/* A reader keeps the pages that it has read. */
static void drop_reader(void *state)
{
	python_reader_free(TAKE(((struct python_watch *)state)->reader));
}

static struct bytes walk_blocked(void *state, uint32_t pid, uint32_t tid, uint64_t thread_pointer)
{
	struct python_watch *watch = state;
	const struct python_interpreter *interpreter =
		intmap_get_pointer(&watch->interpreters, pid);

	if (!interpreter || interpreter->build->problem)
		return (struct bytes){ 0 };
	if (watch->reader_pid != pid)
		drop_reader(watch);
	watch->reader_pid = pid;
	watch->reader = watch->reader ?: python_reader_new(&interpreter->process, pid, tid);
	const struct python_stack *stack = python_reader_walk(
		watch->reader, thread_pointer, watch->host->max_depth, take_code, watch);

	return (struct bytes){ (const uint8_t *)stack, python_stack_size(stack) };
}

static const char *name_thread(void *state, const struct event *sample)
{
	struct python_watch *watch = state;
	const struct python_interpreter *interpreter =
		intmap_get_pointer(&watch->interpreters, sample->pid);

	return interpreter && !interpreter->build->problem
		       ? python_thread_name(&watch->threads, &interpreter->process, sample)
		       : NULL;
}

static bool runs_in(const struct python_process *p, const vec_u64 *frames)
{
	vec_for_each(frame, frames)
		if (frame_lookup_address(*frame) - p->text_start < p->text_end - p->text_start)
			return true;
	return false;
}

/*
 * An interpreter's file can have another name. The kernel hands over the first sample in each
 * object, so those are all that we need to search, unless the process is known to have several.
 */
static bool needs_search(const struct python_interpreter *present, const struct event *event,
			 const vec_u64 *frames)
{
	if (!present)
		return event->sample.registers;
	return (event->sample.registers || present->has_rival) &&
	       !runs_in(&present->process, frames);
}

/* Takes the outermost interpreter that has any of the frames. Returns whether there is one. */
static bool search(struct python_watch *watch, struct process *process, uint32_t tid,
		   const vec_u64 *frames)
{
	const struct region *last = NULL;

	for (size_t i = frames->count; i-- > 0;) {
		const struct region *region =
			process_region_at(process, frame_lookup_address(frames->items[i]));

		if (region == last)
			continue;
		struct python_interpreter found = interpreter_in(watch, process, region, tid);

		if (found.build) {
			adopt(watch, process->pid, found);
			return true;
		}
		last = region;
	}
	return false;
}

const struct python_interpreter *python_watch_sample(struct python_watch *watch,
						     const struct native_stack *stack,
						     struct placement *placement)
{
	const struct event *event = stack->event;
	const struct python_stack *walked =
		(const void *)sample_section(&event->sample, WALKER_python).data;

	if (needs_search(intmap_get_pointer(&watch->interpreters, event->pid), event,
			 stack->frames))
		placement->outdates_earlier =
			search(watch, stack->process, event->tid, stack->frames);
	struct python_interpreter *interpreter =
		intmap_get_pointer(&watch->interpreters, event->pid);
	uint64_t runtime =
		interpreter && !interpreter->build->problem ? interpreter->process.runtime : 0;

	placement->is_passing = (walked ? walked->runtime : 0) != runtime;
	/* Samples from before the kernel was told come in a row. */
	if (placement->is_passing && (!interpreter || event->time_ns > interpreter->published_ns))
		publish(watch, event->pid, interpreter);
	return interpreter;
}

const struct runtime python_runtime = {
	.name = "python",
	.title = "Python",
	.open = open_watch,
	.close = close_watch,
	.note_map = note_map,
	.note_fork = note_fork,
	.forget = forget,
	.end_batch = drop_reader,
	.syntax = &(const struct command_syntax){ "python", "bBdEiIOPqRsSuvx", "WX", "", "",
						  " --check-hash-based-pycs ", " -m " },
	.name_thread = name_thread,
	.walker = WALKER_python,
	.if_never_placed = "its memory is not laid out as in CPython",
	.take_record = take_record,
	.place = python_place,
	.describe = python_describe_frame,
	.walk_blocked = walk_blocked,
};
