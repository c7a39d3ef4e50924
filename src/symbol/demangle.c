#include "symbol/demangle.h"

#include <ctype.h>
#include <libiberty/demangle.h>
#include <setjmp.h>

#undef ARRAY_SIZE /* libiberty's */
#include "base/text.h"
#include "symbol/worker/protocol.h"

#define MAX_TEMPLATE_COPIES 32768 /* of up to 64 bytes each */

/* Whether all of `text` is suffixes such as ".isra.0.cold". Go's "pkg.part" is none. */
static bool is_clone_suffix(const char *text)
{
	static const char *const numbered[] = { "isra", "constprop", "part",	    "lto_priv",
						"llvm", "__uniq",    "specialized", "clone" };
	static const char *const bare[] = { "cold", "localalias", "resolver" };

	while (*text++ == '.') {
		size_t length = strcspn(text, ".");
		bool has_number = text[length] && isdigit((unsigned char)text[length + 1]);
		bool known = length && strspn(text, "0123456789") == length;

		for (size_t i = 0; i < ARRAY_SIZE(numbered); i++)
			known |= has_number && strlen(numbered[i]) == length &&
				 !strncmp(text, numbered[i], length);
		for (size_t i = 0; i < ARRAY_SIZE(bare); i++)
			known |= strlen(bare[i]) == length && !strncmp(text, bare[i], length);
		if (!known)
			return false;
		text += length;
		if (!*text)
			return true;
	}
	return false;
}

static void cut_clone_suffix(char *name)
{
	for (char *dot = *name ? strchr(name + 1, '.') : NULL; dot; dot = strchr(dot + 1, '.')) {
		if (is_clone_suffix(dot)) {
			*dot = '\0';
			return;
		}
	}
}

/* "[abi:cxx11]" says how a function is linked, and nothing to its reader. */
static void cut_abi_tags(char *name)
{
	for (char *tag, *end; (tag = strstr(name, "[abi:")) && (end = strchr(tag, ']'));)
		memmove(tag, end + 1, strlen(end + 1) + 1);
}

/* A name may refer to its own parts, so a short one can spell out to terabytes. */
struct spelling {
	char text[MAX_NAME_LENGTH];
	size_t length;
	jmp_buf when_full;
};

static void spell(const char *text, size_t length, void *context)
{
	struct spelling *spelling = context;
	size_t room = sizeof(spelling->text) - spelling->length;

	memcpy(spelling->text + spelling->length, text, length < room ? length : room);
	if (length > room)
		longjmp(spelling->when_full, 1);
	spelling->length += length;
}

/*
 * libiberty refuses C++ names of over 1,024 bytes, which expression templates often have, to spare
 * its stack. Most of that can go to a table of each template (I) for each reference to a template's
 * parameter (R or O, then T or S).
 */
static bool fits_stack(const char *symbol)
{
	size_t templates = 0, references = 0, length = 0;

	for (const char *at = symbol; *at; at++, length++) {
		templates += *at == 'I';
		references += (*at == 'R' || *at == 'O') && (at[1] == 'T' || at[1] == 'S');
	}
	return length <= MAX_NAME_LENGTH && templates * references <= MAX_TEMPLATE_COPIES;
}

/* NULL if it is not mangled. What is too long is cut. */
static char *demangle(const char *symbol, struct spelling *spelling)
{
	if (setjmp(spelling->when_full))
		return xstrndup(spelling->text, sizeof(spelling->text));
	/* Rust's legacy names are valid C++ ones too, so it has to come first. */
	spelling->length = 0;
	if (rust_demangle_callback(symbol, 0, spell, spelling))
		return xstrndup(spelling->text, spelling->length);
	spelling->length = 0;
	int options = DMGL_ANSI | (fits_stack(symbol) ? DMGL_NO_RECURSE_LIMIT : 0);

	if (cplus_demangle_v3_callback(symbol, options, spell, spelling))
		return xstrndup(spelling->text, spelling->length);
	return NULL;
}

char *demangle_for_display(const char *symbol)
{
	/* glibc calls its own functions through aliases with this prefix. */
	if (text_starts_with(symbol, "__GI_") && symbol[strlen("__GI_")])
		symbol += strlen("__GI_");
	AUTO_FREE char *bare = xstrndup(symbol, strcspn(symbol, "@"));

	cut_clone_suffix(bare);
	struct spelling spelling;
	char *name = demangle(bare, &spelling);

	if (name)
		cut_abi_tags(name);
	else
		name = TAKE(bare);
	if (!text_ends_with(symbol, "@plt"))
		return name;
	AUTO_FREE char *target = name;

	return xasprintf("%s@plt", target);
}
