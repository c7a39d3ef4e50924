#include "analysis/flame/flavor.h"

#include <ctype.h>

#include "base/text.h"

#define OPTIMIZED "LazyCompile:"
#define INTERPRETED "InterpretedFunction:"
#define ADAPTOR "ArgumentsAdaptorTrampoline"
#define MODULES "node_modules"

const char *const flavor_names[FLAVOR_COUNT] = {
	[FLAVOR_STANDARD] = "standard",
	[FLAVOR_JAVA] = "java",
	[FLAVOR_NODEJS] = "nodejs",
	[FLAVOR_NODEJS_PACKAGE] = "nodejs-package",
};

bool flavor_find(const char *name, enum flavor *flavor)
{
	for (*flavor = 0; *flavor < FLAVOR_COUNT; ++*flavor)
		if (!strcmp(name, flavor_names[*flavor]))
			return true;
	return false;
}

/* A frame while it is being changed. */
struct edited_frame {
	char *name;
	const char *libtype, *file;
	uint32_t line;
	bool is_script, is_dropped;
	struct flavored_frame facts;
};

static void rename_to(struct edited_frame *edited, char *name)
{
	free(edited->name);
	edited->name = name;
}

static void cut_at(char *text, const char *mark)
{
	char *found = strstr(text, mark);

	if (found)
		*found = '\0';
}

static void apply_java(struct edited_frame *edited)
{
	char *type = edited->name, *method = strstr(type, "::");

	edited->is_dropped = strstr(type, "Interpreter");
	if (method) {
		*method = '\0';
		method += 2;
		cut_at(method, "::");
	}
	cut_at(type, "$$");
	if (*type == 'L' &&
	    (!strcmp(edited->libtype, "jit") || !strcmp(edited->libtype, "inlined")))
		type++;
	if (text_ends_with(type, ";"))
		type[strlen(type) - 1] = '\0';
	for (char *slash = type; (slash = strchr(slash, '/'));)
		*slash = '.';
	rename_to(edited, xasprintf("%s%s%s", type, method ? "::" : "", method ?: ""));
}

/*
 * Where the mark of a newer V8's tier is, or NULL: ~ is interpreted, ^ baseline, and + and * are
 * optimized. Without one, JS: and Function: may start a C++ name.
 */
static const char *find_tier(const char *name)
{
	if (!text_starts_with(name, "JS:") && !text_starts_with(name, "Function:"))
		return NULL;
	const char *mark = strchr(name, ':') + 1;

	return *mark && strchr("*~^+", *mark) ? mark : NULL;
}

static bool is_javascript(const char *name)
{
	return text_starts_with(name, OPTIMIZED) || text_starts_with(name, INTERPRETED) ||
	       find_tier(name);
}

/* The first word with a slash or a colon, or NULL. */
static const char *find_file(const char *name)
{
	const char *mark = strchr(name, ' ') ? strpbrk(name, "/:") : NULL;

	while (mark && mark > name && mark[-1] != ' ')
		mark--;
	return mark;
}

static void apply_nodejs(struct edited_frame *edited, struct pool *texts)
{
	const char *tier = find_tier(edited->name);

	edited->is_dropped = edited->facts.is_adaptor = strstr(edited->name, ADAPTOR);
	edited->facts.is_javascript =
		is_javascript(edited->name) || (edited->is_script && *edited->file);
	edited->facts.is_optimized =
		text_starts_with(edited->name, OPTIMIZED) || (tier && strchr("*+", *tier));
	if (!is_javascript(edited->name))
		return;
	const char *name = strchr(edited->name, ':') + 1;

	name += tier || *name == '*';
	const char *file = find_file(name);
	size_t length = file ? (size_t)(file - name) : strlen(name);

	if (file) {
		edited->file = pool_text(texts, pool_intern_text(texts, file));
		edited->line = 0;
	}
	rename_to(edited,
		  strspn(name, " ") < length ? xstrndup(name, length) : xstrdup("(anonymous)"));
}

static bool is_plumbing(const char *name)
{
	static const char *const builtins[] = { "Construct", "LoadIC", "StoreIC",
						"InterpreterEntryTrampoline" };

	for (size_t i = 0; i < ARRAY_SIZE(builtins); i++)
		if (text_starts_with(name, "Builtin") && strstr(name, builtins[i]))
			return true;
	return strstr(name, ADAPTOR) || text_starts_with(name, "BytecodeHandler");
}

static char *package_of(const char *path)
{
	const char *package = NULL;

	if (text_starts_with(path, "file://"))
		path += strlen("file://");
	for (const char *at = path; (at = strstr(at, MODULES "/")); at++)
		if (at == path || at[-1] == '/')
			package = at + strlen(MODULES "/");
	if (!package)
		return xstrdup(*path == '/' || strstr(path, "[eval") ? "(app code)" : "(node api)");
	size_t length = strcspn(package, "/");

	if (*package == '@' && package[length])
		length += 1 + strcspn(package + length + 1, "/");
	return xstrndup(package, length);
}

static void apply_nodejs_package(struct edited_frame *edited)
{
	char *space = strchr(edited->name, ' '), *colon = space ? strrchr(space, ':') : NULL;
	bool is_kernel = !strcmp(edited->libtype, "kernel") && !edited->is_script;

	edited->is_dropped = is_plumbing(edited->name);
	if (colon)
		*colon = '\0';
	if (is_javascript(edited->name))
		rename_to(edited, package_of(space ? space + 1 : ""));
	else if (edited->is_script && *edited->file)
		rename_to(edited, package_of(edited->file));
	else
		rename_to(edited, xstrdup(is_kernel ? "(kernel)" : NATIVE_PACKAGE));
	edited->libtype = edited->file = "";
}

static uint32_t intern_trimmed(struct pool *texts, const char *text)
{
	while (isspace((unsigned char)*text))
		text++;
	size_t length = strlen(text);

	while (length && isspace((unsigned char)text[length - 1]))
		length--;
	return pool_intern(texts, text, length);
}

struct flavored_frame flavor_apply(enum flavor flavor, struct frame_table *frames, uint32_t id)
{
	const struct frame *frame = frame_table_get(frames, id);
	struct edited_frame edited = {
		.name = xstrdup(frame_table_text(frames, frame->name)),
		.libtype = frame_table_text(frames, frame->libtype),
		.file = frame_table_text(frames, frame->file),
		.line = frame->line,
		.is_script = frame->kind == FRAME_INTERPRETED,
	};

	if (flavor == FLAVOR_JAVA)
		apply_java(&edited);
	else if (flavor == FLAVOR_NODEJS)
		apply_nodejs(&edited, &frames->texts);
	else if (flavor == FLAVOR_NODEJS_PACKAGE)
		apply_nodejs_package(&edited);
	struct frame shown = { .name = intern_trimmed(&frames->texts, edited.name) };

	shown.libtype = pool_intern_text(&frames->texts, edited.libtype);
	shown.file = pool_intern_text(&frames->texts, edited.file);
	shown.line = shown.file ? edited.line : 0;
	edited.facts.frame = edited.is_dropped ? 0 : frame_table_intern(frames, shown);
	free(edited.name);
	return edited.facts;
}
