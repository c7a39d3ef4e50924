#include "annotate/source_changes.h"

#include <ctype.h>
#include <inttypes.h>
#include <sys/param.h>

#include "analysis/name_patterns.h"
#include "os/caller.h"

/* Decorators and a return type come before a function's name. */
#define MAX_LINES_BEFORE_NAME 3

/* What the file is newer than, or NULL. A binary that is newer than the recording did not run. */
static const char *find_older(const struct profile *profile, const struct annotated_file *file)
{
	WITH_CALLER_RIGHTS;
	const char *binary = file->mapping ? mapping_cache_key(profile, file->mapping).path : "";
	struct stat status;

	if (profile->time_ns >= EARLIEST_DATE_NS && file->source.modified_ns > profile->time_ns)
		return "the recording";
	if (*binary == '/' && stat(binary, &status) == 0 &&
	    file->source.modified_ns > source_file_time(&status))
		return "the binary";
	return NULL;
}

/* The last word of a name such as geo::Mesh::refine, or NULL for a lambda, template or operator. */
static const char *plain_name(const char *name)
{
	const char *word = name + strlen(name);

	while (word > name && (isalnum((unsigned char)word[-1]) || word[-1] == '_'))
		word--;
	return *word && (word == name || strchr(":.", word[-1])) &&
			       !name_matches(word, "func[0-9]* [0-9]*")
		       ? word
		       : NULL;
}

static bool has_name_near(const struct source_file *source, uint32_t start, const char *name)
{
	for (uint32_t line = start, left = MAX_LINES_BEFORE_NAME; left--; line++) {
		const char *text = source_file_line(source, line) ?: "";

		if (strstr(text, name) || text[strspn(text, " \t")] == '@')
			return true;
	}
	return false;
}

/* No samples fall on a comment or a blank line. */
static bool has_code(const char *text)
{
	text += strspn(text, " \t");
	return *text && !text_starts_with(text, "//") && !text_starts_with(text, "# ");
}

/* The caller frees it. NULL if all fits. */
static char *find_misfit(const struct annotation *annotation, const struct source_file *source,
			 const struct annotated_line *lines, size_t count)
{
	const char *name = plain_name(annotation->function);

	for (size_t i = 0; i < count; i++) {
		if (name && lines[i].is_start && !has_name_near(source, lines[i].line, name))
			return xasprintf("%.80s does not start at line %" PRIu32, name,
					 lines[i].line);
		/* A Python module starts to run at line 1, whatever that holds. */
		if (lines[i].line > 1 && lines[i].weight.total &&
		    !has_code(source_file_line(source, lines[i].line)))
			return xasprintf("line %" PRIu32 " has samples and no code", lines[i].line);
	}
	return NULL;
}

void source_check_changes(struct annotation *annotation, const struct annotated_line *lines,
			  size_t count)
{
	struct annotated_file *file = vec_slot(&annotation->files, lines->file);
	const char *older = find_older(annotation->profile, file);
	size_t length = file->source.starts.count;
	AUTO_FREE char *misfit = NULL;

	/* Macros and generators make misfits too, so in compiled code those count only where there
	 * is a doubt. */
	if (lines[count - 1].line > length)
		misfit = xasprintf("it has only %zu line%s", length, text_plural((int64_t)length));
	else if (older || file->source.has_moved || *file->name != '/' ||
		 text_ends_with(file->name, ".py"))
		misfit = find_misfit(annotation, &file->source, lines, count);
	if (misfit) {
		file->note =
			xasprintf("%s has changed, and is not shown: %s. Name a folder with the "
				  "version that ran, with --source-path DIR.",
				  file->source.has_moved ? file->source.path : "The file", misfit);
		source_file_deinit(&file->source);
	} else if (older) {
		file->note = xasprintf("The file is newer than %s. If it has changed, the amounts "
				       "are beside the wrong lines.",
				       older);
	}
}
