/*
 * The main() of a workload that is run as PROGRAM MODE [ARGUMENT...]. MODE names one of its
 * functions, so it must be linked with -rdynamic.
 */
#pragma once

#include <dlfcn.h>
#include <stddef.h>

/* Those after MODE, up to a NULL. */
static char **arguments;

int main(int argc, char **argv)
{
	void (*mode)(void) = argc > 1 ? (void (*)(void))dlsym(RTLD_DEFAULT, argv[1]) : NULL;

	if (!mode)
		return 2;
	arguments = argv + 2;
	mode();
	return 0;
}
