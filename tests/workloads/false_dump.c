/* Linked into a program, this maps what is at jit-1.dump, as a JIT announces its dump. */
#include <fcntl.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/stat.h>

__attribute__((constructor)) static void announce(void)
{
	struct stat status;

	/* A FIFO cannot be mapped. */
	if (stat("jit-1.dump", &status) == 0 && !S_ISFIFO(status.st_mode))
		(void)mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE,
			   open("jit-1.dump", O_RDONLY), 0);
}
