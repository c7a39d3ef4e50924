/* Built with frame pointers, it spends its time where a chain of them passes over a caller. */
#include <signal.h>
#include <stdlib.h>

#include "work.h"

void without_frame(void (*callee)(void));

#ifdef WITHOUT_FRAME
FRAME void without_frame(void (*callee)(void))
{
	callee();
	scratch++;
}
#else
FRAME static void leaf(void)
{
	mix(20000);
}

FRAME static void tiny(void)
{
	scratch++;
}

/* Much of its time is in its prologue and epilogue. */
FRAME static void brief(void)
{
	tiny();
	scratch++;
}

FRAME static void calls_leaves(void)
{
	leaf();
	for (int i = 0; i < 10000; i++)
		brief();
}

FRAME static void framed(void)
{
	mix(20000);
	tiny();
}

FRAME static void calls_framed(void)
{
	framed();
	scratch++;
}

FRAME static void called_back(void)
{
	mix(20000);
	tiny();
}

FRAME static void calls_back(void)
{
	without_frame(called_back);
	scratch++;
}

FRAME static void handler(int number)
{
	mix(number ? 20000 : 0);
	tiny();
}

FRAME static void traps(void)
{
	raise(SIGUSR1);
	scratch++;
}

FRAME static void outer(void)
{
	calls_leaves();
	calls_framed();
	calls_back();
	traps();
	scratch++;
}

int main(void)
{
	signal(SIGUSR1, handler);
	while (clock_seconds(CLOCK_THREAD_CPUTIME_ID) < 0.6)
		outer();
	return 0;
}
#endif
