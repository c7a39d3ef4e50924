#include "runtime/ruby/evaluation.h"

#include "base/intmap.h"

#define MAX_TABLE_SIZE (16 << 20)
#define MAX_TEXT_SIZE (128 << 20)

/* Ruby has about a hundred instructions, each also in a form for tracing. */
#define LEAST_LABELS 180
#define MAX_CALLERS 8

struct label_count {
	struct unwind_info *info;
	struct intmap by_function;
	uint64_t function, most;
};

static void count_label(struct label_count *labels, uint64_t elf_vaddr)
{
	if (!object_code_at(unwind_info_object(labels->info), elf_vaddr))
		return;
	uint64_t function = unwind_info_function_start(labels->info, elf_vaddr);

	if (!function || function == elf_vaddr)
		return;
	uint64_t count = intmap_get(&labels->by_function, function) + 1;

	intmap_put(&labels->by_function, function, count);
	if (count > labels->most) {
		labels->most = count;
		labels->function = function;
	}
}

/* Of the words at `offset` in a section's entries. */
static uint64_t most_labelled(struct unwind_info *info, struct bytes section, size_t entry_size,
			      size_t offset)
{
	struct label_count labels = { .info = info };

	for (size_t at = 0; at + entry_size <= section.size; at += entry_size) {
		uint64_t word;

		memcpy(&word, section.data + at + offset, sizeof(word));
		count_label(&labels, word);
	}
	intmap_deinit(&labels.by_function);
	return labels.most >= LEAST_LABELS ? labels.function : 0;
}

/*
 * vm_exec_core() has a table with the address of each instruction's code. The linker writes those
 * into relocations, or in place.
 */
static uint64_t find_loop(Elf *elf, struct unwind_info *info)
{
	return most_labelled(info, elf_section_bytes(elf, ".rela.dyn", MAX_TABLE_SIZE),
			     sizeof(Elf64_Rela), offsetof(Elf64_Rela, r_addend))
		       ?: most_labelled(info,
					elf_section_bytes(elf, ".data.rel.ro", MAX_TABLE_SIZE), 8,
					0);
}

/* Where these five bytes call, if they are a direct call; or 0. */
static uint64_t call_target(uint16_t machine, const uint8_t *code, uint64_t elf_vaddr)
{
	int32_t word;

	if (machine == EM_X86_64) {
		memcpy(&word, code + 1, sizeof(word));
		return *code == 0xe8 ? elf_vaddr + 5 + word : 0;
	}
	memcpy(&word, code, sizeof(word));
	return (uint32_t)word >> 26 == 0x25 ? elf_vaddr + ((int32_t)((uint32_t)word << 6) >> 4) : 0;
}

static void add_with_parts(struct build *build, struct unwind_info *info, uint64_t elf_vaddr,
			   enum role role)
{
	struct role_range function = { unwind_info_function_start(info, elf_vaddr),
				       unwind_info_function_end(info, elf_vaddr), role };

	if (!function.start)
		return;
	build_add_function(build, function.start, function.end, role);
	build_add_split_parts(build, info, function);
}

bool ruby_find_evaluation(struct build *build, Elf *elf, struct unwind_info *info, uint64_t loop)
{
	uint16_t machine = unwind_info_object(info)->machine;
	struct bytes text = elf_section_bytes(elf, ".text", MAX_TEXT_SIZE);
	size_t step = machine == EM_X86_64 ? 1 : 4, callers = 0;
	GElf_Shdr header;

	loop = loop ?: find_loop(elf, info);
	if (!loop || !elf_section(elf, ".text", &header))
		return false;
	add_with_parts(build, info, loop, ROLE_CALL);
	for (size_t at = 0; at + 5 <= text.size && callers < MAX_CALLERS; at += step) {
		if (call_target(machine, text.data + at, header.sh_addr + at) != loop)
			continue;
		add_with_parts(build, info, header.sh_addr + at, ROLE_EVALUATION);
		callers++;
	}
	return callers;
}
