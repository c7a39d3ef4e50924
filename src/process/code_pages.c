#include "process/code_pages.h"

#include "base/clock.h"
#include "base/hash.h"
#include "os/guarded.h"

#define CODE_PAGE_SIZE 4096

void code_pages_deinit(struct code_pages *pages)
{
	for (size_t i = 0; i < CODE_PAGE_COUNT; i++)
		free(TAKE(pages->pages[i].bytes));
	*pages = (struct code_pages){ 0 };
}

/* A copy that was made after the sample is as near to it as a new one would be. */
static const uint8_t *page_at(struct code_pages *pages, const struct process *process, uint32_t tid,
			      uint64_t time_ns, uint64_t address)
{
	struct code_page *page =
		&pages->pages[hash_u64(address + process->serial) % CODE_PAGE_COUNT];

	if (page->address == address && page->process_serial == process->serial &&
	    page->time_ns >= time_ns)
		return page->bytes;
	uint8_t *bytes = guarded_read_memory(process->pid, tid, address, CODE_PAGE_SIZE);

	free(page->bytes);
	*page = (struct code_page){ address, process->serial, clock_now_ns(), bytes };
	return bytes;
}

bool code_pages_read(struct code_pages *pages, const struct process *process, uint32_t tid,
		     uint64_t time_ns, uint64_t address, void *to, size_t size)
{
	for (size_t done = 0; done < size;) {
		size_t at = (address + done) % CODE_PAGE_SIZE, part = CODE_PAGE_SIZE - at;
		const uint8_t *page = page_at(pages, process, tid, time_ns, address + done - at);

		if (!page)
			return false;
		part = part < size - done ? part : size - done;
		memcpy((uint8_t *)to + done, page + at, part);
		done += part;
	}
	return true;
}
