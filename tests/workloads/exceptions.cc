// Throws through frames that have cleanups. Each function has one caller, and none is recursive.
#include "work.h"

struct cleanup {
	~cleanup()
	{
		scratch = 1;
	}
};

extern "C" {
FRAME void throwing()
{
	cleanup here;

	throw 1;
}

FRAME void passing()
{
	cleanup here;

	throwing();
}

FRAME void catching()
{
	try {
		passing();
	} catch (int) {
		scratch = 2;
	}
}
}

int main()
{
	while (clock_seconds(CLOCK_THREAD_CPUTIME_ID) < 0.6)
		for (int i = 0; i < 100; i++)
			catching();
}
