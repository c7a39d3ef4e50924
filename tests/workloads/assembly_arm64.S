/* Included by assembly.S. */

.macro push_record size
	stp x29, x30, [sp, -\size]!
	.cfi_adjust_cfa_offset \size
	.cfi_offset x29, -\size
	.cfi_offset x30, 8 - \size
.endm

.macro pop_record size
	ldp x29, x30, [sp], \size
	.cfi_def_cfa sp, 0
	.cfi_restore x29
	.cfi_restore x30
.endm

function cfa_in_register
	.cfi_startproc
	push_record 32
	str x19, [sp, 16]
	.cfi_offset x19, -16
	mov x19, sp
	.cfi_def_cfa_register x19
	sub x1, sp, 1000
	and sp, x1, -64
	blr x0
	mov sp, x19
	.cfi_def_cfa_register sp
	ldr x19, [sp, 16]
	pop_record 32
	ret
	.cfi_endproc
end cfa_in_register

/* CFA = [sp + 24] + 16. */
function cfa_saved_on_stack
	.cfi_startproc
	push_record 16
	mov x1, sp
	.cfi_def_cfa_register x1
	sub x2, sp, 500
	and sp, x2, -128
	str x1, [sp, 24]
	.cfi_escape 0x0f, 5, 0x8f, 24, 0x06, 0x23, 16
	blr x0
	ldr x1, [sp, 24]
	mov sp, x1
	.cfi_def_cfa sp, 16
	pop_record 16
	ret
	.cfi_endproc
end cfa_saved_on_stack

/* CFA = sp + (x29 << 4) + 16. */
function cfa_by_arithmetic
	.cfi_startproc
	push_record 16
	mov x29, 5
	sub sp, sp, 80
	.cfi_escape 0x0f, 7, 0x8f, 16, 0x8d, 0, 0x34, 0x24, 0x22
	blr x0
	add sp, sp, 80
	.cfi_def_cfa sp, 16
	pop_record 16
	ret
	.cfi_endproc
end cfa_by_arithmetic

/* Its CIE names x20 for the return address, which is signed with the second key. */
function return_address_in_register
	.cfi_startproc
	.cfi_b_key_frame
	.cfi_return_column x20
	.cfi_register x20, x30
	hint 27 /* pacibsp */
	.cfi_negate_ra_state
	str x20, [sp, -16]!
	.cfi_adjust_cfa_offset 16
	mov x20, x30
	.cfi_same_value x20
	blr x0
	mov x30, x20
	.cfi_register x20, x30
	ldr x20, [sp], 16
	.cfi_adjust_cfa_offset -16
	hint 31 /* autibsp */
	.cfi_negate_ra_state
	ret
	.cfi_endproc
end return_address_in_register

/* No CFI, and no frame pointer either. */
function without_cfi
	hint 25 /* paciasp */
	stp x29, x30, [sp, -32]!
	mov x9, 8000
	sub sp, sp, x9
	stp q8, q9, [sp, -32]!
	mov x29, 12345
	blr x0
	cbz w0, 1f
	movi v0.16b, 0
1:	ldp q8, q9, [sp], 32
	mov x9, 8000
	add sp, sp, x9
	ldp x29, x30, [sp], 32
	hint 29 /* autiasp */
	ret
end without_cfi

/* Only its prologue says where its frame ends. */
function without_cfi_or_return
	stp x19, x30, [sp, -16]!
	mov x19, x0
	sub sp, sp, 32
	blr x19
	mov w0, 0
	bl _exit
	nop
end without_cfi_or_return

/* Nothing does. */
function without_any_clue
	mov x1, sp
	eor x1, x1, 16
	sub sp, x1, 48
	blr x0
	brk 0
end without_any_clue

/* Its CFI misses a push, so the pushed word passes for the return address. */
function with_wrong_cfi
	.cfi_startproc
	push_record 16
	stp x1, x1, [sp, -16]!
	blr x0
	add sp, sp, 16
	pop_record 16
	ret
	.cfi_endproc
end with_wrong_cfi

/* on_stack(function, top, return_address) */
function on_stack
	mov sp, x1
	mov x30, x2
	mov x16, x0
	br x16
end on_stack
