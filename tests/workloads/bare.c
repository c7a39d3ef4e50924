/* A 32-bit program without a C library, for i386, x32 or arm. It works, calls the kernel and naps.
 */
#define FRAME __attribute__((noinline, used))

#ifndef ROUNDS
#define ROUNDS 100000000
#endif

#if defined(__arm__) || defined(__i386__)
enum {
	EXIT = 1,
	GET_PID = 20,
	POLL = 168
};
#else
enum {
	EXIT = 0x40000000 + 60,
	GET_PID = 0x40000000 + 39,
	POLL = 0x40000000 + 7
};
#endif

static volatile unsigned scratch;

static inline __attribute__((always_inline)) void call(long number, long third)
{
#if defined(__arm__)
	register long r0 __asm__("r0") = 0, r1 __asm__("r1") = 0, r2 __asm__("r2") = third,
			 r7 __asm__("r7") = number;

	__asm__ volatile("svc 0" : "+r"(r0) : "r"(r1), "r"(r2), "r"(r7) : "memory");
#elif defined(__i386__)
	__asm__ volatile("int $0x80" : "+a"(number) : "b"(0), "c"(0), "d"(third) : "memory");
#else
	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(0), "S"(0), "d"(third)
			 : "rcx", "r11", "memory");
#endif
}

FRAME static void in_user_mode(void)
{
	for (long i = 0; i < ROUNDS; i++)
		scratch = scratch * 31 + 7;
}

FRAME static void in_kernel(void)
{
	for (long i = 0; i < ROUNDS / 100; i++)
		call(GET_PID, 0);
	call(POLL, 100);
}

FRAME void begin(void)
{
	in_user_mode();
	in_kernel();
	call(EXIT, 0);
}
