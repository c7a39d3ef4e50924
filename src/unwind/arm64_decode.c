#include "unwind/arm64_decode.h"

uint32_t arm64_word_at(const struct object *object, uint64_t elf_vaddr)
{
	uint32_t word;

	return elf_vaddr % INSTRUCTION_SIZE == 0 &&
			       object_read(object, elf_vaddr, &word, sizeof(word)) == sizeof(word)
		       ? word
		       : 0;
}
