/* Works in `early` until SIGUSR1, and from then on in `late`, which is in the same unit. */
#include <signal.h>

#include "work.h"

static volatile sig_atomic_t is_late;

static void move_on(int number)
{
	is_late = number;
}

FRAME void early(void)
{
	while (!is_late)
		scratch++;
}

FRAME void late(void)
{
	work_for(60); /* the call of work_for */
}

int main(void)
{
	signal(SIGUSR1, move_on);
	early();
	late();
	return 0;
}
