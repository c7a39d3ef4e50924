#include "runtime/php/names.h"

#include "base/file.h"
#include "base/text.h"
#include "bpf/runtime/php/functions.h"

#define CLOSURE "{closure}"

/* An anonymous class's name goes on after a NUL, and this ends it there. */
static char *take_text(struct cursor *texts, size_t size)
{
	struct bytes bytes = cursor_take(texts, size);
	AUTO_FREE char *text =
		xasprintf("%.*s", (int)bytes.size, bytes.size ? (const char *)bytes.data : "");

	return text_to_utf8(text);
}

static char *qualified_name(const struct php_function *function, const char *name,
			    const char *class, const char *file)
{
	if (function->type == PHP_EVAL_CODE)
		return xstrdup("{eval}");
	if (!function->texts[PHP_NAME])
		return *file ? xasprintf("{main:%s}", path_base(file)) : xstrdup("");
	/* PHP 8.4 says where a closure is from. Before that, all have one name. */
	if (text_starts_with(name, "{closure:"))
		return xstrdup(name);
	if (text_ends_with(name, CLOSURE) && *file)
		return xasprintf("{closure:%s:%u}", path_base(file), function->first_line);
	if (!*name || (!*class && (function->texts[PHP_CLASS] || function->unread_class)))
		return xstrdup("");
	return *class ? xasprintf("%s::%s", class, name) : xstrdup(name);
}

void php_name_frame(struct bytes description, struct walked_frame frame, struct source_line *line)
{
	struct php_function function = { 0 };

	if (description.size >= sizeof(function))
		memcpy(&function, description.data, sizeof(function));
	struct cursor texts = cursor_at(description, sizeof(function));
	AUTO_FREE char *name = take_text(&texts, function.sizes[PHP_NAME]);
	AUTO_FREE char *class = take_text(&texts, function.sizes[PHP_CLASS]);
	char *file = take_text(&texts, function.sizes[PHP_FILE]);
	bool has_line = frame.place > 0 && !(frame.flags & PHP_LINE_IS_UNREAD);

	*line = (struct source_line){ qualified_name(&function, name, class, file), file,
				      function.first_line, has_line ? frame.place : 0 };
}

/* A worker that has ended had its shared memory from its parent. Returns 0 after the last. */
static uint32_t next_sharer(const struct watch *watch, uint32_t pid)
{
	const struct process *process = process_find(watch->host->processes, pid);
	const struct interpreter *own = watch_interpreter(watch, pid);
	const struct interpreter *parent =
		process ? watch_interpreter(watch, process->parent_pid) : NULL;

	return own && parent && parent->process.identity == own->process.identity
		       ? process->parent_pid
		       : 0;
}

static struct reader *open_reader(const struct watch *watch, uint32_t pid)
{
	const struct interpreter *interpreter = pid ? watch_interpreter(watch, pid) : NULL;

	return interpreter && !interpreter->build->problem
		       ? reader_new(&interpreter->process, pid, pid)
		       : NULL;
}

/* Only what outlasts requests is still what it was at the sample. */
static bool read_lasting_function(struct php_walk *walk, const struct php_function *known)
{
	walk->function = *known;
	walk->function.lacks_texts = 0;
	if (known->unread_class)
		php_find_class_name(walk, known->unread_class);
	if (known->unread_function && !(php_read_function(walk, known->unread_function) &&
					(walk->raw.head.flags & PHP_ACC_IMMUTABLE)))
		return false;
	for (size_t i = 0; i < PHP_TEXT_COUNT; i++) {
		uint32_t lasting = PHP_IS_STRING | PHP_STRING_PERMANENT;
		uint64_t text = walk->function.texts[i];

		if (text && (walker_peek(&walk->base, text) >> 32 &
			     (~PHP_STRING_FLAGS | PHP_STRING_PERMANENT)) != lasting)
			return false;
	}
	return true;
}

static bool take_completed(struct watch *watch, const struct description_record *record,
			   uint32_t pid)
{
	AUTO(reader_free) struct reader *reader = open_reader(watch, pid);

	if (!reader)
		return false;
	struct php_walk *walk = php_walk_of(reader_state(reader));

	if (!read_lasting_function(walk, (const struct php_function *)(record + 1)))
		return false;
	walk->base.record = *record;
	walk->base.record.start.size = sizeof(*record) + php_describe(walk);
	if (!walk->function.lacks_texts)
		watch_take_record(watch, &walk->base.record.start);
	return !walk->function.lacks_texts;
}

void php_take_record(void *state, const struct runtime_record *start)
{
	const struct description_record *record = (const struct description_record *)start;
	struct bytes description = description_in(record);
	struct watch *watch = state;
	bool lacks_texts = description.size >= sizeof(struct php_function) &&
			   ((const struct php_function *)description.data)->lacks_texts;

	if (!lacks_texts || !(descriptions_find(&watch->descriptions, record->key).size ||
			      take_completed(watch, record, start->pid) ||
			      take_completed(watch, record, next_sharer(watch, start->pid))))
		watch_take_record(watch, start);
}

static int32_t read_line(const struct watch *watch, uint32_t pid, uint64_t address)
{
	AUTO(reader_free) struct reader *reader = open_reader(watch, pid);

	return reader ? (int32_t)walker_peek(reader_state(reader), address) : 0;
}

int32_t php_read_line(const struct watch *watch, uint32_t pid, struct walked_frame frame)
{
	uint64_t address =
		(uint64_t)(frame.flags >> PHP_HIGH_ADDRESS_SHIFT) << 32 | (uint32_t)frame.place;

	return read_line(watch, pid, address) ?: read_line(watch, next_sharer(watch, pid), address);
}
