/* Included by assembly.S. */

/* As in the dynamic linker's resolver. */
function cfa_in_register
	.cfi_startproc
	push %rbx
	.cfi_adjust_cfa_offset 8
	.cfi_offset %rbx, -16
	mov %rsp, %rbx
	.cfi_def_cfa_register %rbx
	sub $1000, %rsp
	and $-64, %rsp
	call *%rdi
	mov %rbx, %rsp
	.cfi_def_cfa_register %rsp
	pop %rbx
	.cfi_adjust_cfa_offset -8
	ret
	.cfi_endproc
end cfa_in_register

/* As in OpenSSL: CFA = [rsp + 24] + 8. */
function cfa_saved_on_stack
	.cfi_startproc
	mov %rsp, %rax
	.cfi_def_cfa_register %rax
	sub $500, %rsp
	and $-128, %rsp
	mov %rax, 24(%rsp)
	.cfi_escape 0x0f, 5, 0x77, 24, 0x06, 0x23, 8
	call *%rdi
	mov 24(%rsp), %rsp
	.cfi_def_cfa %rsp, 8
	ret
	.cfi_endproc
end cfa_saved_on_stack

/* CFA = rsp + (r12 << 4) + 16. */
function cfa_by_arithmetic
	.cfi_startproc
	push %r12
	.cfi_adjust_cfa_offset 8
	.cfi_offset %r12, -16
	mov $5, %r12d
	sub $80, %rsp
	.cfi_escape 0x0f, 7, 0x77, 16, 0x7c, 0, 0x34, 0x24, 0x22
	call *%rdi
	add $80, %rsp
	.cfi_def_cfa %rsp, 16
	pop %r12
	.cfi_adjust_cfa_offset -8
	ret
	.cfi_endproc
end cfa_by_arithmetic

/* The return address is in r13, and r13's own value has its place on the stack. */
function return_address_in_register
	.cfi_startproc
	xchg %r13, (%rsp)
	.cfi_register %rip, %r13
	.cfi_offset %r13, -8
	push %rax
	.cfi_adjust_cfa_offset 8
	call *%rdi
	pop %rax
	.cfi_adjust_cfa_offset -8
	xchg %r13, (%rsp)
	.cfi_offset %rip, -8
	.cfi_restore %r13
	ret
	.cfi_endproc
end return_address_in_register

/* No CFI, and no frame pointer either. */
function without_cfi
	push %rbp
	push %rbx
	sub $40, %rsp
	mov $12345, %ebp
	call *%rdi
	test %eax, %eax
	jz 1f
	vzeroupper
1:	add $40, %rsp
	pop %rbx
	pop %rbp
	ret
end without_cfi

/* As in OpenBLAS: no CFI, and the old stack pointer is in rbx. */
function aligned_by_register
	sub $24, %rsp
	mov %rbx, (%rsp)
	mov %rbp, 8(%rsp)
	mov %rsp, %rbx
	sub $300, %rsp
	and $-256, %rsp
	xor %ebp, %ebp
	call *%rdi
	mov %rbx, %rsp
	mov (%rsp), %rbx
	mov 8(%rsp), %rbp
	add $24, %rsp
	ret
end aligned_by_register

/* As in x264: it is on the stack. */
function aligned_by_memory
	push %rbp
	push %rbx
	mov %rsp, %rax
	and $-32, %rsp
	sub $96, %rsp
	mov %rax, 88(%rsp)
	xor %ebp, %ebp
	call *%rdi
	mov 88(%rsp), %rsp
	pop %rbx
	pop %rbp
	ret
end aligned_by_memory

/* Only its prologue says where its frame ends. */
function without_cfi_or_return
	push %rbx
	mov %rdi, %rbx
	sub $32, %rsp
	call *%rbx
	xor %edi, %edi
	call _exit@plt
	.p2align 4
end without_cfi_or_return

/* Nothing does. */
function without_any_clue
	mov $24, %eax
	sub %rax, %rsp
	call *%rdi
	ud2
end without_any_clue

/* Its CFI misses a push, so the pushed word passes for the return address. */
function with_wrong_cfi
	.cfi_startproc
	push %rsi
	call *%rdi
	pop %rsi
	ret
	.cfi_endproc
end with_wrong_cfi

/* on_stack(function, top, return_address) */
function on_stack
	mov %rsi, %rsp
	push %rdx
	jmp *%rdi
end on_stack
