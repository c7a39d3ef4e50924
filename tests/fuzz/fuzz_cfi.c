/*
 * CFI, its expressions, and the scanner of instructions: in an ELF file, or else bare, where a
 * change of length breaks no offset.
 */
#include "fuzz.h"

#include "unwind/expression.h"
#include "unwind/rule.h"

static void evaluate(struct bytes expression)
{
	static const struct stack_page page = { .bytes = { 8, [8] = 0xff, [4095] = 0x80 } };
	struct stack_copy stack = { .pages = &page, .count = 1 };
	struct registers registers = { 0 };
	uint64_t cfa = 16, result;

	for (unsigned number = 0; number < REGISTER_COUNT; number += 1 + (number < 4))
		registers_set(&registers, number, 8 * number);
	expression_evaluate(expression, &registers, &stack, &cfa, &result);
}

static void read_rows(const struct cfi_section *section)
{
	AUTO_VEC cfi_functions functions = { 0 };
	struct cfi_reader reader = { 0 };

	cfi_list_functions(section, &functions);
	vec_for_each(function, &functions) {
		uint64_t covered = function->start;

		for (cfi_reader_start(&reader, function); cfi_next_row(&reader);) {
			require(reader.row.start == covered && reader.row.end > covered &&
				reader.row.end <= function->end);
			covered = reader.row.end;
			rule_from_row(&reader.row);
			evaluate(reader.row.rules.cfa.expression);
		}
	}
}

void fuzz_one(struct bytes input)
{
	AUTO(object_free) struct object *object = fuzz_object(input);

	if (object) {
		fuzz_unwinding(object);
		return;
	}
	read_rows(&(struct cfi_section){ .bytes = input, .elf_vaddr = 0x2000 });
	read_rows(&(struct cfi_section){ .bytes = input, .is_debug_frame = true });
	cfi_eh_frame_address(&(struct cfi_section){ .bytes = input });
	evaluate(input);
}
