/* Two functions as Go's linker describes them. The smallest real program would take a megabyte. */
#if VERSION >= 120
#define SINCE_1_20(...) __VA_ARGS__
#define BEFORE_1_20(...)
#else
#define SINCE_1_20(...)
#define BEFORE_1_20(...) __VA_ARGS__
#endif

	.text
	.globl start
start:	.byte 0x64, 0x48, 0x8b, 0x04, 0x25, 0xf8, 0xff, 0xff, 0xff /* mov %fs:-8, %rax */
	.byte 0x48, 0x3b, 0x83, 0xc0, 0, 0, 0			    /* cmp 0xc0(%rbx), %rax */
second:	.fill 16, 1, 0x90
end:

	.section .go.buildinfo, "a"
	.byte 0

	.section .gopclntab, "aw"
	.balign 8
table:	.long 0xfffffff0 SINCE_1_20(+ 1), 0x08010000
	.quad 2, 1, start
	.quad names - table, units - table, files - table, values - table, functions - table
names:	.asciz "runtime.systemstack"
work:	.asciz "main.work"
helper:	.asciz "main.helper"
units:	.long 0
files:	.asciz "main.go"
values:	.byte 0
sizes:	.byte 2, 4, 48, 11, 47, 1, 0
numbers: .byte 2, 16, 0
lines:	.byte 22, 4, 2, 12, 0
indexes: .byte 0, 4, 2, 6, 1, 6, 0

.macro function label, entry, name, flags
\label:	.long \entry - start, \name - names, 0, 0
	.long sizes - values, numbers - values, lines - values, 3, 0
	SINCE_1_20(.long 9)
	.byte 0, \flags, 0, 4
	.long 0, 0, indexes - values
	.long -1, -1, -1, 0
.endm

functions:
	.long 0, one - functions, second - start, two - functions, end - start
	function one, start, names, 2
	function two, second, work, 0
tree:	SINCE_1_20(.long 0, helper - names, 1, 3)
	BEFORE_1_20(.long 0, 0, 0, helper - names, 1)

	.section .noptrdata, "aw"
	.balign 8
module:	.quad table, names
	.org module + 176
	.quad start
	.org module + 320
	.quad tree
