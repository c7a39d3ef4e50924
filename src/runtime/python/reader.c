#include "runtime/python/reader.h"

#include <string.h>
#include <sys/random.h>

#include "base/clock.h"
#include "base/intmap.h"
#include "os/guarded.h"
#include "runtime/python/code.h"

#define PYTHON_GLOBAL static
#define PYTHON_MAY_WALK(walk) true
#include "bpf/runtime/python/walk.h"

#define MAX_KEPT_PAGES 4096
#define MAX_DESCRIBED_BYTES (4 << 20) /* for one thread */

struct python_reader {
	struct python_walk walk; /* first, so that the walk leads to the reader */
	__u64 words[MAX_FRAMES];
	uint32_t pid, tid;
	struct intmap pages;
	python_code_handler *handler;
	void *context;
};

static const uint8_t *page_at(struct python_reader *reader, uint64_t address)
{
	uint8_t *page = intmap_get_pointer(&reader->pages, address);

	if (page)
		return page;
	if (reader->pages.count == MAX_KEPT_PAGES)
		intmap_deinit_and_free(&reader->pages);
	page = guarded_read_memory(reader->pid, reader->tid, address, STACK_PAGE_SIZE);
	if (page)
		intmap_put_pointer(&reader->pages, address, page);
	return page;
}

/* As in the kernel, a read that fails gives zeros. */
static long python_read(struct python_walk *walk, void *to, __u32 size, __u64 address)
{
	for (size_t done = 0; done < size;) {
		size_t offset = (address + done) % STACK_PAGE_SIZE, rest = STACK_PAGE_SIZE - offset;
		const uint8_t *page =
			page_at((struct python_reader *)walk, address + done - offset);

		if (!page) {
			memset(to, 0, size);
			return -1;
		}
		rest = rest < size - done ? rest : size - done;
		memcpy((uint8_t *)to + done, page + offset, rest);
		done += rest;
	}
	return 0;
}

static long python_send(struct python_walk *walk, __u64 size)
{
	struct python_reader *reader = (struct python_reader *)walk;

	(void)size;
	if (walk->record.code.minor_version)
		reader->handler(reader->context, &walk->record);
	return 0;
}

struct python_reader *python_reader_new(const struct python_process *process, uint32_t pid,
					uint32_t tid)
{
	struct python_reader *reader = xcalloc(1, sizeof(*reader));

	reader->walk.process = *process;
	reader->walk.record.start.pid = reader->pid = pid;
	reader->walk.record.start.tid = reader->tid = tid;
	reader->walk.seed = python_new_seed();
	return reader;
}

void python_reader_free(struct python_reader *reader)
{
	if (reader)
		intmap_deinit_and_free(&reader->pages);
	free(reader);
}

uint64_t python_reader_word(struct python_reader *reader, uint64_t address)
{
	return python_peek(&reader->walk, address);
}

char *python_reader_text(struct python_reader *reader, uint64_t address)
{
	struct python_walk *walk = &reader->walk;
	const struct python_text *text = &walk->text;

	if (!python_find_text(walk, address, false))
		return NULL;
	struct bytes contents = { (const uint8_t *)walk->text_words + (text->address - address),
				  text->size < PYTHON_MAX_TEXT_SIZE ? text->size
								    : PYTHON_MAX_TEXT_SIZE };

	return python_decode(contents, text->width);
}

uint64_t python_new_seed(void)
{
	uint64_t seed = 0;

	return getrandom(&seed, sizeof(seed), GRND_INSECURE) > 0 ? seed : clock_now_ns();
}

const struct python_stack *python_reader_walk(struct python_reader *reader, uint64_t thread_pointer,
					      uint32_t max_depth, python_code_handler *handler,
					      void *context)
{
	struct python_walk *walk = &reader->walk;

	reader->handler = handler;
	reader->context = context;
	walk->thread_pointer = thread_pointer;
	walk->bytes_left = MAX_DESCRIBED_BYTES;
	python_start(walk, 0);
	for (int i = 0; i < PYTHON_MAX_THREADS && !python_search_turn(walk); i++)
		continue;
	python_make_room(walk, 0, MAX_FRAMES, max_depth);
	do
		walk->end = python_turn(walk, reader->words);
	while (walk->end == PYTHON_GOES_ON);
	struct python_stack stack = python_stack_of(walk, 0);

	return memcpy(reader->words, &stack, sizeof(stack));
}

const struct python_code *python_reader_describe(struct python_reader *reader,
						 const struct python_code_record *record)
{
	struct python_walk *walk = &reader->walk;

	return python_read_code(walk, record->address) == record->fingerprint &&
			       python_describe(walk)
		       ? &walk->record.code
		       : NULL;
}
