#include "runtime/ruby/code.h"

#include "base/text.h"

static char *take_text(struct cursor *cursor, size_t size)
{
	struct bytes bytes = cursor_take(cursor, size);

	return xasprintf("%.*s", (int)bytes.size, bytes.size ? (const char *)bytes.data : "");
}

/* A label is a method's name, after words such as "block (2 levels) in " or "rescue in ". */
static const char *method_in(const char *label)
{
	for (const char *in; (in = strstr(label, " in "));)
		label = in + strlen(" in ");
	return label;
}

void ruby_describe_code(struct bytes description, struct walked_frame frame,
			struct source_line *line)
{
	struct cursor cursor = cursor_at(description, 0);
	struct bytes start = cursor_take(&cursor, sizeof(struct ruby_code));
	struct ruby_code code = { 0 };

	if (start.size)
		memcpy(&code, start.data, sizeof(code));
	AUTO_FREE char *label = take_text(&cursor, code.sizes[RUBY_LABEL]);
	AUTO_FREE char *name = take_text(&cursor, code.sizes[RUBY_METHOD]);
	AUTO_FREE char *owner = take_text(&cursor, code.sizes[RUBY_CLASS]);
	const char *rest = method_in(label), *method = *name ? name : rest;

	*line = (struct source_line){ .file = take_text(&cursor, code.sizes[RUBY_FILE]),
				      .start_line = code.first_line > 0 ? code.first_line : 0,
				      .line = frame.place > 0 ? frame.place : 0 };
	/* A class within one that has no name has an address in its own, as in #<Class:0x...>::A.
	 */
	if (*owner == '#' || !*method)
		*owner = 0;
	const char *separator = code.is_singleton ? "." : "#";

	line->function = xasprintf("%.*s%s%s%s", (int)(rest - label), label, owner,
				   *owner ? separator : "", method);
}
