/* Works in threads whose names look like the other fields of `perf script`. */
#include <pthread.h>
#include <sys/prctl.h>

#include "work.h"

FRAME static void *named(void *name)
{
	prctl(PR_SET_NAME, name);
	work_for(0.03);
	return NULL;
}

int main(void)
{
	char *names[] = { "a 12 [3] 4.5: b", "GC Thread#0", "123", "dd", "pool 7" };

	for (unsigned i = 0; i < sizeof(names) / sizeof(names[0]); i++) {
		pthread_t thread;

		pthread_create(&thread, NULL, named, names[i]);
		pthread_join(thread, NULL);
	}
	return 0;
}
