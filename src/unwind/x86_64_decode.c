#include "unwind/x86_64_decode.h"

/*
 * What follows each opcode: '.' nothing, 'm' ModRM, 'b' 'w' 'd' an immediate of 1, 2 or 4 bytes,
 * 'z' one of the operand size up to 4, 'v' one up to 8, 'B' and 'Z' ModRM and then 'b' or 'z',
 * 'q' an address, 'e' ENTER's operands, 'p' it is a prefix, 'x' it is invalid.
 */
static const char one_byte[] = "mmmmbzxxmmmmbzx."
			       "mmmmbzxxmmmmbzxx"
			       "mmmmbzpxmmmmbzpx"
			       "mmmmbzpxmmmmbzpx"
			       "pppppppppppppppp"
			       "................"
			       "xx.mppppzZbB...."
			       "bbbbbbbbbbbbbbbb"
			       "BZxBmmmmmmmmmmmm"
			       "..........x....."
			       "qqqq....bz......"
			       "bbbbbbbbvvvvvvvv"
			       "BBw...BZe.w..bx."
			       "mmmmxxx.mmmmmmmm"
			       "bbbbbbbbddxb...."
			       "p.pp..mm......mm";

static const char two_byte[] = "mmmmx.....x.xm.B"
			       "mmmmmmmmmmmmmmmm"
			       "mmmmxxxxmmmmmmmm"
			       "......x.mxBxxxxx"
			       "mmmmmmmmmmmmmmmm"
			       "mmmmmmmmmmmmmmmm"
			       "mmmmmmmmmmmmmmmm"
			       "BBBBmmm.mmxxmmmm"
			       "dddddddddddddddd"
			       "mmmmmmmmmmmmmmmm"
			       "...mBmxx...mBmmm"
			       "mmmmmmmmmmBmmmmm"
			       "mmBmBBBm........"
			       "mmmmmmmmmmmmmmmm"
			       "mmmmmmmmmmmmmmmm"
			       "mmmmmmmmmmmmmmmm";

static void read_modrm(struct cursor *c, uint8_t rex, struct instruction *instruction)
{
	uint8_t modrm = cursor_u8(c), mode = modrm >> 6, base = modrm & 7;
	bool has_sib = mode != 3 && base == X86_RSP, indexed = false;

	instruction->reg = (modrm >> 3 & 7) | (rex & 4) << 1;
	instruction->is_memory = mode != 3;
	if (has_sib) {
		uint8_t sib = cursor_u8(c);

		base = sib & 7;
		indexed = (sib >> 3 & 7) != X86_RSP || (rex & 2);
	}
	instruction->rm = indexed ? X86_NO_BASE : base | (rex & 1) << 3;
	if (mode == 0 && base == X86_RBP) {
		instruction->rm = has_sib ? X86_NO_BASE : X86_RIP;
		mode = 2;
	}
	if (mode == 1 || mode == 2)
		instruction->displacement = cursor_int(c, mode == 1 ? 1 : 4);
}

/* VEX and EVEX name an opcode map where others have escape bytes. */
static char read_vector_opcode(struct cursor *c, uint8_t prefix)
{
	uint8_t first = cursor_u8(c), map = prefix == 0xc5 ? 1 : first & 7;

	cursor_take(c, prefix == 0xc5 ? 0 : prefix == 0xc4 ? 1 : 2);
	uint8_t opcode = cursor_u8(c);

	if (map == 1)
		return two_byte[opcode];
	return map == 3 ? 'B' : 'm';
}

static size_t immediate_size(char form, bool is_wide, bool is_short)
{
	switch (form) {
	case 'b':
	case 'B':
		return 1;
	case 'w':
		return 2;
	case 'e':
		return 3;
	case 'd':
		return 4;
	case 'q':
		return 8;
	case 'v':
	case 'z':
	case 'Z':
		if (is_wide)
			return form == 'v' ? 8 : 4;
		return is_short ? 2 : 4;
	default:
		return 0;
	}
}

bool x86_decode(struct bytes code, struct instruction *instruction)
{
	if (code.size > MAX_INSTRUCTION_SIZE)
		code.size = MAX_INSTRUCTION_SIZE;
	struct cursor c = cursor_at(code, 0);
	uint8_t byte = cursor_u8(&c), rex = 0;
	bool is_short = false;

	for (; one_byte[byte] == 'p'; byte = cursor_u8(&c)) {
		rex = (byte & 0xf0) == 0x40 ? byte : 0;
		is_short |= byte == 0x66;
	}
	*instruction = (struct instruction){ .opcode = byte, .is_wide = rex & 8 };
	instruction->reg = (byte & 7) | (rex & 1) << 3;
	char form = one_byte[byte];

	if (byte == 0xc4 || byte == 0xc5 || byte == 0x62) {
		instruction->opcode = X86_OTHER;
		form = read_vector_opcode(&c, byte);
	} else if (byte == 0x0f) {
		uint8_t second = cursor_u8(&c);

		instruction->opcode = 0x0f00 | second;
		form = two_byte[second];
		if (second == 0x38 || second == 0x3a) {
			instruction->opcode = X86_OTHER;
			cursor_u8(&c);
		}
	}
	if (form == 'm' || form == 'B' || form == 'Z')
		read_modrm(&c, rex, instruction);
	/* Of this group, only TEST has an immediate. */
	if ((byte == 0xf6 || byte == 0xf7) && (instruction->reg & 7) < 2)
		form = byte == 0xf6 ? 'B' : 'Z';
	size_t size = immediate_size(form, instruction->is_wide, is_short);

	instruction->immediate = size ? cursor_int(&c, size) : 0;
	instruction->size = c.at;
	return form != 'x' && !c.failed;
}
