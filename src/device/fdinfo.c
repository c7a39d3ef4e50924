#include "device/fdinfo.h"

#include "base/hash.h"
#include "device/sysfs.h"

/* Clients come and go. Starting afresh loses the time between two readings. */
#define MAX_READINGS 65536

#define TIME_PREFIX "drm-engine-"
#define CYCLES_PREFIX "drm-cycles-"

struct client {
	int device;
	uint64_t key;
	const char *fdinfo;
	uint64_t now_ns, absent_ns;
};

void engine_times_deinit(struct engine_times *times)
{
	vec_free(&times->engines);
	vec_free(&times->readings);
	intmap_deinit(&times->reading_ids);
}

/* Frequencies are given in Hz, KHz or MHz. */
static uint64_t read_count(const struct client *client, const char *prefix, const char *engine)
{
	AUTO_FREE char *key = xasprintf("%s%s:", prefix, engine);
	AUTO_FREE char *value = sysfs_field(client->fdinfo, key);
	char *unit = "";
	uint64_t count = value ? strtoull(value, &unit, 10) : 0;

	return count * (strstr(unit, "MHz") ? 1000000 : strstr(unit, "KHz") ? 1000 : 1);
}

static struct engine *find_engine(struct engine_times *times, int device, uint64_t name_hash)
{
	vec_for_each(engine, &times->engines)
		if (engine->device == device && engine->name_hash == name_hash)
			return engine;
	vec_push(&times->engines, (struct engine){ device, name_hash, 0 });
	return &times->engines.items[times->engines.count - 1];
}

static void add_engine(struct engine_times *times, const struct client *client, const char *name,
		       bool in_cycles)
{
	struct engine_reading now = {
		read_count(client, in_cycles ? CYCLES_PREFIX : TIME_PREFIX, name),
		read_count(client, "drm-total-cycles-", name),
		client->now_ns,
	};
	uint64_t hz = read_count(client, "drm-maxfreq-", name);
	double capacity = (double)(read_count(client, TIME_PREFIX "capacity-", name) ?: 1);

	if (in_cycles && !now.total_cycles && !hz)
		return;
	uint32_t id = intmap_number(&times->reading_ids, client->key ^ hash_text(name));
	struct engine_reading absent = { .time_ns = client->absent_ns };

	if (id > times->readings.count)
		vec_push(&times->readings, client->absent_ns && !in_cycles ? absent : now);
	struct engine_reading *last = &times->readings.items[id - 1];
	/* A count can fall back for a while, and then the earlier one holds. */
	double busy = now.busy > last->busy ? (double)(now.busy - last->busy) : 0;
	double elapsed_ns = (double)(now.time_ns - last->time_ns);

	if (in_cycles && now.total_cycles)
		busy *= elapsed_ns / (double)(now.total_cycles - last->total_cycles ?: 1);
	else if (in_cycles)
		busy *= 1e9 / (double)hz;
	/* More than the time that has passed means that an old client was handed to the process. */
	if (elapsed_ns > 0 && (last->busy || busy <= elapsed_ns * capacity))
		find_engine(times, client->device, hash_text(name))->busy_ns += busy / capacity;
	now.busy = now.busy > last->busy ? now.busy : last->busy;
	*last = now;
}

void engine_times_add(struct engine_times *times, int device, const char *fdinfo, uint64_t now_ns,
		      uint64_t absent_ns)
{
	AUTO_FREE char *id = sysfs_field(fdinfo, "drm-client-id:");

	/* Without it, one file behind several descriptors would count several times. */
	if (!id)
		return;
	struct client client = { device, hash_u64(hash_text(id) + device), fdinfo, now_ns,
				 absent_ns };
	bool in_cycles = !strstr(fdinfo, " ns\n") && !text_ends_with(fdinfo, " ns");
	const char *prefix = in_cycles ? "\n" CYCLES_PREFIX : "\n" TIME_PREFIX;

	if (times->readings.count > MAX_READINGS) {
		vec_free(&times->readings);
		intmap_deinit(&times->reading_ids);
	}
	for (const char *at = fdinfo; (at = strstr(at, prefix));) {
		at += strlen(prefix);
		AUTO_FREE char *name = xstrndup(at, strcspn(at, ":\n"));

		if (!text_starts_with(name, "capacity-"))
			add_engine(times, &client, name, in_cycles);
	}
}

double engine_times_busy_ns(const struct engine_times *times, const struct engine_times *earlier,
			    int device)
{
	double most = -1;

	for (size_t i = 0; i < times->engines.count; i++) {
		const struct engine *engine = &times->engines.items[i];
		double busy_ns =
			engine->busy_ns -
			(i < earlier->engines.count ? earlier->engines.items[i].busy_ns : 0);

		if (engine->device == device && busy_ns > most)
			most = busy_ns;
	}
	return most;
}
