#include "format/tensorboard.h"

#include <glob.h>
#include <sys/utsname.h>

#include "base/file.h"
#include "base/parse.h"
#include "base/text.h"
#include "os/file_name.h"

#define EVENT_SUFFIX ".profile-empty"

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
	const char *run = path ? strstr(path, "tensorflow/detailed_profiling") : NULL;
	const char *plugins = run ? strstr(run, "/plugins/") : NULL;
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

/* CRC-32C, which zlib lacks, masked as in all of TensorFlow's records. */
static uint32_t masked_crc(const uint8_t *bytes, size_t size)
{
	uint32_t crc = UINT32_MAX;

	for (size_t i = 0; i < size; i++) {
		crc ^= bytes[i];
		for (int bit = 0; bit < 8; bit++)
			crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78 : 0);
	}
	crc = ~crc;
	return (crc >> 15 | crc << 17) + 0xa282ead8;
}

static uint8_t *put_checked(uint8_t *to, const void *bytes, size_t size)
{
	uint32_t crc = masked_crc(bytes, size);

	return mempcpy(mempcpy(to, bytes, size), &crc, sizeof(crc));
}

struct tensorboard_events tensorboard_events_at(time_t now)
{
	/* An Event message: wall_time, a double, and file_version. */
	char event[] = "\x09........\x1a\x0d"
		       "brain.Event:2";
	uint64_t size = sizeof(event) - 1;
	double seconds = (double)now;
	struct tensorboard_events events;

	memcpy(event + 1, &seconds, sizeof(seconds));
	put_checked(put_checked(events.bytes, &size, sizeof(size)), event, size);
	return events;
}

char *tensorboard_events_path(const char *logdir, time_t now)
{
	AUTO(closedir) DIR *folder = opendir(logdir);
	SCOPED(pool_deinit) struct pool taken = { 0 };
	struct utsname host = { 0 };

	for (const struct dirent *entry; folder && (entry = readdir(folder));)
		if (text_ends_with(entry->d_name, EVENT_SUFFIX))
			return NULL;
	uname(&host);
	AUTO_FREE char *name = file_name_claim(&taken, host.nodename, "");

	return xasprintf("%s/events.out.tfevents.%lld.%s" EVENT_SUFFIX, logdir, (long long)now,
			 name);
}
