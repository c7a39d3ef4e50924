/* All that the sampler and the unwinder ask about an object. */
#include "fuzz.h"

#include "base/hash.h"
#include "unwind/unwinder.h"

#define MAX_CODE_SIZE 4096
#define STACK_ADDRESS 0x7ffc0000
#define WALKS 24
#define MAX_FRAMES 6

static bool is_generated; /* the object's code passes for that of a JIT */

static bool read_code(void *info, uint64_t runtime_addr, void *to, size_t size)
{
	return object_read(unwind_info_object(info), runtime_addr, to, size) == size;
}

static struct code_place locate(void *info, uint64_t runtime_addr)
{
	if (!object_code_at(unwind_info_object(info), runtime_addr))
		return (struct code_place){ .kind = PLACE_UNMAPPED };
	if (is_generated)
		return (struct code_place){ .kind = PLACE_ANONYMOUS };
	return (struct code_place){ PLACE_OBJECT, info, .elf_vaddr = runtime_addr };
}

static void override(__attribute__((unused)) void *info, __attribute__((unused)) uint64_t frame,
		     __attribute__((unused)) struct rule rule)
{
}

static void check_rules(struct unwind_info *info, uint64_t start, uint64_t end)
{
	AUTO_VEC rule_spans spans = { 0 };

	unwind_info_rules(info, start, end, &spans);
	require(spans.count && spans.items[0].elf_vaddr == start);
	for (size_t i = 1; i < spans.count; i++)
		require(spans.items[i - 1].elf_vaddr < spans.items[i].elf_vaddr &&
			spans.items[i].elf_vaddr < end);
}

/* Most words of the stack lead into the code, and the others into the stack. */
__attribute__((no_sanitize("coverage"))) static void fill_stack(struct stack_page *page,
								uint64_t start, uint64_t size)
{
	for (size_t at = 0; at < sizeof(page->bytes); at += sizeof(uint64_t)) {
		uint64_t word = at % 40 ? start + at * 7 / 8 % size : STACK_ADDRESS + at + 32;

		memcpy(page->bytes + at, &word, sizeof(word));
	}
}

static void walk(struct unwind_info *info, uint64_t start, uint64_t size)
{
	struct address_space space = { locate, override, .context = info, .read_code = read_code };
	struct stack_page page = { .address = STACK_ADDRESS };
	struct stack_copy stack = { .pages = &page, .count = 1, .is_threads_own = true };

	fill_stack(&page, start, size);
	for (uint64_t i = 0; i < WALKS; i++) {
		uint64_t elf_vaddr = start + hash_u64(i) % size;
		struct registers registers = { 0 };
		AUTO_VEC vec_u64 frames = { 0 };
		AUTO_VEC vec_u32 stack_pointers = { 0 };

		for (unsigned number = 0; number < REGISTER_COUNT; number++)
			registers_set(&registers, number, STACK_ADDRESS + 256 + 16 * i);
		registers_set(&registers, REGISTER_IP, elf_vaddr);
		is_generated = i % 4 == 1;
		stack.is_32_bit = i % 8 == 2;
		unwind_info_is_landing(info, elf_vaddr, false);
		vec_push(&frames, elf_vaddr | FRAME_EXACT);
		vec_push(&stack_pointers, registers.value[REGISTER_SP]);
		unwind_stack(&space, &stack, registers, MAX_FRAMES, &frames, &stack_pointers);
		require(frames.count <= MAX_FRAMES);
		require(unwind_info_function_start(info, elf_vaddr) <= elf_vaddr);
	}
}

void fuzz_unwinding(const struct object *object)
{
	struct unwind_cache *cache = unwind_cache_new();
	struct unwind_info *info = unwind_cache_get(cache, object);

	vec_for_each(segment, &object->segments) {
		uint64_t size = segment->size < MAX_CODE_SIZE ? segment->size : MAX_CODE_SIZE;

		if (!segment->executable)
			continue;
		check_rules(info, segment->elf_vaddr, segment->elf_vaddr + size);
		walk(info, segment->elf_vaddr, size);
		break;
	}
	unwind_cache_free(cache);
}
