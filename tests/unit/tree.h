/* A made-up machine: the sys, proc and dev that a test writes under a temporary folder. */
#pragma once

#include <ftw.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "unit.h"

static char tree_root[64];

static inline int tree_set_up(__attribute__((unused)) void **state)
{
	snprintf(tree_root, sizeof(tree_root), "/tmp/ctprof-tree-XXXXXX");
	return mkdtemp(tree_root) ? 0 : -1;
}

static inline int tree_remove_entry(const char *path, const struct stat *status, int kind,
				    struct FTW *place)
{
	(void)status, (void)kind, (void)place;
	return remove(path);
}

static inline int tree_tear_down(__attribute__((unused)) void **state)
{
	return nftw(tree_root, tree_remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

/* Takes over `relative`, and makes the folders above it. */
static inline char *tree_path(char *relative)
{
	char *path = xasprintf("%s/%s", tree_root, relative);

	free(relative);
	for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		mkdir(path, 0777);
		*slash = '/';
	}
	return path;
}

static inline void tree_write(char *relative, const char *text)
{
	AUTO_FREE char *path = tree_path(relative);
	AUTO(fclose) FILE *file = fopen(path, "w");

	assert_non_null(file);
	fprintf(file, "%s\n", text);
}

static inline void tree_symlink(char *relative, const char *target)
{
	AUTO_FREE char *path = tree_path(relative);

	unlink(path);
	assert_int_equal(symlink(target, path), 0);
}

#define put(text, ...) tree_write(xasprintf(__VA_ARGS__), text)
#define put_link(target, ...) tree_symlink(xasprintf(__VA_ARGS__), target)

#define PCI "sys/bus/pci/devices/"

/* `driver` may be NULL. */
static inline void put_function(const char *address, const char *vendor, const char *device,
				const char *class, const char *driver)
{
	put(vendor, PCI "%s/vendor", address);
	put(device, PCI "%s/device", address);
	put(class, PCI "%s/class", address);
	if (driver)
		put_link(driver, PCI "%s/driver", address);
}

/* `parent` is a path in the tree, or NULL. */
static inline void put_node(const char *class_and_name, const char *number, const char *parent)
{
	AUTO_FREE char *target = xasprintf("%s/%s", tree_root, parent ?: "");

	put(number, "sys/class/%s/dev", class_and_name);
	if (parent)
		put_link(target, "sys/class/%s/device", class_and_name);
}
