#include "format/pprof.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <zlib.h>

#include "base/text.h"
#include "format/pprof_messages.h"

#define MAX_INFLATED_SIZE ((size_t)1 << 30)
#define BLOCK_SIZE 65536

/* The tags of Profile's fields go up to this. Zeros, text and programs start otherwise. */
#define MAX_FIRST_BYTE 0x7a

struct reader {
	const Profile *message;
	struct profile *profile;
	uint32_t *strings;			      /* by the file's index */
	struct intmap mappings, functions, locations; /* by the file's id */
	struct error *err;
	bool failed;
};

static void complain(struct reader *reader, const char *what, uint64_t id)
{
	if (!reader->failed)
		error_format(reader->err, "it is damaged: %s %" PRIu64, what, id);
	reader->failed = true;
}

static uint32_t string_of(struct reader *reader, int64_t index)
{
	if ((uint64_t)index < reader->message->n_string_table)
		return reader->strings[index];
	complain(reader, "there is no string", index);
	return 0;
}

static void define(struct reader *reader, struct intmap *ids, uint64_t id, uint32_t ours)
{
	if (!id || intmap_get(ids, id))
		complain(reader, "an entry has the zero or repeated id", id);
	intmap_put(ids, id, ours);
}

static struct value_type value_type_of(struct reader *reader, const ValueType *type)
{
	return (struct value_type){ string_of(reader, type->type), string_of(reader, type->unit) };
}

static void read_header(struct reader *reader)
{
	const Profile *message = reader->message;
	struct profile *profile = reader->profile;

	for (size_t i = 0; i < message->n_string_table; i++)
		reader->strings[i] = profile_string(profile, message->string_table[i]);
	for (size_t i = 0; i < message->n_sample_type; i++)
		vec_push(&profile->sample_types, value_type_of(reader, message->sample_type[i]));
	for (size_t i = 0; i < message->n_comment; i++)
		vec_push(&profile->comments, string_of(reader, message->comment[i]));
	if (message->period_type)
		profile->period_type = value_type_of(reader, message->period_type);
	profile->period = message->period;
	profile->time_ns = message->time_nanos;
	profile->duration_ns = message->duration_nanos;
	profile->default_sample_type = string_of(reader, message->default_sample_type);
	profile->drop_frames = string_of(reader, message->drop_frames);
	profile->keep_frames = string_of(reader, message->keep_frames);
	profile->doc_url = string_of(reader, message->doc_url);
}

static void read_mapping(struct reader *reader, const Mapping *message)
{
	struct mapping mapping = {
		.start = message->memory_start,
		.limit = message->memory_limit,
		.file_offset = message->file_offset,
		.file = string_of(reader, message->filename),
		.build_id = string_of(reader, message->build_id),
		.has_functions = message->has_functions,
		.has_filenames = message->has_filenames,
		.has_line_numbers = message->has_line_numbers,
		.has_inline_frames = message->has_inline_frames,
	};

	define(reader, &reader->mappings, message->id,
	       profile_add_mapping(reader->profile, mapping));
}

static void read_function(struct reader *reader, const Function *message)
{
	struct function function = {
		.name = string_of(reader, message->name),
		.system_name = string_of(reader, message->system_name),
		.file = string_of(reader, message->filename),
		.start_line = message->start_line,
	};

	define(reader, &reader->functions, message->id,
	       profile_intern_function(reader->profile, function));
}

static enum frame_kind kind_in(const struct profile *profile, uint32_t mapping)
{
	const char *file =
		mapping ? profile_text(profile, profile_mapping(profile, mapping)->file) : "";

	if (text_starts_with(file, "[kernel"))
		return FRAME_KERNEL;
	return strcmp(file, "[jit]") ? FRAME_NATIVE : FRAME_JIT;
}

static void read_location(struct reader *reader, const Location *message)
{
	AUTO_FREE struct line *lines = xcalloc(message->n_line, sizeof(*lines));
	uint32_t mapping = intmap_get(&reader->mappings, message->mapping_id);
	struct location location = { message->address, mapping, .is_folded = message->is_folded };

	for (size_t i = 0; i < message->n_line; i++) {
		const Line *line = message->line[i];

		lines[i] = (struct line){ intmap_get(&reader->functions, line->function_id),
					  line->line, line->column };
		if (!lines[i].function)
			complain(reader, "there is no function", line->function_id);
	}
	location.kind = kind_in(reader->profile, mapping);
	uint32_t id = profile_add_location(reader->profile, location);

	profile_set_lines(reader->profile, id, lines, message->n_line);
	define(reader, &reader->locations, message->id, id);
}

static void read_labels(struct reader *reader, const Sample *message, struct sample *sample)
{
	AUTO_FREE struct label *labels = xcalloc(message->n_label, sizeof(*labels));
	struct profile *profile = reader->profile;
	size_t count = 0;

	for (size_t i = 0; i < message->n_label; i++) {
		const Label *entry = message->label[i];
		struct label label = { string_of(reader, entry->key), string_of(reader, entry->str),
				       string_of(reader, entry->num_unit), .number = entry->num };

		if (label.number > 0 && !sample->time_ns &&
		    !strcmp(profile_text(profile, label.key), PPROF_TIME_LABEL) &&
		    !strcmp(profile_text(profile, label.unit), PPROF_TIME_UNIT))
			sample->time_ns = label.number;
		else
			labels[count++] = label;
	}
	sample->labels = profile_intern_labels(profile, labels, count);
}

static void read_sample(struct reader *reader, const Sample *message, size_t index)
{
	struct sample sample = { 0 };

	for (size_t i = message->n_location_id; i-- > 0;) {
		uint32_t location = intmap_get(&reader->locations, message->location_id[i]);

		if (!location)
			complain(reader, "there is no location", message->location_id[i]);
		sample.stack = profile_push_frame(reader->profile, sample.stack, location);
	}
	read_labels(reader, message, &sample);
	if (!message->n_value || message->n_value != reader->profile->sample_types.count) {
		complain(reader, "the values do not fit the types in sample", index + 1);
		return;
	}
	int64_t *values = profile_add_sample(reader->profile, sample);

	for (size_t i = 0; i < message->n_value; i++)
		values[i] = value_sum(values[i], message->value[i]);
}

static int read_message(const Profile *message, struct profile **out, struct error *err)
{
	AUTO(profile_free) struct profile *profile = profile_new();
	AUTO_FREE uint32_t *strings = xcalloc(message->n_string_table, sizeof(*strings));
	struct reader reader = { message, profile, strings, .err = err };

	read_header(&reader);
	for (size_t i = 0; i < message->n_mapping; i++)
		read_mapping(&reader, message->mapping[i]);
	for (size_t i = 0; i < message->n_function; i++)
		read_function(&reader, message->function[i]);
	for (size_t i = 0; i < message->n_location; i++)
		read_location(&reader, message->location[i]);
	for (size_t i = 0; i < message->n_sample && !reader.failed; i++)
		read_sample(&reader, message->sample[i], i);
	intmap_deinit(&reader.mappings);
	intmap_deinit(&reader.functions);
	intmap_deinit(&reader.locations);
	if (reader.failed)
		return -EBADMSG;
	*out = TAKE(profile);
	return 0;
}

typedef VEC(uint8_t) byte_list;

static int inflate_all(gzFile file, byte_list *bytes, struct error *err)
{
	int got, code;

	do {
		vec_reserve(bytes, bytes->count + BLOCK_SIZE);
		got = gzread(file, bytes->items + bytes->count, BLOCK_SIZE);
		bytes->count += got > 0 ? got : 0;
		if (bytes->count && (bytes->items[0] < 8 || bytes->items[0] > MAX_FIRST_BYTE))
			return error_set(err, -EBADMSG, "it is not a pprof file");
		if (bytes->count > MAX_INFLATED_SIZE)
			return error_set(err, -EFBIG, "it inflates to over 1 GB");
	} while (got > 0);
	gzerror(file, &code);
	if (code == Z_ERRNO)
		return error_set(err, -errno, "%s", strerror(errno));
	if (code != Z_OK)
		return error_set(err, -EBADMSG,
				 "it is cut short or damaged, %zu bytes into its contents",
				 bytes->count);
	return bytes->count ? 0 : error_set(err, -EBADMSG, "it is empty");
}

int pprof_read(int fd, struct profile **out, struct error *err)
{
	AUTO_CLOSE int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	AUTO_VEC byte_list bytes = { 0 };
	gzFile file = gzdopen(copy, "rb");

	if (!file)
		return error_from_errno(err, "cannot start reading");
	take_fd(&copy);
	int rc = inflate_all(file, &bytes, err);

	gzclose(file);
	if (rc < 0)
		return rc;
	Profile *message = perftools__profiles__profile__unpack(NULL, bytes.count, bytes.items);

	if (message && message->n_string_table && !*message->string_table[0])
		rc = read_message(message, out, err);
	else
		rc = error_set(err, -EBADMSG, "it is not a pprof file, or is cut short");
	if (message)
		perftools__profiles__profile__free_unpacked(message, NULL);
	return rc;
}
