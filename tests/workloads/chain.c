/* chain SECONDS: works in main > outer > middle > inner, then prints the CPU time that it used. */
#include <stdio.h>
#include <stdlib.h>

#include "work.h"

FRAME void inner(double seconds)
{
	work_for(seconds); /* the call of work_for */
}

FRAME static void middle(double seconds)
{
	inner(seconds); /* the call of inner */
	scratch++;
}

FRAME void outer(double seconds)
{
	middle(seconds);
	scratch++;
}

int main(int argc, char **argv)
{
	outer(argc > 1 ? strtod(argv[1], NULL) : 0.3);
	printf("%f\n", clock_seconds(CLOCK_PROCESS_CPUTIME_ID));
	return 0;
}
