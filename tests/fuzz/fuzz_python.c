/* An interpreter's file and its memory. The input is a file, or changes to a sound interpreter. */
#include "fuzz.h"

#include <sys/mman.h>
#include <unistd.h>

#include "runtime/python/build.h"
#include "runtime/python/code.h"
#include "runtime/python/interleave.h"
#include "runtime/python/reader.h"
#include "tests/unit/fake_python.h"

#define MEMORY_SIZE (64 << 10)
#define MAX_DEPTH 32
#define NATIVE_COUNT 8

static void read_code(void *context, const struct python_code_record *record)
{
	/* A copy, so that a read past its end shows. */
	size_t size = python_code_size(&record->code);
	AUTO_FREE struct python_code *code = memcpy(xmalloc(size), &record->code, size);
	AUTO_FREE char *name = python_code_name(code);
	AUTO_FREE char *file = python_code_file(code);

	(void)context;
	fuzz_touch(name);
	fuzz_touch(file);
	python_code_is_shim(code);
	for (code->minor_version = 9; code->minor_version <= 11; code->minor_version++)
		for (int32_t place = -4; place < 2000; place += place < 8 ? 2 : place)
			require(python_code_line(code, place) >= 0);
}

static void place(const struct python_stack *stack, enum python_chain chain, struct cursor *c)
{
	struct python_native natives[NATIVE_COUNT];
	SCOPED(python_mixed_deinit) struct python_mixed mixed = { 0 };
	unsigned flags = cursor_u8(c), pointer = 0;
	struct python_mix mix = { natives,    flags % NATIVE_COUNT,
				  flags & 8,  flags & 16,
				  flags & 32, stack,
				  chain,      flags & 64 };
	int64_t last[2] = { -1, -1 };

	for (size_t i = 0; i < stack->frame_count && !pointer; i++)
		pointer = python_stack_frames(stack)[i].code ? 0
							     : python_stack_frames(stack)[i].place;
	for (size_t i = 0; i < NATIVE_COUNT; i++) {
		unsigned byte = cursor_u8(c);

		natives[i] = (struct python_native){ byte % 5, byte, pointer - 128 };
		pointer += byte;
	}
	python_interleave(&mix, &mixed);
	vec_for_each(frame, &mixed.frames) {
		require(frame->index > last[frame->is_python]);
		require(frame->index < (frame->is_python ? stack->frame_count : mix.native_count));
		last[frame->is_python] = frame->index;
	}
}

static void walk(struct bytes input)
{
	static uint8_t *memory;
	struct cursor c = cursor_at(input, 0), natives = cursor_at(cursor_take(&c, 9), 0);

	memory = memory
			 ?: mmap(NULL, MEMORY_SIZE, PROT_READ | PROT_WRITE,
				 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	memset(memory, 0, MEMORY_SIZE);
	struct python_process process = fake_python_init((struct fake_python *)memory);

	process.offsets.chain = cursor_u8(&c) % 3;
	while (cursor_left(&c)) {
		size_t offset = cursor_uint(&c, 2) % (2 * sizeof(struct fake_python));
		struct bytes change = cursor_take(&c, cursor_u8(&c) % 32);

		if (change.size)
			memcpy(memory + offset, change.data, change.size);
	}
	AUTO(python_reader_free)
	struct python_reader *reader = python_reader_new(&process, getpid(), getpid());

	place(python_reader_walk(reader, FAKE_THREAD_POINTER, MAX_DEPTH, read_code, NULL),
	      process.offsets.chain, &natives);
}

void fuzz_one(struct bytes input)
{
	AUTO(object_free) struct object *object = fuzz_object(input);
	struct python_offsets offsets;

	if (object)
		python_build_free(python_build_read(object));
	else if (!python_offsets_of(13 + input.size % 2, input, input, &offsets))
		walk(input);
}
