/* places MODE [ARGUMENT...]: runs code from places where a profiler has to look for it. */
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "work.h"

#define PAGE 4096

extern char **environ;

/* A section of its own, so that it can be moved while the rest runs, or be linked far away. */
FRAME __attribute__((section("moved"), aligned(PAGE))) void movable(double seconds)
{
	work_for(seconds);
}
__asm__(".pushsection moved, \"ax\"; .subsection 1; .p2align 12; .popsection");
extern char __start_moved[], __stop_moved[];

static void *anonymous(void *address, size_t size, int protection)
{
	return mmap(address, size, protection,
		    MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0), -1, 0);
}

/* The two ways in which servers put their text on huge pages. */
static void move_text(int by_mremap)
{
	size_t size = __stop_moved - __start_moved;
	void *copy = memcpy(anonymous(NULL, size, PROT_READ | PROT_WRITE), __start_moved, size);

	if (by_mremap) {
		mprotect(copy, size, PROT_READ | PROT_EXEC);
		mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, __start_moved);
	} else {
		anonymous(__start_moved, size, PROT_READ | PROT_WRITE | PROT_EXEC);
		madvise(__start_moved, size, MADV_HUGEPAGE);
		memcpy(__start_moved, copy, size);
	}
	puts("moved");
	fflush(stdout);
}

static void run_from_memory(char **arguments)
{
	int memory = memfd_create("in memory", 0), file = open(arguments[0], O_RDONLY);

	while (sendfile(memory, file, NULL, 1 << 20) > 0)
		continue;
	fexecve(memory, arguments, environ);
}

FRAME void under_first(void)
{
	work_for(0.3);
}

FRAME void under_second(void)
{
	work_for(0.3);
	scratch++;
}

static void write_dump_record(FILE *dump, const void *code, size_t size, const char *name)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	const uint32_t head[] = { 0, 56 + strlen(name) + 1 + size };
	const uint64_t fields[] = { now.tv_sec * UINT64_C(1000000000) + now.tv_nsec,
				    0,
				    (uintptr_t)code,
				    (uintptr_t)code,
				    size,
				    0 };

	fwrite(head, sizeof(head), 1, dump);
	fwrite(fields, sizeof(fields), 1, dump);
	fwrite(name, strlen(name) + 1, 1, dump);
	fwrite(code, size, 1, dump);
	fflush(dump);
}

/* A JIT that makes "first", and later "second" at the same address. */
static void be_a_jit(int uses_dump)
{
	static const char code[] = "\x55\x48\x89\xe5\xff\xd7\x5d\xc3";
	const uint32_t header[10] = { 0x4a695444, 1, sizeof(header), EM_X86_64, 0, getpid() };
	void *page = anonymous(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC);
	char path[64];

	snprintf(path, sizeof(path), uses_dump ? "jit-%d.dump" : "/tmp/perf-%d.map", getpid());
	FILE *file = fopen(path, "a+");

	if (!file)
		exit(1);
	if (uses_dump) {
		fwrite(header, sizeof(header), 1, file);
		if (mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(file), 0) ==
		    MAP_FAILED)
			exit(1);
	}
	memcpy(page, code, sizeof(code));
	for (int turn = 0; turn < 2; turn++) {
		const char *name = turn ? "second (jit.js:2)" : "first (jit.js:1)";

		if (uses_dump)
			write_dump_record(file, page, sizeof(code), name);
		else
			fprintf(file, "%p %zx %s\n", page, sizeof(code), name);
		fflush(file);
		((void (*)(void (*)(void)))page)(turn ? under_second : under_first);
		usleep(200000);
	}
	fclose(file);
}

int main(int argc, char **argv)
{
	const char *mode = argc > 2 ? argv[1] : "";

	if (!strcmp(mode, "memfd"))
		run_from_memory(argv + 2);
	if (!strcmp(mode, "jit")) {
		be_a_jit(!strcmp(argv[2], "dump"));
		return 0;
	}
	if (!strcmp(mode, "mmap") || !strcmp(mode, "mremap"))
		move_text(!strcmp(mode, "mremap"));
	movable(*mode ? strtod(argv[2], NULL) : 0.3);
	return 0;
}
