/*
 * accelerated SECONDS JOB[:ARGUMENT]...: uses devices. Each job runs in a thread of its own, named
 * after it. "open" and "map" only hold a node. It says "ready" once all have begun.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../module/requests.h"
#include "work.h"

#define PAGE 4096

/* DRM's requests, which every such driver takes. */
struct version {
	int numbers[3];
	struct {
		size_t length;
		char *text;
	} strings[3];
};

struct dumb_buffer {
	uint32_t height, width, bits, flags, handle, pitch;
	uint64_t size;
};

struct dumb_map {
	uint32_t handle, unused;
	uint64_t offset;
};

struct job {
	const char *name;
	void (*step)(const struct job *job);
	unsigned long request, microseconds;
	int fd;
};

static void check(int failed, const char *what)
{
	if (failed) {
		perror(what);
		exit(1);
	}
}

FRAME static void request(const struct job *job)
{
	check(ioctl(job->fd, job->request, job->microseconds), job->name);
}

FRAME static void ask_version(const struct job *job)
{
	check(ioctl(job->fd, _IOWR('d', 0x00, struct version), &(struct version){ 0 }), job->name);
}

static uint32_t make_buffer(const struct job *job)
{
	struct dumb_buffer buffer = { .height = 256, .width = PAGE / 4, .bits = 32 };

	check(ioctl(job->fd, _IOWR('d', 0xb2, struct dumb_buffer), &buffer), job->name);
	return buffer.handle;
}

FRAME static void feed(const struct job *job)
{
	struct dumb_buffer buffer = { .height = 16, .width = 16, .bits = 32 };

	check(ioctl(job->fd, _IOWR('d', 0xb2, struct dumb_buffer), &buffer), job->name);
	check(ioctl(job->fd, _IOWR('d', 0xb4, uint32_t), &buffer.handle), job->name);
}

static void touch(int fd, size_t pages, uint64_t offset)
{
	volatile char *memory = mmap(NULL, pages * PAGE, PROT_READ, MAP_SHARED, fd, (off_t)offset);

	check(memory == MAP_FAILED, "mmap");
	for (size_t i = 0; i < pages; i++)
		scratch += memory[i * PAGE];
	munmap((void *)memory, pages * PAGE);
}

FRAME static void touch_buffer(const struct job *job)
{
	struct dumb_map map = { .handle = make_buffer(job) };

	check(ioctl(job->fd, _IOWR('d', 0xb3, struct dumb_map), &map), job->name);
	for (int i = 0; i < 100; i++)
		touch(job->fd, 256, map.offset);
	check(ioctl(job->fd, _IOWR('d', 0xb4, uint32_t), &map.handle), job->name);
}

FRAME static void touch_node(const struct job *job)
{
	touch(job->fd, 1, 0);
}

FRAME static void read_node(const struct job *job)
{
	char block[1 << 16];

	check(read(job->fd, block, sizeof(block)) < 0, job->name);
}

FRAME static void plain(const struct job *job)
{
	(void)job;
	mix(100000);
}

FRAME static void called_back(void)
{
	mix(100000);
}

FRAME static void call_library(const struct job *job)
{
	void (*function)(void (*)(void)) = dlsym(RTLD_DEFAULT, "vendor_call");

	(void)job;
	check(!function, "vendor_call");
	if (function)
		function(called_back);
}

/* The library starts a thread, which has no name of its own and works in code of ours. */
FRAME static void communicate(const struct job *job)
{
	void (*start)(void (*)(void)) = dlsym(RTLD_DEFAULT, "vendor_start");

	check(!start, job->name);
	if (start)
		start(called_back);
	pause();
}

FRAME static void hold(const struct job *job)
{
	(void)job;
	pause();
}

FRAME static void hold_mapped(const struct job *job)
{
	check(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, job->fd, 0) == MAP_FAILED, job->name);
	pause();
}

FRAME static void stall(const struct job *job)
{
	sleep(1);
	touch(job->fd, 1, (uint64_t)STALLING_PAGE * PAGE);
}

static const struct job kinds[] = {
	{ "burn", request, REQUEST_BURN, .microseconds = 2000 },
	{ "nap", request, REQUEST_SLEEP, .microseconds = 20000 },
	{ "hang", request, REQUEST_SLEEP, .microseconds = 1000000000 },
	{ "interrupt", request, REQUEST_INTERRUPT, .microseconds = 3000 },
	{ "work", request, REQUEST_WORK, .microseconds = 3000 },
	{ "kthread", request, REQUEST_KERNEL_THREAD, .microseconds = 3000 },
	{ "timer", request, REQUEST_BURN_WITH_TIMER, .microseconds = 10000 },
	{ "version", .step = ask_version },
	{ "feed", .step = feed },
	{ "buffer", .step = touch_buffer },
	{ "touch", .step = touch_node },
	{ "read", .step = read_node },
	{ "plain", .step = plain },
	{ "cuda-EvtHandlr", .step = plain },
	{ "library", .step = call_library },
	{ "communicate", .step = communicate },
	{ "stall", .step = stall },
	{ "open", .step = hold },
	{ "map", .step = hold_mapped },
};

FRAME static void *run_job(void *context)
{
	const struct job *job = context;

	pthread_setname_np(pthread_self(), job->name);
	for (;;)
		job->step(job);
	return NULL;
}

static void start_job(struct job *job, char *text)
{
	const char *name = strsep(&text, ":");
	pthread_t thread;

	for (size_t i = 0; i < sizeof(kinds) / sizeof(*kinds); i++)
		if (!strcmp(kinds[i].name, name))
			*job = kinds[i];
	check(!job->step, name);
	job->fd = text ? open(text, O_RDWR) : 0;
	check(job->fd < 0, text);
	check(pthread_create(&thread, NULL, run_job, job), name);
}

int main(int argc, char **argv)
{
	static struct job jobs[32];

	for (int i = 2; i < argc && i < 32; i++)
		start_job(&jobs[i], argv[i]);
	puts("ready");
	fflush(stdout);
	usleep((useconds_t)(1e6 * strtod(argv[1], NULL)));
	_exit(0);
}
