#include "format/tensorboard.h"

#include <glob.h>

#include "base/file.h"
#include "base/parse.h"
#include "base/text.h"

/* NODE_START_END.metadata, in microseconds since the epoch. NODE may hold underscores. */
static bool parse_name(const char *path, int64_t *base_ns)
{
	const char *name = path_base(path), *end = strrchr(name, '_');
	const char *start = end ? memrchr(name, '_', end - name) : NULL;

	return start && parse_fixed(start + 1, end - start - 1, 3, base_ns);
}

static char *escape_for_glob(const char *text, size_t length)
{
	char *escaped = xcalloc(2 * length + 1, 1), *out = escaped;

	for (size_t i = 0; i < length; i++) {
		if (strchr("*?[\\", text[i]))
			*out++ = '\\';
		*out++ = text[i];
	}
	return escaped;
}

bool tensorboard_time_base(const char *trace_path, int64_t *base_ns)
{
	static const char *const depths[] = { "", "*/", "*/*/", "*/*/*/", "*/*/*/*/" };
	AUTO_FREE char *path = trace_path ? realpath(trace_path, NULL) : NULL;
	const char *layout = path ? strstr(path, "tensorflow/detailed_profiling") : NULL;
	const char *plugins = layout ? strstr(layout, "/plugins/") : NULL;
	bool is_found = false;

	if (!plugins || !text_ends_with(path, "trace.json.gz"))
		return false;
	AUTO_FREE char *folder = escape_for_glob(path, plugins - path);

	for (size_t depth = 0; !is_found && depth < ARRAY_SIZE(depths); depth++) {
		AUTO_FREE char *pattern = xasprintf("%s/%s*.metadata", folder, depths[depth]);
		glob_t found = { 0 };

		glob(pattern, 0, NULL, &found);
		for (size_t i = 0; !is_found && i < found.gl_pathc; i++)
			is_found = parse_name(found.gl_pathv[i], base_ns);
		globfree(&found);
	}
	return is_found;
}
