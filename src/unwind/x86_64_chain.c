/* The instructions by which x86-64 code makes and leaves a frame. */
#include "unwind/chain.h"

#define MAX_PROLOGUE_SIZE 256

/* mov %rsp, %rbp has two encodings. */
#define SET "\x48\x89\xe5"
#define SET_OTHERWISE "\x48\x8b\xec"
#define PUSH "\x55"

bool code_sets_frame_pointer(const struct object *object, uint64_t function, uint64_t elf_vaddr)
{
	uint8_t code[MAX_PROLOGUE_SIZE];
	size_t size = elf_vaddr - function < sizeof(code) ? elf_vaddr - function : sizeof(code);

	size = object_read(object, function, code, size);
	return memmem(code, size, PUSH SET, 4) || memmem(code, size, PUSH SET_OTHERWISE, 4);
}

static bool has_at(const struct object *object, uint64_t elf_vaddr, const char *bytes)
{
	uint8_t code[4];

	return bytes_start_with((struct bytes){ code, object_read(object, elf_vaddr, code, 4) },
				bytes);
}

/* Before 1.21, Go saves, sets and restores rbp at an offset from rsp, of one byte or of four. */
bool code_is_at_edge_of_frame(const struct object *object, uint64_t elf_vaddr)
{
	static const struct {
		uint8_t before;
		const char *bytes;
	} edges[] = {
		{ 0, SET },
		{ 0, SET_OTHERWISE },
		{ 0, "\x48\x89\x2c\x24" }, /* mov %rbp, N(%rsp) */
		{ 0, "\x48\x89\x6c\x24" },
		{ 0, "\x48\x89\xac\x24" },
		{ 0, "\x48\x8d\x2c\x24" }, /* lea N(%rsp), %rbp */
		{ 0, "\x48\x8d\x6c\x24" },
		{ 0, "\x48\x8d\xac\x24" },
		{ 4, "\x48\x8b\x2c\x24" }, /* mov N(%rsp), %rbp */
		{ 5, "\x48\x8b\x6c\x24" },
		{ 8, "\x48\x8b\xac\x24" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(edges); i++)
		if (has_at(object, elf_vaddr - edges[i].before, edges[i].bytes))
			return true;
	return false;
}
