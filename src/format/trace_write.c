/* One event on each line. Slices are X events, which both Perfetto and speedscope show. */
#include "format/trace.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/json.h"
#include "format/sample_slices.h"
#include "profile/timeline.h"

struct writer {
	const struct profile *profile;
	struct frame_table frames;
	text_list openings;    /* by frame: its event, up to the ids */
	struct slices tracks;  /* the names to write */
	struct intmap taken;   /* the tracks that have slices */
	struct pool processes; /* of the samples */
	VEC(int64_t) pids;     /* by process, less one: as it is written */
	struct intmap taken_pids;
	struct intmap flows; /* new ids, by input and old id */
	bool names_hosts;
	int64_t base_ns;
	char ids[64]; /* of the thread at hand */
	FILE *to;
};

static void writer_deinit(struct writer *writer)
{
	frame_table_deinit(&writer->frames);
	text_list_deinit(&writer->openings);
	slices_deinit(&writer->tracks);
	intmap_deinit(&writer->taken);
	pool_deinit(&writer->processes);
	vec_free(&writer->pids);
	intmap_deinit(&writer->taken_pids);
	intmap_deinit(&writer->flows);
}

static char *opening(const char *name, const char *category)
{
	AUTO_FREE char *quoted_name = json_quote(name), *quoted_category = json_quote(category);

	return xasprintf(",\n{\"ph\":\"X\",\"name\":%s,\"cat\":%s", quoted_name, quoted_category);
}

static void set_ids(struct writer *writer, const struct track *track)
{
	snprintf(writer->ids, sizeof(writer->ids), ",\"pid\":%" PRId64 ",\"tid\":%" PRId64,
		 track->pid, track->process ? track->tid : 0);
}

static void put_time(struct writer *writer, const char *key, uint64_t ns)
{
	char number[JSON_THOUSANDTHS_SIZE];

	fputs_unlocked(key, writer->to);
	fputs_unlocked(json_spell_thousandths((int64_t)ns, number), writer->to);
}

/* Leaves the event open. */
static void put_slice(struct writer *writer, const char *start, int64_t start_ns,
		      int64_t duration_ns)
{
	fputs_unlocked(start, writer->to);
	fputs_unlocked(writer->ids, writer->to);
	put_time(writer, ",\"ts\":", (uint64_t)start_ns - writer->base_ns);
	put_time(writer, ",\"dur\":", duration_ns);
}

/* Flows of several traces are numbered anew, or arrows would join one trace's to another's. */
static void put_members(struct writer *writer, const struct slice *slice)
{
	const struct slices *slices = &writer->profile->slices;

	fputs_unlocked(slices_text(slices, slice->members), writer->to);
	if (slice->flow && slices->next_input > 1)
		fprintf(writer->to, "%" PRIu64,
			(uint64_t)intmap_number(&writer->flows,
						(uint64_t)slice->input << 32 | slice->flow));
	else
		fputs_unlocked(slices_text(slices, slice->flow), writer->to);
	if (slice->arguments)
		fprintf(writer->to, ",\"args\":%s", slices_text(slices, slice->arguments));
}

static void put_text(struct writer *writer, const char *key, uint32_t text)
{
	AUTO_FREE char *quoted = json_quote(slices_text(&writer->profile->slices, text));

	if (text)
		fprintf(writer->to, ",\"%s\":%s", key, quoted);
}

static void put_other_events(struct writer *writer)
{
	const struct slices *slices = &writer->profile->slices;

	vec_for_each(event, &slices->others) {
		fputs_unlocked(",\n{", writer->to);
		put_members(writer, event);
		put_text(writer, "name", event->name);
		put_text(writer, "cat", event->category);
		set_ids(writer, slices_track(slices, event->track));
		fputs_unlocked(writer->ids, writer->to);
		if (!event->has_no_time)
			put_time(writer, ",\"ts\":", (uint64_t)event->start_ns - writer->base_ns);
		putc_unlocked('}', writer->to);
	}
}

static void put_own_slices(struct writer *writer)
{
	const struct slices *slices = &writer->profile->slices;
	SCOPED(intmap_deinit) struct intmap known = { 0 };
	SCOPED(text_list_deinit) text_list openings = { 0 };

	for (uint32_t id = 1; id <= slices->tracks.count; id++)
		slices_copy_track(&writer->tracks, slices, id);
	vec_for_each(slice, &slices->list) {
		uint64_t key = (uint64_t)slice->name << 32 | slice->category;
		char **start = vec_slot(&openings, intmap_number(&known, key));

		if (!*start)
			*start = opening(slices_text(slices, slice->name),
					 slices_text(slices, slice->category));
		intmap_put(&writer->taken, slice->track, 1);
		set_ids(writer, slices_track(slices, slice->track));
		put_slice(writer, *start, slice->start_ns, slice->duration_ns);
		put_members(writer, slice);
		putc_unlocked('}', writer->to);
	}
}

static void name_track(struct writer *writer, uint32_t id, const char *name)
{
	struct track *track = slices_track(&writer->tracks, id);

	track->name = track->name ?: pool_intern_text(&writer->tracks.strings, name);
}

static bool has_several_hosts(const struct profile *profile)
{
	AUTO_FREE struct task *tasks = profile_tasks(profile);

	vec_for_each(sample, &profile->samples)
		if (tasks[sample->labels].host != tasks[profile->samples.items->labels].host)
			return true;
	return false;
}

/* A pid means something only on its host. Without one, the name tells processes apart. */
static int64_t pid_for(struct writer *writer, const struct task *task)
{
	int64_t key[] = { task->host, task->pid, task->pid == NO_ID ? task->comm : 0 };
	uint32_t process = pool_intern(&writer->processes, key, sizeof(key));
	int64_t pid = task->pid != NO_ID ? task->pid : 0;
	struct slices *tracks = &writer->tracks;

	if (process > writer->pids.count) {
		if (intmap_get(&writer->taken_pids, pid))
			pid = slices_track(tracks, slices_add_spare_track(tracks, 0))->pid;
		vec_push(&writer->pids, pid);
		intmap_put(&writer->taken_pids, pid, 1);
	}
	return writer->pids.items[process - 1];
}

static void name_process(struct writer *writer, uint32_t id, const struct task *task)
{
	const char *comm = profile_text(writer->profile, task->comm);
	AUTO_FREE char *longer = writer->names_hosts && task->host
					 ? xasprintf("%s on %s", *comm ? comm : "process",
						     profile_text(writer->profile, task->host))
					 : NULL;

	name_track(writer, id, longer ?: comm);
}

static void begin_thread(void *context, const struct task *task)
{
	struct writer *writer = context;
	const char *name = profile_text(writer->profile, task->thread ?: task->comm);
	int64_t pid = pid_for(writer, task), tid = task->tid != NO_ID ? task->tid : pid;
	uint32_t id = slices_intern_track(&writer->tracks, pid, tid);

	/* Slices must nest, so samples cannot share a track. */
	if (intmap_get(&writer->taken, id)) {
		AUTO_FREE char *longer = xasprintf("%s (samples)", name);

		id = slices_add_spare_track(&writer->tracks,
					    slices_track(&writer->tracks, id)->process);
		name_track(writer, id, longer);
	}
	intmap_put(&writer->taken, id, 1);
	name_track(writer, id, name);
	name_process(writer, slices_track(&writer->tracks, id)->process, task);
	set_ids(writer, slices_track(&writer->tracks, id));
}

static void take_slice(void *context, uint32_t id, int64_t start_ns, int64_t duration_ns)
{
	struct writer *writer = context;
	const struct frame *frame = frame_table_get(&writer->frames, id);
	char **start = vec_slot(&writer->openings, id);

	if (!*start) {
		const char *libtype = frame_table_text(&writer->frames, frame->libtype);

		*start = opening(frame_table_text(&writer->frames, frame->name),
				 frame->kind == FRAME_INTERPRETED ? "script" : libtype);
	}
	put_slice(writer, *start, start_ns, duration_ns);
	putc_unlocked('}', writer->to);
}

static void put_names(struct writer *writer)
{
	vec_for_each(track, &writer->tracks.tracks) {
		AUTO_FREE char *name = json_quote(slices_text(&writer->tracks, track->name));
		const char *kind = track->process ? "thread" : "process";

		set_ids(writer, track);
		if (track->name)
			fprintf(writer->to,
				",\n{\"ph\":\"M\",\"name\":\"%s_name\"%s,\"args\":{\"name\":%s}}",
				kind, writer->ids, name);
		if (track->has_sort_index)
			fprintf(writer->to,
				",\n{\"ph\":\"M\",\"name\":\"%s_sort_index\"%s,"
				"\"args\":{\"sort_index\":%" PRId64 "}}",
				kind, writer->ids, track->sort_index);
	}
}

/* Perfetto drops what has a negative time. */
static int64_t earliest_time(const struct profile *profile, int64_t time_ns)
{
	vec_for_each(sample, &profile->samples)
		time_ns = MIN(time_ns, (int64_t)sample->time_ns);
	vec_for_each(slice, &profile->slices.list)
		time_ns = MIN(time_ns, slice->start_ns);
	vec_for_each(event, &profile->slices.others)
		time_ns = event->has_no_time ? time_ns : MIN(time_ns, event->start_ns);
	return time_ns;
}

int trace_write(const struct profile *profile, const struct measure *measure, FILE *to,
		struct error *err)
{
	SCOPED(writer_deinit)
	struct writer writer = { profile, .frames.profile = profile,
				 .names_hosts = has_several_hosts(profile), .to = to };
	struct timeline timeline = profile_timeline(profile);
	char number[JSON_THOUSANDTHS_SIZE];
	int rc = timeline_require(&timeline, "a trace", err);

	if (rc < 0)
		return rc;
	writer.base_ns = earliest_time(profile, timeline.start_ns);
	fprintf(to,
		"{\"traceEvents\":[\n{\"ph\":\"M\",\"name\":\"time_base\",\"pid\":0,\"tid\":0,"
		"\"args\":{\"" TRACE_BASE_KEY "\":%s}}",
		json_spell_thousandths(writer.base_ns, number));
	put_own_slices(&writer);
	put_other_events(&writer);
	slice_samples(&writer.frames, measure,
		      &(struct sample_slicer){ begin_thread, take_slice, &writer });
	put_names(&writer);
	fputs("\n]}\n", to);
	return 0;
}
