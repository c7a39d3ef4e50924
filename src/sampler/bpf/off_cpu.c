#include "sampler/bpf/off_cpu.h"

#include <bpf/btf.h>
#include <errno.h>
#include <sys/uio.h>
#include <unistd.h>

#include "os/guarded.h"
#include "runtime/python/reader.h"
#include "sampler/bpf/checks.h"
#include "sampler/bpf/program.h"
#include "sampler/bpf/rings.h"

/* Of the stack in use. No ring has to hold it, so it is more than the kernel copies. */
#define MAX_OPEN_WAIT_PAGES 2048

void bpf_off_cpu_configure(struct sampler_bpf *program, const struct sampler_options *options)
{
	bool wanted = sampler_samples_waits(options);
	bool has_tracepoint =
		wanted && kernel_has_type("btf_trace_sched_exit_tp", BTF_KIND_TYPEDEF);
	struct stat cgroup = { 0 };

	fstat(options->cgroup_fd, &cgroup);
	program->rodata->cgroup_id = cgroup.st_ino;
	program->rodata->wait_event = options->counter_count - 1;
	program->rodata->context_count = wanted ? CONTEXT_COUNT : 1;
	bpf_map__set_max_entries(program->maps.waits, wanted ? WAIT_BUCKETS : 1);
	bpf_program__set_autoload(program->progs.renew_slot, wanted);
	bpf_program__set_autoload(program->progs.give_up_slot, wanted);
	bpf_program__set_autoload(program->progs.switch_in_by_tp, has_tracepoint);
	bpf_program__set_autoload(program->progs.switch_in_by_kprobe, wanted && !has_tracepoint);
	bpf_program__set_autoload(program->progs.find_blocked, wanted);
	bpf_program__set_autoload(program->progs.list_open_waits, wanted);
}

int bpf_off_cpu_attach(struct sampler_bpf *program, struct error *err)
{
	static const char *const names[] = { "finish_task_switch.isra.0", "finish_task_switch",
					     "finish_task_switch.constprop.0" };
	struct bpf_link **link = &program->links.switch_in_by_kprobe;

	if (!bpf_program__autoload(program->progs.switch_in_by_kprobe))
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(names) && !*link; i++)
		*link = bpf_program__attach_kprobe(program->progs.switch_in_by_kprobe, false,
						   names[i]);
	if (*link)
		return 0;
	return error_set(
		err, -ENOTSUP,
		"--off-cpu needs Linux 6.16, or a kprobe on finish_task_switch, which this "
		"kernel refuses: %s",
		strerror(errno));
}

/* Reads a whole record. An iterator says EAGAIN after a million tasks with no output. */
static bool read_record(int fd, void *record, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t got = read(fd, (char *)record + done, size - done);

		if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR))
			return false;
		done += got > 0 ? got : 0;
	}
	return true;
}

void bpf_off_cpu_begin(struct sampler_bpf *program, uint64_t now_ns)
{
	if (!program->links.find_blocked)
		return;
	AUTO_CLOSE int fd = bpf_iter_create(bpf_link__fd(program->links.find_blocked));

	program->bss->waits_from_ns = now_ns;
	program->bss->waits_until_ns = UINT64_MAX;
	read_record(fd, &(char){ 0 }, 1);
}

void bpf_off_cpu_end(struct sampler_bpf *program, uint64_t now_ns)
{
	program->bss->waits_until_ns = now_ns;
}

typedef VEC(struct stack_page) page_list;

static bool copy_page(uint32_t tid, uint64_t address, page_list *pages)
{
	vec_reserve(pages, pages->count + 1);
	struct stack_page *page = &pages->items[pages->count];
	struct iovec to = { page->bytes, STACK_PAGE_SIZE }, from = { (void *)address, to.iov_len };
	bool is_copied = process_vm_readv((pid_t)tid, &to, 1, &from, 1, 0) == STACK_PAGE_SIZE;

	page->address = address;
	pages->count += is_copied;
	return is_copied;
}

static void copy_stack(uint32_t tid, struct stack_extent extent, page_list *pages)
{
	uint64_t address = extent.first_page;

	/* The first page may hold only the red zone, and be missing. */
	while (address < extent.end && pages->count < MAX_OPEN_WAIT_PAGES &&
	       (copy_page(tid, address, pages) || address == extent.first_page))
		address += STACK_PAGE_SIZE;
	if (extent.end == extent.top && address >= extent.end)
		return;
	address = extent.top & -(uint64_t)STACK_PAGE_SIZE;
	for (int i = 0; i < TOP_PAGES && copy_page(tid, address, pages); i++)
		address -= STACK_PAGE_SIZE;
}

/* A thread that has run since it was listed has sent its own sample, and our copy is no good. */
static bool claim_wait(struct wait_bucket *buckets, uint32_t global_id)
{
	struct wait_slot *slots = buckets[global_id % WAIT_BUCKETS].slots;

	for (int i = 0; i < WAIT_SLOTS_PER_BUCKET; i++)
		if (slots[i].id == global_id)
			return __atomic_exchange_n(&slots[i].since_ns, 0, __ATOMIC_ACQ_REL);
	return false;
}

/* The iterator lists a process's threads together, or nearly so. */
struct open_python {
	const struct sampler_bpf *program;
	event_handler *handler;
	void *context;
	uint32_t pid;
	struct python_reader *reader; /* NULL if that process has no interpreter */
};

static void pass_on_code(void *context, const struct python_code_record *record)
{
	const struct open_python *python = context;
	struct event event = bpf_python_code_event(record);

	python->handler(python->context, &event);
}

static const struct python_stack *read_python(struct open_python *python,
					      const struct open_wait_record *record)
{
	const struct sample_record *sample = &record->sample;
	struct python_process process;

	if (python->pid != sample->pid) {
		python_reader_free(TAKE(python->reader));
		python->pid = sample->pid;
		if (bpf_map_lookup_elem(bpf_map__fd(python->program->maps.interpreters),
					&sample->pid, &process) == 0)
			python->reader = python_reader_new(&process, sample->pid, sample->tid);
	}
	if (!python->reader)
		return NULL;
	return python_reader_walk(python->reader, record->thread_pointer,
				  python->program->rodata->max_depth, pass_on_code, python);
}

void bpf_off_cpu_take_open(struct sampler_bpf *program, struct wait_bucket *buckets,
			   event_handler *handler, void *context)
{
	if (!program->links.list_open_waits)
		return;
	AUTO_CLOSE int fd = bpf_iter_create(bpf_link__fd(program->links.list_open_waits));
	AUTO_VEC page_list pages = { 0 };
	struct open_python python = { program, handler, .context = context };
	struct open_wait_record record;

	while (read_record(fd, &record, sizeof(record))) {
		struct event event = bpf_sample_event(&record.sample, record.kernel_frames);
		uint64_t leaf = record.registers.value[REGISTER_IP] | FRAME_EXACT;

		pages.count = 0;
		event.sample.user_frames = &leaf;
		event.sample.user_count = record.sample.end != WALK_NO_USER_STACK;
		if (record.sample.end == WALK_NO_LAYOUT &&
		    guarded_memory_is_locked(event.pid, event.tid)) {
			event.sample.known_end = STACK_MEMORY_LOCKED;
		} else if (record.sample.end == WALK_NO_LAYOUT) {
			copy_stack(event.tid, record.extent, &pages);
			event.sample.registers = &record.registers;
			event.sample.stack.pages = pages.items;
			event.sample.stack.count = pages.count;
			event.sample.python = read_python(&python, &record);
		}
		if (claim_wait(buckets, record.global_id) && event.sample.weight)
			handler(context, &event);
	}
	python_reader_free(python.reader);
}
