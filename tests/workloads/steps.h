/*
 * A workload that a test steers. It takes steps such as "launch 100" from its arguments, or else
 * from its input, and answers each with a line. These are the steps that concern only the process.
 */
#pragma once

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define UNUSED __attribute__((unused))
#define STEP static __attribute__((noinline))

struct step {
	const char *name;
	void (*run)(long number);
};

static const struct step *own_steps; /* they end with an empty one */

/* A step that is registered by `at_exit`, before anything else. */
static char exit_step[100];

static void run_step(const char *line);

static void run_exit_step(void)
{
	if (*exit_step)
		run_step(exit_step);
}

#define THREAD_COUNT 4

static void in_threads(void *(*function)(void *), long number)
{
	pthread_t threads[THREAD_COUNT];

	for (int i = 0; i < THREAD_COUNT; i++)
		pthread_create(&threads[i], NULL, function, (void *)number);
	for (int i = 0; i < THREAD_COUNT; i++)
		pthread_join(threads[i], NULL);
}

#define PACED_BATCH 20

static long nanoseconds_by(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

/* Runs a batch of launches in each millisecond, and prints this thread's CPU time for a launch. */
static void pace(long batches, void (*batch)(void))
{
	long next_ns = nanoseconds_by(CLOCK_MONOTONIC), used_ns = 0;

	for (long i = 0; i < batches; i++) {
		used_ns -= nanoseconds_by(CLOCK_THREAD_CPUTIME_ID);
		batch();
		used_ns += nanoseconds_by(CLOCK_THREAD_CPUTIME_ID);
		next_ns += 1000000;
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
				&(struct timespec){ next_ns / 1000000000, next_ns % 1000000000 },
				NULL);
	}
	printf("%.1f", (double)used_ns / batches / PACED_BATCH);
}

static void step_sleep(long milliseconds)
{
	usleep(milliseconds * 1000);
}

static void step_quick_exit(long status)
{
	_exit(status);
}

/* As a daemon does. Then its own files take the numbers. */
static void step_close_all(long count)
{
	for (int fd = 3; fd < 3 + count; fd++)
		close(fd);
	for (int fd = 3; fd < 3 + count; fd++)
		open("/dev/null", O_RDONLY);
}

static void step_count_open(long count)
{
	int open_count = 0;

	for (int fd = 3; fd < 3 + count; fd++)
		open_count += fcntl(fd, F_GETFD) >= 0;
	printf("%d", open_count);
}

/* It ends the process at a prctl(), as a strict sandbox does. */
static void step_forbid_prctl(UNUSED long number)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_prctl, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 4, filter }))
		abort();
}

static void in_child(const char *line)
{
	int status;

	fflush(stdout);
	pid_t child = fork();

	if (child == 0) {
		run_step(line);
		exit(0);
	}
	if (waitpid(child, &status, 0) != child || status)
		abort();
}

static bool run_from(const struct step *steps, const char *line)
{
	size_t length = strcspn(line, " \n");

	for (; steps->name; steps++) {
		if (strlen(steps->name) == length && !strncmp(line, steps->name, length)) {
			steps->run(strtol(line + length, NULL, 10));
			return true;
		}
	}
	return false;
}

static void run_step(const char *line)
{
	static const struct step common[] = {
		{ "sleep", step_sleep },	   { "forbid_prctl", step_forbid_prctl },
		{ "_exit", step_quick_exit },	   { "close_all", step_close_all },
		{ "count_open", step_count_open }, { 0 },
	};

	if (!strncmp(line, "fork ", 5))
		in_child(line + 5);
	else if (!strncmp(line, "at_exit ", 8))
		snprintf(exit_step, sizeof(exit_step), "%s", line + 8);
	else if (!strncmp(line, "exec ", 5))
		execl("/proc/self/exe", "again", "start", line + 5, NULL);
	else if (!run_from(own_steps, line) && !run_from(common, line))
		abort();
}

static int run_steps(const struct step *steps, char **arguments)
{
	char line[90];

	own_steps = steps;
	atexit(run_exit_step);
	for (char **next = arguments + 1;
	     arguments[1] ? *next : fgets(line, sizeof(line), stdin);) {
		run_step(arguments[1] ? *next++ : line);
		puts("");
		fflush(stdout);
	}
	return 0;
}
