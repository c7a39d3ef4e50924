#include <inttypes.h>

#include "annotate/annotation.h"

static void write_weight(const struct annotated_weight *weight, struct json *json)
{
	json_integer(json, "self", weight->self);
	json_integer(json, "total", weight->total);
	if (weight->callee)
		json_text(json, "callee", weight->callee);
}

static void write_line(const struct annotation *annotation, uint32_t file, uint32_t line,
		       struct json *json)
{
	json_text(json, "file", annotation->files.items[file].name);
	json_integer(json, "line", line);
	json_text(json, "text", annotation_line_text(annotation, file, line));
}

static void write_instruction(const struct annotation *annotation, const struct code_block *block,
			      const struct instruction *instruction, struct json *json)
{
	AUTO_FREE char *address = xasprintf("0x%" PRIx64, instruction->elf_vaddr);

	json_begin_object(json, NULL);
	json_text(json, "symbol", block->symbol);
	json_text(json, "object", block->object);
	json_text(json, "address", address);
	json_text(json, "instruction", instruction->text);
	json_text(json, "target", instruction->target);
	json_text(json, "inlined", instruction->inlined);
	json_bool(json, "follows_gap", instruction->follows_gap);
	write_line(annotation, instruction->file, instruction->line, json);
	write_weight(&instruction->weight, json);
	json_end_object(json);
}

static void write_instructions(const struct annotation *annotation, struct json *json)
{
	json_begin_array(json, "notes");
	vec_for_each(note, &annotation->notes)
		json_text(json, NULL, *note);
	json_end_array(json);
	json_begin_array(json, "instructions");
	vec_for_each(block, &annotation->blocks)
		vec_for_each(instruction, &block->instructions)
			write_instruction(annotation, block, instruction, json);
	json_end_array(json);
}

void annotation_write_json(const struct annotation *annotation, FILE *to)
{
	SCOPED(json_deinit) struct json json;

	json_init(&json, to, false);
	json_begin_object(&json, NULL);
	json_text(&json, "function", annotation->function);
	write_weight(&annotation->weight, &json);
	json_text(&json, "sample_type", annotation->query.measure.type);
	json_text(&json, "unit", annotation->query.measure.unit);
	json_integer(&json, "profile_total", annotation->profile_total);
	json_begin_array(&json, "files");
	vec_for_each(file, &annotation->files) {
		json_begin_object(&json, NULL);
		json_text(&json, "file", file->name);
		json_text(&json, "path", file->source.path);
		json_text(&json, "note", file->note);
		json_end_object(&json);
	}
	json_end_array(&json);
	json_begin_array(&json, "lines");
	vec_for_each(line, &annotation->lines) {
		if (line->is_start && !line->weight.total &&
		    !annotation_line_text(annotation, line->file, line->line))
			continue;
		json_begin_object(&json, NULL);
		write_line(annotation, line->file, line->line, &json);
		write_weight(&line->weight, &json);
		json_end_object(&json);
	}
	json_end_array(&json);
	if (annotation->blocks.count)
		write_instructions(annotation, &json);
	json_end_object(&json);
}
