/* pressure MODE [ARGUMENT...]: what makes sampling hard. */
#include <linux/bpf.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "modes.h"
#include "work.h"

#define IDLE_THREADS 300
#define LATE_THREADS 60
#define VALUE_SIZE (1 << 20)

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

FRAME void *idle(void *unused)
{
	pause();
	return unused;
}

FRAME void *latecomer(void *unused)
{
	prctl(PR_SET_NAME, "latecomer");
	pthread_mutex_lock(&turn);
	work_for(0.01);
	pthread_mutex_unlock(&turn);
	return unused;
}

static int has_input(void)
{
	return poll(&(struct pollfd){ .events = POLLIN }, 1, 0);
}

/*
 * Reads a profiler's pid, and starts a thread for each few descriptors that it opens. After a
 * second line each of those works for 10 ms.
 */
FRAME void born_meanwhile(void)
{
	long step = sysconf(_SC_NPROCESSORS_ONLN) * 2 * IDLE_THREADS / LATE_THREADS;
	pthread_t threads[LATE_THREADS];
	char pid[16] = "", path[64];

	for (int i = 0; i < IDLE_THREADS; i++)
		pthread_create(&threads[0], NULL, idle, NULL);
	puts("ready");
	fflush(stdout);
	for (int i = 0; i < 15 && read(0, &pid[i], 1) == 1 && pid[i] != '\n'; i++)
		continue;
	pthread_mutex_lock(&turn);
	for (int i = 0; i < LATE_THREADS; i++) {
		snprintf(path, sizeof(path), "/proc/%ld/fd/%ld", strtol(pid, NULL, 10),
			 20 + i * step);
		while (access(path, F_OK) < 0 && !has_input())
			continue;
		pthread_create(&threads[i], NULL, latecomer, NULL);
	}
	getchar();
	pthread_mutex_unlock(&turn);
	for (int i = 0; i < LATE_THREADS; i++)
		pthread_join(threads[i], NULL);
}

/* Starts this many threads after a line of input, and ends with them all alive. */
FRAME void idle_crowd(void)
{
	pthread_attr_t small;
	pthread_t thread;

	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 1 << 16);
	pthread_attr_setguardsize(&small, 0);
	getchar();
	for (long i = strtol(arguments[0], NULL, 10); i > 0; i--)
		if (pthread_create(&thread, &small, idle, NULL))
			exit(1);
}

/* The kernel runs no BPF program on a CPU that is updating a map. Prints the CPU time. */
FRAME void update_maps(void)
{
	static char value[VALUE_SIZE];
	static union bpf_attr create, update;
	static __u32 key;

	create.map_type = BPF_MAP_TYPE_ARRAY;
	create.key_size = sizeof(key);
	create.value_size = sizeof(value);
	create.max_entries = 1;
	update.map_fd = syscall(SYS_bpf, BPF_MAP_CREATE, &create, sizeof(create));
	update.key = (uintptr_t)&key;
	update.value = (uintptr_t)value;
	while (clock_seconds(CLOCK_PROCESS_CPUTIME_ID) < strtod(arguments[0], NULL))
		if (syscall(SYS_bpf, BPF_MAP_UPDATE_ELEM, &update, sizeof(update)) < 0)
			exit(1);
	printf("%f\n", clock_seconds(CLOCK_PROCESS_CPUTIME_ID));
}

FRAME void below_large_frame(void)
{
	work_for(0.15);
}

/* Its frame has 20 kB, all of them in use. */
FRAME void large_frame(void)
{
	volatile char room[20 << 10];

	for (size_t i = 0; i < sizeof(room); i++)
		room[i] = 1;
	below_large_frame();
	room[0] = 0;
}
