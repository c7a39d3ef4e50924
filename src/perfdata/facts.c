#include "perfdata/facts.h"

#include <sys/utsname.h>

#include "base/text.h"
#include "bpf/shared/architecture.h"
#include "perfdata/simpleperf.h"
#include "sampler/counter.h"

#define BUILD_ID_SIZE 20
#define BUILD_ID_HAS_SIZE 0x8000 /* in a record's `misc` */

enum feature {
	FEATURE_BUILD_IDS = 2,
	FEATURE_HOST = 3,
	FEATURE_RELEASE = 4,
	FEATURE_ARCHITECTURE = 6,
	FEATURE_CPU_MODEL = 8,
	FEATURE_EVENTS = 12,
	FEATURE_FOLDER = 24,
	FEATURE_CLOCK = 29,
};

void perf_facts_deinit(struct perf_facts *facts)
{
	vec_for_each(event, &facts->events)
		free(event->name);
	vec_for_each(file, &facts->dumped_files)
		vec_free(&file->symbols);
	vec_free(&facts->events);
	vec_free(&facts->dumped_files);
	vec_free(&facts->modules);
	intmap_deinit(&facts->event_by_id);
	intmap_deinit(&facts->build_ids);
	intmap_deinit(&facts->dumped_by_path);
	pool_deinit(&facts->texts);
	free(facts->host);
	free(facts->kernel_release);
	free(facts->architecture);
	free(facts->cpu_model);
	free(facts->kernel_symbol);
	free(facts->kallsyms);
}

void perf_facts_add_event(struct perf_facts *facts, struct bytes attr, struct bytes ids)
{
	struct perf_event event = { 0 };

	if (attr.size)
		memcpy(&event.attr, attr.data,
		       attr.size < sizeof(event.attr) ? attr.size : sizeof(event.attr));
	vec_push(&facts->events, event);
	for (struct cursor c = cursor_at(ids, 0); cursor_left(&c) >= sizeof(uint64_t);)
		intmap_put(&facts->event_by_id, cursor_u64(&c), facts->events.count);
}

const struct perf_event *perf_facts_event(const struct perf_facts *facts, uint64_t id)
{
	return &facts->events.items[(intmap_get(&facts->event_by_id, id) ?: 1) - 1];
}

static void read_text(struct cursor *c, char **text)
{
	struct bytes padded = cursor_take(c, cursor_u32(c));

	free(*text);
	*text = padded.size && padded.data[0] ? xstrndup((const char *)padded.data, padded.size)
					      : NULL;
}

static void read_event_names(struct perf_facts *facts, struct cursor *c)
{
	uint32_t count = cursor_u32(c), attr_size = cursor_u32(c);

	for (size_t i = 0; i < count && i < facts->events.count; i++) {
		cursor_take(c, attr_size);
		uint64_t id_count = cursor_u32(c);

		read_text(c, &facts->events.items[i].name);
		cursor_take(c, id_count * sizeof(uint64_t));
	}
}

static void read_clock(struct perf_facts *facts, struct cursor *c)
{
	cursor_u64(c); /* a version, and the clock's id */
	uint64_t epoch_ns = cursor_u64(c);

	facts->epoch_offset_ns = epoch_ns - cursor_u64(c);
}

bool perf_facts_add_feature(struct perf_facts *facts, uint64_t feature, struct bytes data)
{
	char **const texts[] = {
		[FEATURE_HOST] = &facts->host,
		[FEATURE_RELEASE] = &facts->kernel_release,
		[FEATURE_ARCHITECTURE] = &facts->architecture,
		[FEATURE_CPU_MODEL] = &facts->cpu_model,
	};
	struct cursor c = cursor_at(data, 0);

	/* perf leaves a section empty where it could not find something out. */
	if (!data.size)
		return true;
	if (feature >= SIMPLEPERF_FIRST_FEATURE)
		return simpleperf_add_feature(facts, feature, data);
	if (feature == FEATURE_BUILD_IDS)
		return perf_facts_add_build_ids(facts, data);
	if (feature < ARRAY_SIZE(texts) && texts[feature])
		read_text(&c, texts[feature]);
	else if (feature == FEATURE_EVENTS)
		read_event_names(facts, &c);
	else if (feature == FEATURE_CLOCK)
		read_clock(facts, &c);
	facts->is_split_in_files |= feature == FEATURE_FOLDER;
	return !c.failed;
}

void perf_facts_set_build_id(struct perf_facts *facts, const char *path, struct bytes id)
{
	AUTO_FREE char *hex = text_from_bytes_hex(id.data, id.size);

	if (hex[strspn(hex, "0")])
		intmap_put(&facts->build_ids, pool_intern_text(&facts->texts, path),
			   pool_intern_text(&facts->texts, hex));
}

/* Older writers pad an id with zeros, and do not say how long it was. */
static size_t guess_size(const uint8_t *id)
{
	static const uint8_t zeros[BUILD_ID_SIZE];

	for (size_t size = 8; size < BUILD_ID_SIZE; size *= 2)
		if (!memcmp(id + size, zeros, BUILD_ID_SIZE - size))
			return size;
	return BUILD_ID_SIZE;
}

bool perf_facts_add_build_ids(struct perf_facts *facts, struct bytes records)
{
	for (struct cursor all = cursor_at(records, 0); cursor_left(&all);) {
		cursor_u32(&all); /* the type */
		uint16_t misc = cursor_uint(&all, 2), size = cursor_uint(&all, 2);
		/* After a pid come the id, its size with padding, and the path. */
		struct cursor c =
			cursor_at(cursor_take(&all, size - sizeof(struct perf_event_header)),
				  sizeof(uint32_t));
		struct bytes id = cursor_take(&c, BUILD_ID_SIZE + 4);
		const char *path = cursor_text(&c);

		if (c.failed || !id.data)
			return false;
		id.size = misc & BUILD_ID_HAS_SIZE && id.data[BUILD_ID_SIZE] <= BUILD_ID_SIZE
				  ? id.data[BUILD_ID_SIZE]
				  : guess_size(id.data);
		if ((misc & PERF_RECORD_MISC_CPUMODE_MASK) < PERF_RECORD_MISC_GUEST_KERNEL)
			perf_facts_set_build_id(facts, path, id);
	}
	return true;
}

const char *perf_facts_build_id(const struct perf_facts *facts, const char *path)
{
	uint32_t text = pool_find_text(&facts->texts, path);

	return pool_text(&facts->texts, text ? intmap_get(&facts->build_ids, text) : 0);
}

char *perf_event_name(const struct perf_event *event)
{
	if (event->name)
		return xstrdup(event->name);
	for (const struct counter *counter = counters; counter->name; counter++)
		if (counter->type == event->attr.type && counter->config == event->attr.config)
			return xstrdup(counter->name);
	return xasprintf("event-%u-%#llx", event->attr.type, event->attr.config);
}

bool perf_facts_is_native(const struct perf_facts *facts)
{
	return !facts->architecture || !strcmp(facts->architecture, ARCHITECTURE_NAME);
}

bool perf_facts_is_from_here(const struct perf_facts *facts)
{
	struct utsname here = { 0 };

	uname(&here);
	return facts->host ? !strcmp(facts->host, here.nodename) : !facts->is_simpleperf;
}
