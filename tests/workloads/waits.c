/* waits MODE [NUMBER]: threads that block, for known times and in known places. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "work.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int there[2], back[2];
static double amount;

FRAME static void nap(long microseconds)
{
	nanosleep(&(struct timespec){ .tv_nsec = 1000 * microseconds }, NULL);
}

/* Prints how long it really slept. */
FRAME static void naps(void)
{
	double asleep = 0;

	for (int i = 0; i < 25; i++) {
		work_for(0.01);
		asleep -= clock_seconds(CLOCK_MONOTONIC);
		nap(30000);
		asleep += clock_seconds(CLOCK_MONOTONIC);
	}
	printf("%f\n", asleep);
}

FRAME static void *stuck_on_lock(void *unused)
{
	pthread_mutex_lock(&lock);
	return unused;
}

FRAME static void stuck_on_pipe(void)
{
	scratch = read(there[0], &(char){ 0 }, 1);
}

FRAME static void descend(int depth)
{
	volatile char room[4000];

	room[0] = 0;
	if (depth)
		descend(depth - 1);
	else
		stuck_on_pipe();
	scratch += room[0];
}

FRAME static void *stuck_deep(void *unused)
{
	descend(300);
	return unused;
}

FRAME static void on_signal(int number)
{
	(void)number;
	stuck_on_pipe();
}

FRAME static void *stuck_in_handler(void *unused)
{
	static char room[1 << 16];

	sigaltstack(&(stack_t){ .ss_sp = room, .ss_size = sizeof(room) }, NULL);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = on_signal, .sa_flags = SA_ONSTACK },
		  NULL);
	raise(SIGUSR1);
	return unused;
}

static void start(void *(*job)(void *))
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, job, NULL))
		exit(1);
}

/* With an amount, that many more threads wait for the lock. A line on stdin wakes the main one. */
FRAME static void hang(void)
{
	pthread_mutex_lock(&lock);
	for (int i = 0; i <= (int)amount; i++)
		start(stuck_on_lock);
	start(stuck_deep);
	start(stuck_in_handler);
	nap(100000);
	puts("ready");
	fflush(stdout);
	scratch = getchar();
	pthread_exit(NULL);
}

FRAME static void *echo(void *unused)
{
	char slow;

	while (read(there[0], &slow, 1) == 1) {
		if (slow)
			nap(2000);
		if (write(back[1], &slow, 1) != 1)
			break;
	}
	return unused;
}

FRAME static void ask(char slow)
{
	if (write(there[1], &slow, 1) != 1 || read(back[0], &slow, 1) != 1)
		exit(1);
}

/* These two block at the same instruction, with the same stack pointer. */
FRAME static void often(void)
{
	ask(0);
}

FRAME static void seldom(void)
{
	ask(1);
}

/* Prints the time that passed in each, and the thread's CPU time. */
FRAME static void mixed(void)
{
	double short_ones = 0, long_ones = 0;

	start(echo);
	while (short_ones + long_ones < amount) {
		double before = clock_seconds(CLOCK_MONOTONIC);

		for (int i = 0; i < 300; i++)
			often();
		double between = clock_seconds(CLOCK_MONOTONIC);

		seldom();
		short_ones += between - before;
		long_ones += clock_seconds(CLOCK_MONOTONIC) - between;
	}
	printf("%f %f %f\n", short_ones, long_ones, clock_seconds(CLOCK_THREAD_CPUTIME_ID));
}

FRAME static void *spin(void *unused)
{
	work_for(amount);
	return unused;
}

/* For one CPU, on which they preempt each other. */
FRAME static void contend(void)
{
	start(spin);
	start(spin);
	pthread_exit(NULL);
}

FRAME static void *doze(void *unused)
{
	nap(200000);
	return unused;
}

FRAME static void crowd(void)
{
	for (int i = 0; i < (int)amount; i++)
		start(doze);
	pthread_exit(NULL);
}

int main(int argc, char **argv)
{
	amount = argc > 2 ? strtod(argv[2], NULL) : 0;
	if (argc < 2 || pipe(there) || pipe(back))
		return 2;
	if (!strcmp(argv[1], "naps"))
		naps();
	else if (!strcmp(argv[1], "hang"))
		hang();
	else if (!strcmp(argv[1], "mixed"))
		mixed();
	else if (!strcmp(argv[1], "crowd"))
		crowd();
	else
		contend();
	return 0;
}
