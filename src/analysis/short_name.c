#include "analysis/short_name.h"

#include "base/pool.h"
#include "base/text.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

static bool tells_nothing(const char *word)
{
	static const char *const usual[] = { "void",   "bool",	   "char",   "int",   "long",
					     "const",  "unsigned", "signed", "true",  "false",
					     "lambda", "operator", "Array",  "array", "short" };

	for (size_t i = 0; i < ARRAY_SIZE(usual); i++)
		if (!strcmp(word, usual[i]))
			return true;
	return (*word >= '0' && *word <= '9') || text_starts_with(word, "gpu_kernel_impl");
}

/* NULL unless it looks like C++. */
static char *without_detail(const char *name, size_t limit)
{
	SCOPED(pool_deinit) struct pool words = { 0 };
	char *text = NULL;
	int parentheses = 0, angles = 0;

	if (!strstr(name, "::") && !text_starts_with(name, "void ") &&
	    name[strspn(name, LETTERS)] != '(')
		return NULL;
	for (const char *at = name; *at && (!text || strlen(text) <= limit);) {
		size_t length = strspn(at, LETTERS);

		parentheses += (*at == '(') - (*at == ')');
		angles += (*at == '<') - (*at == '>');
		AUTO_FREE char *word = xstrndup(at, length);

		at += length ?: 1;
		if (!length || parentheses || *at == ':' || tells_nothing(word) ||
		    pool_find_text(&words, word))
			continue;
		AUTO_FREE char *before = text;

		/* Outside of the brackets, what came before was a return type or a class. */
		if (!angles || !before)
			text = xstrdup(word);
		else
			text = xasprintf("%s%s%s", before, strchr(before, '<') ? ", " : "<", word);
		pool_intern_text(&words, word);
	}
	AUTO_FREE char *open = text;

	return open ? xasprintf("%s%s", open, strchr(open, '<') ? ">" : "") : NULL;
}

char *short_name(const char *name, size_t limit)
{
	AUTO_FREE char *shorter = strlen(name) > limit ? without_detail(name, limit) : NULL;
	const char *text = shorter ?: name;
	size_t length = limit - strlen("...");

	if (strlen(text) <= limit)
		return xstrdup(text);
	while (length && (text[length] & 0xc0) == 0x80)
		length--;
	return xasprintf("%.*s...", (int)length, text);
}
