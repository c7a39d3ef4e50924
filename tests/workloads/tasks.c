/* tasks MODE [ARGUMENT...]: threads and processes that come, go and change. */
#include <linux/bpf.h>
#include <linux/sched.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "modes.h"
#include "work.h"

#define FOR_EVER 600

static pthread_barrier_t all_started;

static long number(int index)
{
	return strtol(arguments[index], NULL, 10);
}

FRAME void leaf(double seconds)
{
	work_for(seconds);
}

FRAME void *crowd_member(void *unused)
{
	pthread_barrier_wait(&all_started);
	leaf(0.0003);
	return unused;
}

FRAME void crowd(void)
{
	long count = number(0);
	pthread_t *threads = calloc(count, sizeof(*threads));
	pthread_attr_t small;

	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 1 << 16);
	pthread_barrier_init(&all_started, NULL, count);
	for (long i = 0; i < count; i++)
		if (pthread_create(&threads[i], &small, crowd_member, NULL))
			exit(1);
	for (long i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	free(threads);
}

FRAME void *nothing(void *unused)
{
	return unused;
}

FRAME void churn_threads(void)
{
	while (clock_seconds(CLOCK_PROCESS_CPUTIME_ID) < 0.8) {
		pthread_t thread;

		pthread_create(&thread, NULL, nothing, NULL);
		pthread_join(thread, NULL);
	}
}

FRAME void in_child(double seconds)
{
	leaf(seconds);
	_exit(0);
}

FRAME void *fork_children(void *unused)
{
	for (long i = 0; i < number(0); i++) {
		if (fork() == 0)
			in_child(0.002);
		wait(NULL);
	}
	return unused;
}

FRAME void work_and_fork(void)
{
	leaf(0.05);
	fork_children(NULL);
}

static void in_thread(void *(*function)(void *))
{
	pthread_t thread;

	pthread_create(&thread, NULL, function, NULL);
	pthread_join(thread, NULL);
}

FRAME void fork_from_thread(void)
{
	in_thread(fork_children);
}

FRAME void *work_then_exec(void *unused)
{
	leaf(0.3);
	execv(arguments[0], arguments);
	return unused;
}

FRAME void exec_from_thread(void)
{
	in_thread(work_then_exec);
}

FRAME void *survivor(void *unused)
{
	leaf(FOR_EVER);
	return unused;
}

FRAME void main_thread_ends(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, survivor, NULL);
	puts("ready");
	fflush(stdout);
	pthread_exit(NULL);
}

FRAME void *offspring(void *unused)
{
	prctl(PR_SET_NAME, "offspring");
	leaf(0.02);
	return unused;
}

FRAME void *chosen(void *unused)
{
	prctl(PR_SET_NAME, "chosen");
	printf("%d\n", gettid());
	fflush(stdout);
	for (int i = 0; i < number(0); i++) {
		leaf(0.02);
		in_thread(offspring);
	}
	return unused;
}

/* Prints the id of the thread "chosen", which starts threads of its own. */
FRAME void two_threads(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, chosen, NULL);
	leaf(FOR_EVER);
}

FRAME void named(void)
{
	prctl(PR_SET_NAME, arguments[0]);
	leaf(0.2);
}

FRAME void touch_pages(void)
{
	size_t size = number(0) * 4096;
	char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	madvise(pages, size, MADV_NOHUGEPAGE);
	for (size_t at = 0; at < size; at += 4096)
		pages[at] = 1;
}

FRAME void take_naps(void)
{
	for (long i = 0; i < number(1); i++)
		usleep(5000);
}

FRAME void fault_and_nap(void)
{
	touch_pages();
	take_naps();
}

/* Maps its own file as code, again and again. */
FRAME void map_storm(void)
{
	FILE *self = fopen("/proc/self/exe", "r");

	for (long i = 0; self && i < number(0); i++)
		munmap(mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(self), 0), 4096);
	puts("mapped");
	fflush(stdout);
	leaf(1);
}

/* Starts a child with a given pid, which must be free. */
FRAME void with_pid(void)
{
	pid_t wanted = (pid_t)number(0);
	struct clone_args how = {
		.exit_signal = SIGCHLD,
		.set_tid = (uintptr_t)&wanted,
		.set_tid_size = 1,
	};
	long pid = syscall(SYS_clone3, &how, sizeof(how));

	if (pid == 0)
		in_child(0.3);
	exit(pid != wanted || wait(NULL) < 0);
}

/* Spends its time in a socket filter of its own. */
FRAME void run_bpf_program(void)
{
	static struct bpf_insn code[4000];
	const int last = sizeof(code) / sizeof(code[0]) - 1;
	char packet[64] = "";

	code[0] = (struct bpf_insn){ .code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = 1 };
	for (int i = 1; i < last; i++)
		code[i] = (struct bpf_insn){ .code = BPF_ALU64 | BPF_MUL | BPF_K, .imm = 3 };
	code[last] = (struct bpf_insn){ .code = BPF_JMP | BPF_EXIT };
	static union bpf_attr load, test;

	load.prog_type = BPF_PROG_TYPE_SOCKET_FILTER;
	load.insn_cnt = last + 1;
	load.insns = (uintptr_t)code;
	load.license = (uintptr_t) "MIT";
	snprintf(load.prog_name, sizeof(load.prog_name), "long_sum");
	test.test.prog_fd = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof(load));
	test.test.data_in = (uintptr_t)packet;
	test.test.data_size_in = sizeof(packet);
	test.test.repeat = 1000;
	while (clock_seconds(CLOCK_PROCESS_CPUTIME_ID) < 0.3)
		if (syscall(SYS_bpf, BPF_PROG_TEST_RUN, &test, sizeof(test)) < 0)
			exit(1);
}
