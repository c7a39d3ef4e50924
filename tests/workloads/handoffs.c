/* handoffs MODE SECONDS: threads that wake each other, from known places. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "work.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int there[2], back[2];

FRAME static void hold(void)
{
	pthread_mutex_lock(&lock);
	scratch = write(there[1], "", 1);
	usleep(20000);
	pthread_mutex_unlock(&lock);
}

FRAME static void idle_work(void)
{
	work_for(0.002);
}

FRAME static void *holder(void *unused)
{
	prctl(PR_SET_NAME, "holder");
	while (read(back[0], &(char){ 0 }, 1) == 1) {
		hold();
		idle_work();
	}
	return unused;
}

FRAME static void take_lock(void)
{
	pthread_mutex_lock(&lock);
	pthread_mutex_unlock(&lock);
}

FRAME static void ask(char kind)
{
	if (write(back[1], &kind, 1) != 1 || read(there[0], &kind, 1) != 1)
		exit(1);
}

FRAME static void answer_quickly(void)
{
	scratch = write(there[1], "", 1);
}

FRAME static void answer_slowly(void)
{
	mix(20000);
	scratch = write(there[1], "", 1);
}

FRAME static void *server(void *unused)
{
	char is_slow;

	prctl(PR_SET_NAME, "server");
	while (read(back[0], &is_slow, 1) == 1)
		if (is_slow)
			answer_slowly();
		else
			answer_quickly();
	return unused;
}

FRAME static void ask_quick(void)
{
	ask(0);
}

FRAME static void ask_slow(void)
{
	ask(1);
}

int main(int argc, char **argv)
{
	pthread_t thread;
	int locks = argc == 3 && !strcmp(argv[1], "lock");

	if (argc != 3 || pipe(there) || pipe(back) ||
	    pthread_create(&thread, NULL, locks ? holder : server, NULL))
		return 2;
	double until = clock_seconds(CLOCK_MONOTONIC) + strtod(argv[2], NULL);

	while (clock_seconds(CLOCK_MONOTONIC) < until) {
		ask_quick();
		if (locks)
			take_lock();
		else
			ask_slow();
	}
	return 0;
}
