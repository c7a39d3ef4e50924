/* Names the addresses of one object: first from its symbols, then from its DWARF. */
#include "symbol/worker.h"

#include <lzma.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"
#include "symbol/demangle.h"
#include "symbol/dwarf_lookup.h"
#include "symbol/dwarf_package.h"
#include "symbol/go_names.h"
#include "symbol/sandbox.h"
#include "symbol/symtab.h"

#define MAX_MINI_DEBUG_SIZE ((size_t)512 << 20)
#define MAX_MINI_DEBUG_RATIO 64 /* it packs to about a fifth */
#define MINI_DEBUG_GRACE ((size_t)16 << 20)

struct worker {
	struct query *queries; /* those that are still open */
	size_t count;
	uint32_t *indexes; /* of these, among all */
	FILE *answers;
	struct symtab symtab;
	struct dwarf_package package;
};

static void put_number(struct worker *worker, uint32_t number)
{
	fwrite(&number, sizeof(number), 1, worker->answers);
}

static void put_text(struct worker *worker, const char *text)
{
	fwrite(text, 1, strnlen(text, MAX_NAME_LENGTH), worker->answers);
	fputc('\0', worker->answers);
}

static void put_answer(struct worker *worker, size_t index, const struct source_frame *frames,
		       size_t count)
{
	put_number(worker, worker->indexes[index]);
	put_number(worker, count);
	for (size_t i = 0; i < count; i++) {
		put_number(worker, frames[i].line);
		put_number(worker, frames[i].start_line);
		put_text(worker, frames[i].name);
		put_text(worker, frames[i].system_name);
		put_text(worker, frames[i].file);
	}
}

static void put_problem(struct worker *worker, const char *problem)
{
	put_number(worker, ANSWER_PROBLEM);
	put_text(worker, problem);
}

/* MiniDebugInfo: an ELF file with the symbols that were stripped, compressed into a section. */
static Elf *open_mini_debug_info(struct worker *worker, Elf *elf)
{
	struct bytes packed = elf_section_bytes(elf, ".gnu_debugdata", SIZE_MAX);
	size_t most = MINI_DEBUG_GRACE + MAX_MINI_DEBUG_RATIO * packed.size;

	most = most < MAX_MINI_DEBUG_SIZE ? most : MAX_MINI_DEBUG_SIZE;
	for (size_t room = 8 * packed.size; room && room <= most; room *= 2) {
		AUTO_FREE uint8_t *image = xmalloc(room);
		uint64_t memory_limit = MAX_MINI_DEBUG_SIZE;
		size_t taken = 0, size = 0;
		lzma_ret status =
			lzma_stream_buffer_decode(&memory_limit, 0, NULL, packed.data, &taken,
						  packed.size, image, &size, room);

		if (status == LZMA_OK)
			return elf_memory((char *)TAKE(image), size);
		if (status != LZMA_BUF_ERROR)
			break;
	}
	if (packed.size)
		put_problem(worker, "its MiniDebugInfo (.gnu_debugdata) is damaged, or too large");
	return NULL;
}

/* Go's own table knows all that its DWARF does, and is there in a stripped program too. */
static void answer_go_queries(struct worker *worker)
{
	struct source_frame frames[MAX_INLINE_DEPTH];
	struct go_names names = { 0 };
	struct object *object;
	struct error err;
	size_t open = 0;

	if (object_new(dup(WORKER_OBJECT), "", &object, &err) < 0)
		return;
	go_names_init(&names, object);
	for (size_t i = 0; i < worker->count; i++) {
		size_t count = go_names_at(&names, worker->queries[i].elf_vaddr, frames);

		if (count) {
			put_answer(worker, i, frames, count);
			continue;
		}
		worker->queries[open] = worker->queries[i];
		worker->indexes[open++] = worker->indexes[i];
	}
	worker->count = open;
	go_table_deinit(&names.table);
	object_free(object);
}

static void answer_from_symbols(struct worker *worker)
{
	const struct symbol *last = NULL;
	AUTO_FREE char *name = NULL;

	for (size_t i = 0; i < worker->count; i++) {
		const struct symbol *symbol =
			symtab_find(&worker->symtab, &worker->queries[i], NULL);

		if (!symbol)
			continue;
		if (symbol != last) {
			free(name);
			name = demangle_for_display(symbol->name);
			last = symbol;
		}
		put_answer(worker, i, &(struct source_frame){ name, symbol->name, "", 0, 0 }, 1);
	}
}

/* The function itself takes its symbol's name: the one that it has without DWARF too. */
static void answer_from_dwarf(void *context, size_t index, struct source_frame *frames,
			      size_t count)
{
	struct worker *worker = context;
	struct source_frame *function = &frames[count - 1];
	const struct symbol *symbol =
		symtab_find(&worker->symtab, &worker->queries[index], function->system_name);
	AUTO_FREE char *name = NULL;

	if (symbol && (symbol->is_sized || !*function->name)) {
		name = demangle_for_display(symbol->name);
		function->name = name;
		function->system_name = symbol->name;
	}
	put_answer(worker, index, frames, count);
}

static void offer_packaged_unit(void *context, uint64_t unit_id)
{
	struct worker *worker = context;

	sandbox_substitute_file(dwarf_package_extract(&worker->package, unit_id));
}

static uint64_t lowest_code_address(Elf *elf)
{
	uint64_t lowest = UINT64_MAX;
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, &header) && (header.sh_flags & SHF_EXECINSTR) &&
		    header.sh_addr < lowest)
			lowest = header.sh_addr;
	return lowest == UINT64_MAX ? 0 : lowest;
}

static int search_dwarf(struct worker *worker, Elf *elf, int fd, struct error *err)
{
	struct dwarf_lookup lookup = { worker->queries,	    worker->count, lowest_code_address(elf),
				       answer_from_dwarf,   worker,	   offer_packaged_unit,
				       sandbox_confirm_file };
	SCOPED(dwarf_file_close) struct dwarf_file supplement = { 0 };
	SCOPED(dwarf_file_close) struct dwarf_file file = { 0 };
	GElf_Shdr header;
	int rc = dwarf_file_open(fd, &file, err);

	if (rc < 0 || !file.dwarf)
		return rc;
	if (elf_section(elf, ".gnu_debugaltlink", &header)) {
		if (dwarf_file_open(WORKER_SUPPLEMENT, &supplement, err) == 0 && supplement.dwarf)
			dwarf_setalt(file.dwarf, supplement.dwarf);
		else
			put_problem(worker, "the file that dwz shared its DWARF into is missing");
	}
	dwarf_package_open(WORKER_PACKAGE, &worker->package);
	rc = dwarf_look_up(&file, &lookup, err);
	dwarf_package_close(&worker->package);
	return rc;
}

/* The Elf handles and the queries last until the process ends, which is next. */
static void work(struct worker *worker)
{
	struct error err;
	size_t size = 0;

	if (sandbox_enter(&err) < 0) {
		put_problem(worker, err.text);
		return;
	}
	worker->queries = (struct query *)file_read_fd(WORKER_QUERIES, SIZE_MAX, &size);
	worker->count = size / sizeof(struct query);
	worker->indexes = xcalloc(worker->count, sizeof(*worker->indexes));
	for (size_t i = 0; i < worker->count; i++)
		worker->indexes[i] = i;
	answer_go_queries(worker);
	if (!worker->count)
		return;
	Elf *object = elf_open(WORKER_OBJECT), *debug = elf_open(WORKER_DEBUG);

	symtab_add_elf(&worker->symtab, object);
	symtab_add_elf(&worker->symtab, debug ?: open_mini_debug_info(worker, object));
	symtab_sort(&worker->symtab);
	symtab_add_plt(&worker->symtab, object);
	answer_from_symbols(worker);
	fflush(worker->answers);
	if (elf_section(debug ?: object, ".debug_info", &(GElf_Shdr){ 0 }))
		send(WORKER_BROKER, WORKER_AT_DWARF, sizeof(WORKER_AT_DWARF), MSG_NOSIGNAL);
	if (search_dwarf(worker, debug ?: object, debug ? WORKER_DEBUG : WORKER_OBJECT, &err) < 0)
		put_problem(worker, err.text);
}

void symbol_worker_run_if_asked(int argc, char **argv)
{
	if (argc != 2 || strcmp(argv[1], WORKER_COMMAND) != 0)
		return;
	struct worker worker = { .answers = fdopen(WORKER_ANSWERS, "w") };

	if (worker.answers)
		work(&worker);
	_exit(worker.answers && fflush(worker.answers) == 0 ? 0 : 1);
}
