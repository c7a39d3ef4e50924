/*
 * zipped ZIP OFFSET...: maps the library at each offset, as Android's linker does, and calls it.
 * With -DLIBRARY=NAME this is such a library. It needs no relocation, and starts at its entry
 * point.
 */
#include <elf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "work.h"

#ifdef LIBRARY
FRAME static void LIBRARY(void (*call_back)(void))
{
	volatile char frame[LIBRARY_FRAME];

	frame[0] = 1;
	call_back(); /* the call out of the zip */
	frame[1] = frame[0];
}

FRAME void enter_library(void (*call_back)(void))
{
	LIBRARY(call_back);
}
#else
FRAME static void called_back(void)
{
	work_for(0.25);
}

FRAME static int call_library(int fd, off_t offset)
{
	const Elf64_Ehdr *header = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, fd, offset);

	if (header == MAP_FAILED)
		return 1;
	const Elf64_Phdr *segment = (const void *)((const char *)header + header->e_phoff);

	while (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
		segment++;
	char *code = mmap(NULL, segment->p_filesz, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd,
			  offset + (off_t)segment->p_offset);

	if (code == MAP_FAILED)
		return 1;
	((void (*)(void (*)(void)))(code + header->e_entry - segment->p_vaddr))(called_back);
	return 0;
}

int main(int argc, char **argv)
{
	int fd = open(argv[1], O_RDONLY);

	for (int i = 2; i < argc; i++)
		if (call_library(fd, strtol(argv[i], NULL, 10)))
			return 1;
	return 0;
}
#endif
