#include "symbol/demangle.h"

#include <ctype.h>
#include <libiberty/demangle.h>

#undef ARRAY_SIZE /* libiberty's */
#include "base/text.h"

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

char *demangle_for_display(const char *symbol)
{
	/* glibc calls its own functions through aliases with this prefix. */
	if (text_starts_with(symbol, "__GI_") && symbol[strlen("__GI_")])
		symbol += strlen("__GI_");
	AUTO_FREE char *bare = xstrndup(symbol, strcspn(symbol, "@"));

	cut_clone_suffix(bare);
	/* Rust's legacy names are valid C++ ones too, so it has to come first. */
	char *name = rust_demangle(bare, 0) ?: cplus_demangle_v3(bare, DMGL_ANSI);

	if (name)
		cut_abi_tags(name);
	else
		name = TAKE(bare);
	if (!text_ends_with(symbol, "@plt"))
		return name;
	AUTO_FREE char *target = name;

	return xasprintf("%s@plt", target);
}
