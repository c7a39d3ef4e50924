/* The file of further drivers: a [NAME] line for each, and then lines of KEY = PATTERN, ... */
#include <errno.h>
#include <strings.h>

#include "analysis/gpu/devices.h"
#include "device/drivers.h"

#define MAX_NAME_LENGTH 32
#define NO_BREAK_SPACE "\xc2\xa0"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static const char *const key_names[KEY_COUNT] = {
	[KEY_BOUND_AS] = "bound-as",	     [KEY_PCI_IDS] = "pci-ids",
	[KEY_CLASSES] = "classes",	     [KEY_NODES] = "nodes",
	[KEY_SHARED_NODES] = "shared-nodes", [KEY_MAJORS] = "majors",
	[KEY_MODULES] = "modules",	     [KEY_KERNEL_THREADS] = "kernel-threads",
	[KEY_WORKQUEUES] = "workqueues",     [KEY_LIBRARIES] = "libraries",
	[KEY_THREADS] = "threads",	     [KEY_THREAD_LIBRARIES] = "thread-libraries",
};

/* Returns the row's index. */
static int parse_heading(driver_table *drivers, char *line, struct error *err)
{
	static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
				      "0123456789_-";

	if (!text_ends_with(line, "]"))
		return error_set(err, -EINVAL, "%s does not end in ]", line);
	line[strlen(line) - 1] = '\0';
	const char *name = text_trim(line + 1);

	if (!*name || name[strspn(name, allowed)] || strlen(name) > MAX_NAME_LENGTH ||
	    !strcmp(name, DEVICE_CPU))
		return error_set(err, -EINVAL,
				 "a driver's name is up to %d letters, digits, _ and -, and not "
				 "\"%s\"",
				 MAX_NAME_LENGTH, name);
	int index = drivers_add(drivers, name);

	return index < 0 ? error_set(err, -E2BIG, "there are over %d drivers", MAX_DRIVERS) : index;
}

static int unknown_key(const char *key, struct error *err)
{
	error_format(err, "there is no key \"%s\". There are %s", key, key_names[0]);
	for (int i = 1; i < KEY_COUNT; i++)
		error_format(err, "%s, %s", err->text, key_names[i]);
	return -EINVAL;
}

/* Puts a pattern as the kernel spells what it is to match. */
static int settle_pattern(enum driver_key key, char *pattern, struct error *err)
{
	if (strchr(pattern, '#') != strrchr(pattern, '#'))
		return error_set(err, -EINVAL, "\"%s\" has more than one #", pattern);
	bool is_node = key == KEY_NODES || key == KEY_SHARED_NODES;

	if (is_node && text_starts_with(pattern, "/dev/")) {
		const char *name = pattern + strlen("/dev/");

		memmove(pattern, name, strlen(name) + 1);
	}
	if (pattern[0] == '/')
		return error_set(err, -EINVAL, "\"%s\" is a path. Give %s", pattern,
				 is_node ? "one in /dev" : "the name alone");
	for (char *at = pattern; *at; at++) {
		if (key == KEY_PCI_IDS && *at >= 'A' && *at <= 'F')
			*at += 'a' - 'A';
		if (key == KEY_MODULES && *at == '-' && !strchr(pattern, '['))
			*at = '_';
	}
	return 0;
}

static int parse_setting(struct driver *driver, char *line, struct error *err)
{
	char *list = line;
	const char *name = text_trim(strsep(&list, "="));
	int key = 0, rc = 0;

	if (!list)
		return error_set(err, -EINVAL, "\"%s\" is neither [NAME] nor KEY = PATTERN, ...",
				 name);
	while (key < KEY_COUNT && strcasecmp(name, key_names[key]) != 0)
		key++;
	if (key == KEY_COUNT)
		return unknown_key(name, err);
	if (!driver)
		return error_set(err, -EINVAL, "%s comes before any [NAME]", name);
	text_list *patterns = &driver->patterns[key];
	size_t first = patterns->count;

	patterns_add(patterns, list);
	for (size_t i = first; rc == 0 && i < patterns->count; i++)
		rc = settle_pattern(key, patterns->items[i], err);
	return rc;
}

/* Takes off a comment, and puts blanks for quotes and no-break spaces. A lone # is a pattern's. */
static char *clean_line(char *line)
{
	for (char *at = line; *at; at++) {
		if (text_starts_with(at, NO_BREAK_SPACE))
			memset(at, ' ', strlen(NO_BREAK_SPACE));
		if (strchr("\"'\t", *at))
			*at = ' ';
	}
	line = text_trim(line);
	char *comment = *line == '#' ? line : strchr(line, ';') ?: strstr(line, " # ");

	if (comment)
		*comment = '\0';
	return text_trim(line);
}

int drivers_parse(driver_table *drivers, char *text, struct error *err)
{
	int row = -1, rc = 0;

	if (text_starts_with(text, BYTE_ORDER_MARK))
		text += strlen(BYTE_ORDER_MARK);
	const char *line_end = strchr(text, '\n') ? "\n" : "\r";

	for (unsigned number = 1; text; number++) {
		char *line = clean_line(strsep(&text, line_end));

		if (*line == '[')
			rc = row = parse_heading(drivers, line, err);
		else if (*line)
			rc = parse_setting(row < 0 ? NULL : &drivers->items[row], line, err);
		if (rc < 0)
			return error_set(err, rc, "line %u: %s", number, err->text);
	}
	return 0;
}
