/* The instructions by which arm64 code makes and leaves a frame. */
#include "unwind/arm64_decode.h"
#include "unwind/chain.h"

#define MAX_EPILOGUE_WORDS 12

bool code_sets_frame_pointer(const struct object *object, uint64_t function, uint64_t elf_vaddr)
{
	struct cfi_row row = { 0 };

	code_prefer_frame_pointer(object, function, elf_vaddr, &row);
	return row.rules.cfa.source == REGISTER_FP;
}

static bool moves_frame_pointer(struct instruction in)
{
	return in.target == REGISTER_FP && in.base == REGISTER_SP;
}

/* gcc's CFI tells of a restored register only when the stack pointer has moved, too. */
bool code_is_at_edge_of_frame(const struct object *object, uint64_t elf_vaddr)
{
	struct instruction in = arm64_decode(arm64_word_at(object, elf_vaddr));

	if (moves_frame_pointer(in) && (in.operation == OP_STORE || in.operation == OP_ADD))
		return true;
	for (uint64_t back = 1; back <= MAX_EPILOGUE_WORDS; back++) {
		in = arm64_decode(arm64_word_at(object, elf_vaddr - back * INSTRUCTION_SIZE));
		if (moves_frame_pointer(in))
			return in.operation == OP_LOAD;
		if (in.operation == OP_RETURN || in.operation == OP_JUMP || in.operation == OP_CALL)
			break;
	}
	return false;
}
