/*
 * switching SECONDS ROUNDS: two threads take turns through pipes, with ROUNDS of
 * arithmetic in each turn. Prints the switches a second of each 10,000.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static int there[2], back[2];
static volatile long rounds, scratch;

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void take_turn(int to, int from)
{
	for (long i = rounds; i > 0; i--)
		scratch = scratch * 31 + 7;
	if (write(to, "", 1) != 1 || read(from, &(char){ 0 }, 1) != 1)
		exit(1);
}

static void *answer(void *unused)
{
	if (read(there[0], &(char){ 0 }, 1) != 1)
		return unused;
	for (;;)
		take_turn(back[1], there[0]);
}

static double switches_a_second(void)
{
	double start = now();

	for (int i = 0; i < 5000; i++)
		take_turn(there[1], back[0]);
	return 10000 / (now() - start);
}

int main(int argc, char **argv)
{
	pthread_t thread;

	if (argc != 3 || pipe(there) || pipe(back) || pthread_create(&thread, NULL, answer, NULL))
		return 2;
	rounds = strtol(argv[2], NULL, 10);
	for (double until = now() + strtod(argv[1], NULL); now() < until;)
		printf("%.0f\n", switches_a_second());
	return 0;
}
