/* Stands in for a driver's library: it works itself, has libc work, and calls its caller back. */
#include <pthread.h>
#include <string.h>

#include "work.h"

static char memory[1 << 20];

FRAME static void vendor_spin(void)
{
	mix(100000);
}

FRAME static void vendor_clear(void)
{
	void *(*volatile clear)(void *, int, size_t) = memset;

	for (int i = 0; i < 4; i++)
		clear(memory, i, sizeof(memory));
}

FRAME void vendor_call(void (*callback)(void))
{
	vendor_spin();
	vendor_clear();
	callback();
}

FRAME static void *vendor_thread(void *callback)
{
	for (;;)
		vendor_call((void (*)(void))callback);
	return NULL;
}

void vendor_start(void (*callback)(void))
{
	pthread_t thread;

	pthread_create(&thread, NULL, vendor_thread, (void *)callback);
}
