#include "cli/per_device.h"

#include <time.h>

#include "base/file.h"
#include "base/text.h"
#include "load/profile_file.h"
#include "os/file_name.h"
#include "os/log.h"

#define MAX_NAME_LENGTH 128

int per_device_prepare(const char *folder, struct error *err)
{
	AUTO_FREE char *path = xasprintf("%s/" DEVICE_CPU ".pb.gz", folder);
	AUTO(output_free) struct output *trial = NULL;
	int rc = output_make_folder(folder, err) ?: output_open(path, &trial, err);

	return rc < 0 ? error_set(err, rc, "%s. Name another folder with --per-device", err->text)
		      : 0;
}

static bool has_ending(const char *folder, const char *ending)
{
	AUTO(closedir) DIR *listing = opendir(folder);

	for (const struct dirent *entry; listing && (entry = readdir(listing));)
		if (text_ends_with(entry->d_name, ending))
			return true;
	return false;
}

/* If an earlier run used this second, it takes the next, so that names keep their form. */
static char *free_ending(const char *folder)
{
	for (time_t when = time(NULL);; when++) {
		char ending[32];

		strftime(ending, sizeof(ending), "_%Y%m%d%H%M%S.pb.gz",
			 localtime_r(&when, &(struct tm){ 0 }));
		if (!has_ending(folder, ending))
			return xstrdup(ending);
	}
}

int per_device_write(const struct profile *profile, const char *folder, struct error *err)
{
	SCOPED(device_table_deinit) struct device_table devices = { 0 };
	SCOPED(pool_deinit) struct pool stems = { 0 };
	AUTO_FREE char *ending = free_ending(folder);

	device_table_read(&devices, profile);
	vec_for_each(row, &devices.rows) {
		if (!row->has_samples) {
			say("%s has no samples, and gets no file.", row->name);
			continue;
		}
		AUTO(profile_free)
		struct profile *part = device_table_select(&devices, row, profile);
		AUTO_FREE char *title = device_row_title(row);
		AUTO_FREE char *name = xstrndup(title + strspn(title, "/"), MAX_NAME_LENGTH);
		AUTO_FREE char *stem = file_name_claim(&stems, name, "");
		AUTO_FREE char *path = xasprintf("%s/%s%s", folder, stem, ending);
		AUTO(output_free) struct output *output = NULL;
		int rc = output_open(path, &output, err)
				 ?: profile_file_write(part, output, path, err);

		if (rc < 0)
			return rc;
		say("Wrote %s.", path);
	}
	return 0;
}
