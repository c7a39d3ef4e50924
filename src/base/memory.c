#include "base/memory.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void *reserve;
static size_t reserve_size;
static bool is_short;

/* It is never touched, so it takes only address space and the kernel's promise. */
void memory_keep_reserve(size_t size)
{
	reserve = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	reserve_size = reserve == MAP_FAILED ? 0 : size;
}

bool memory_release_reserve(void)
{
	size_t size = __atomic_exchange_n(&reserve_size, 0, __ATOMIC_SEQ_CST);

	return size && munmap(reserve, size) == 0;
}

bool memory_is_short(void)
{
	return __atomic_load_n(&is_short, __ATOMIC_SEQ_CST);
}

static void make_room_or_abort(void)
{
	__atomic_store_n(&is_short, true, __ATOMIC_SEQ_CST);
	if (memory_release_reserve())
		return;
	fputs("ctprof: out of memory\n", stderr);
	abort();
}

#define CHECKED(allocation)                                                                        \
	({                                                                                         \
		void *made;                                                                        \
		while (!(made = (allocation)))                                                     \
			make_room_or_abort();                                                      \
		made;                                                                              \
	})

void *xmalloc(size_t size)
{
	return CHECKED(malloc(size ?: 1));
}

void *xcalloc(size_t count, size_t size)
{
	return CHECKED(calloc(count ?: 1, size ?: 1));
}

void *xreallocarray(void *memory, size_t count, size_t size)
{
	return CHECKED(reallocarray(memory, count ?: 1, size ?: 1));
}

char *xstrdup(const char *text)
{
	return CHECKED(strdup(text));
}

char *xstrndup(const char *text, size_t length)
{
	return CHECKED(strndup(text, length));
}

__attribute__((format(printf, 1, 0))) static char *try_format(const char *format, va_list arguments)
{
	va_list copy;
	char *text;

	va_copy(copy, arguments);
	int length = vasprintf(&text, format, copy);

	va_end(copy);
	return length < 0 ? NULL : text;
}

char *xvasprintf(const char *format, va_list arguments)
{
	return CHECKED(try_format(format, arguments));
}

char *xasprintf(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	char *text = xvasprintf(format, arguments);

	va_end(arguments);
	return text;
}

FILE *xopen_memstream(char **text, size_t *size)
{
	return CHECKED(open_memstream(text, size));
}

void free_pointer_at(void *variable)
{
	free(*(void **)variable);
}

void close_fd_at(int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(take_fd(fd));
	errno = saved;
}
