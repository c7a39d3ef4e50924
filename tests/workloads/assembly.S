/* Functions that call their first argument from frames which no compiler would make. */

.macro function name
	.globl \name
	.type \name, @function
\name:
.endm

.macro end name
	.size \name, . - \name
.endm

	.text
	.p2align 12 /* which keeps a PLT after the text off the pages of the C code */

#ifdef __aarch64__
#include "assembly_arm64.S"
#else
#include "assembly_x86_64.S"
#endif

	.section .note.GNU-stack, "", @progbits
