#include "unwind/x86_64_decode.h"

bool x86_decode(struct bytes code, struct instruction *instruction)
{
	uint8_t padded[DECODED_SIZE] = { 0 };

	if (code.size)
		memcpy(padded, code.data, code.size < sizeof(padded) ? code.size : sizeof(padded));
	return decode_instruction(padded, instruction) && instruction->size <= code.size;
}
