/*
 * Preloaded, it asks the verifier for its statistics, and prints a line for each BPF program that
 * is loaded: "verified NAME INSTRUCTIONS STACK_BYTES". The stack is that of the deepest chain of
 * calls, as Linux 6.1 holds it against its limit. It reads the logs of Linux 6.1 and 6.12.
 */
#include <dlfcn.h>
#include <linux/bpf.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

#define MAX_ARGUMENTS 6
#define MAX_FUNCTIONS 256
#define MAX_INSTRUCTIONS 65536
#define LOG_STATISTICS 4
#define FRAME_ALIGNMENT 32

/* After checking the stack, the kernel inlines bpf_loop(), which takes more and starts with this.
 */
#define INLINED_LOOP_BYTES 24
#define STARTS_INLINED_LOOP(insn) ((insn).code == (BPF_JMP | BPF_JLE) && (insn).imm == 1 << 23)

static long (*real)(long, ...);

/* The program as the kernel has it, without the functions that the verifier found dead. */
static struct bpf_insn code[MAX_INSTRUCTIONS];
static struct bpf_func_info functions[MAX_FUNCTIONS + 1];
static unsigned long frame_sizes[MAX_FUNCTIONS];

static void read_program(int fd)
{
	struct bpf_prog_info info = {
		.xlated_prog_len = sizeof(code),
		.xlated_prog_insns = (uintptr_t)code,
		.nr_func_info = MAX_FUNCTIONS,
		.func_info_rec_size = sizeof(functions[0]),
		.func_info = (uintptr_t)functions,
	};
	union bpf_attr attr = { .info = { fd, sizeof(info), (uintptr_t)&info } };

	if (real(SYS_bpf, BPF_OBJ_GET_INFO_BY_FD, &attr, sizeof(attr.info)) < 0 ||
	    info.xlated_prog_len > sizeof(code))
		abort();
	functions[info.nr_func_info].insn_off = info.xlated_prog_len / sizeof(code[0]);
}

/* The kernel leaves the callee's index in a call, and in the second half of a callback's address.
 */
static unsigned long deepest_chain(int function)
{
	unsigned long deepest = 0, size = frame_sizes[function];

	for (uint32_t at = functions[function].insn_off; at < functions[function + 1].insn_off;
	     at++) {
		unsigned long depth = 0;

		if (code[at].code == (BPF_JMP | BPF_CALL) && code[at].src_reg == BPF_PSEUDO_CALL)
			depth = deepest_chain(code[at].imm);
		if (code[at].code == (BPF_LD | BPF_DW) && code[at].src_reg == BPF_PSEUDO_FUNC)
			depth = deepest_chain(code[at + 1].imm);
		if (STARTS_INLINED_LOOP(code[at]))
			size = frame_sizes[function] - INLINED_LOOP_BYTES;
		deepest = depth > deepest ? depth : deepest;
	}
	return ((size ?: 1) + FRAME_ALIGNMENT - 1) / FRAME_ALIGNMENT * FRAME_ALIGNMENT + deepest;
}

/* The log has "stack depth 24+0+112" and "processed 5100 insns". */
static void print_statistics(const char *name, int fd, const char *log)
{
	char *sizes = strstr(log, "stack depth "), *processed = strstr(log, "processed ");

	if (!sizes || !processed || strstr(log, "stack depth max"))
		abort();
	sizes += strlen("stack depth");
	for (int i = 0; i < MAX_FUNCTIONS && (i == 0 || *sizes == '+'); i++)
		frame_sizes[i] = strtoul(sizes + 1, &sizes, 10);
	read_program(fd);
	fprintf(stderr, "verified %s %lu %lu\n", name,
		strtoul(processed + strlen("processed "), NULL, 10), deepest_chain(0));
}

static long load_program(union bpf_attr *attr, size_t size)
{
	static char log[65536];

	attr->log_level = LOG_STATISTICS;
	attr->log_buf = (uintptr_t)log;
	attr->log_size = sizeof(log);
	long fd = real(SYS_bpf, BPF_PROG_LOAD, attr, size);

	if (fd >= 0)
		print_statistics(attr->prog_name, fd, log);
	else
		fprintf(stderr, "refused %s: %s\n", attr->prog_name, log);
	return fd;
}

long syscall(long number, ...)
{
	void *words[MAX_ARGUMENTS];
	va_list list;

	real = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
	va_start(list, number);
	for (int i = 0; i < MAX_ARGUMENTS; i++)
		words[i] = va_arg(list, void *);
	va_end(list);
	union bpf_attr *attr = words[1];

	/* libbpf's probes of the kernel's features have no BTF. */
	if (number == SYS_bpf && (int)(uintptr_t)words[0] == BPF_PROG_LOAD &&
	    (uint32_t)(uintptr_t)words[2] > offsetof(union bpf_attr, func_info_cnt) &&
	    attr->func_info_cnt)
		return load_program(attr, (uint32_t)(uintptr_t)words[2]);
	return real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}
