#include "base/input.h"

#include <fcntl.h>
#include <iconv.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/file.h"

#define PACKED_BLOCK 65536
#define MAX_SIZE ((uint64_t)64 << 30)

/* Deflate's limit is 1032 to 1. The most repetitive of profiles stays far below this. */
#define MAX_RATIO 600
#define RATIO_GRACE ((uint64_t)128 << 20)

struct input {
	char *path;
	int fd;
	bool is_gzip, is_at_end;
	bool differs_from_file; /* inflated, converted, or not read from the start */
	char line_end;

	z_stream zlib;
	bool is_in_member; /* a gzip file is a run of members, each a whole stream */
	uint8_t packed[PACKED_BLOCK];
	uint64_t packed_size, size; /* so far */

	/* The bytes from `at` to `count` are waiting. One more always fits. */
	uint8_t *data;
	size_t at, count, capacity;

	int status;
	struct error failure;
};

/* Ends the input. The first failure is the one that is kept. */
#define give_up(input, code, ...)                                                                  \
	({                                                                                         \
		if (!(input)->status)                                                              \
			(input)->status = error_set(&(input)->failure, code, __VA_ARGS__);         \
		(input)->is_at_end = true;                                                         \
	})

static size_t read_raw(struct input *input, uint8_t *to, size_t size)
{
	ssize_t got = TEMP_FAILURE_RETRY(read(input->fd, to, size));

	if (got < 0)
		give_up(input, -errno, "%s", strerror(errno));
	return got < 0 ? 0 : got;
}

/* Members may follow one another. Tapes and some downloads pad the last with zeros. */
static bool has_packed_bytes(struct input *input)
{
	z_stream *zlib = &input->zlib;

	for (;;) {
		if (!zlib->avail_in) {
			zlib->next_in = input->packed;
			zlib->avail_in = read_raw(input, input->packed, PACKED_BLOCK);
			input->packed_size += zlib->avail_in;
		}
		if (!zlib->avail_in || input->is_in_member || *zlib->next_in)
			return zlib->avail_in;
		zlib->next_in++;
		zlib->avail_in--;
	}
}

static size_t read_inflated(struct input *input, uint8_t *to, size_t size)
{
	z_stream *zlib = &input->zlib;

	zlib->next_out = to;
	zlib->avail_out = size;
	while (zlib->avail_out == size && !input->status) {
		if (!has_packed_bytes(input) && !input->is_in_member)
			break;
		int rc = inflate(zlib, Z_NO_FLUSH);

		input->is_in_member = rc != Z_STREAM_END;
		if (rc == Z_STREAM_END)
			inflateReset(zlib);
		else if (rc != Z_OK)
			give_up(input, -EBADMSG, "its gzip data is %s at byte %" PRIu64,
				rc == Z_BUF_ERROR ? "cut short" : "damaged",
				input->packed_size - zlib->avail_in);
	}
	return size - zlib->avail_out;
}

static bool make_room(struct input *input, size_t size)
{
	if (input->at) {
		memmove(input->data, input->data + input->at, input->count - input->at);
		input->count -= input->at;
		input->at = 0;
	}
	if (input->count + size < input->capacity)
		return true;
	size_t capacity = input->count + input->count / 4 + size + 1;
	uint8_t *data = realloc(input->data, capacity);

	if (!data) {
		give_up(input, -ENOMEM, "it does not fit in memory");
		return false;
	}
	input->data = data;
	input->capacity = capacity;
	return true;
}

int input_check_ratio(uint64_t packed_size, uint64_t size, struct error *err)
{
	if (size <= RATIO_GRACE || size / MAX_RATIO <= packed_size)
		return 0;
	return error_set(err, -EFBIG,
			 "it inflates to over %d times its size, which no profile does", MAX_RATIO);
}

static void read_more(struct input *input)
{
	/* Most files are small, and fit in the room that is there. */
	size_t size = input->size < PACKED_BLOCK / 2 ? PACKED_BLOCK / 2 : INPUT_HEAD_SIZE;
	struct error bomb;

	if (!make_room(input, size))
		return;
	size_t got = (input->is_gzip ? read_inflated : read_raw)(input, input->data + input->count,
								 size);

	input->count += got;
	input->size += got;
	input->is_at_end |= !got;
	if (input->size > MAX_SIZE)
		give_up(input, -EFBIG, "it is over the limit of 64 GB");
	if (input->is_gzip && input_check_ratio(input->packed_size, input->size, &bomb) < 0)
		give_up(input, -EFBIG, "%s", bomb.text);
}

static size_t waiting(const struct input *input)
{
	return input->count - input->at;
}

static void wait_for(struct input *input, size_t size)
{
	while (waiting(input) < size && !input->is_at_end)
		read_more(input);
}

static bool starts_with(const struct input *input, const char *magic)
{
	return bytes_start_with((struct bytes){ input->data + input->at, waiting(input) }, magic);
}

static void detect_gzip(struct input *input)
{
	size_t got = 1;

	while (got && input->count < 2 && make_room(input, PACKED_BLOCK)) {
		got = read_raw(input, input->data + input->count, PACKED_BLOCK - input->count);
		input->count += got;
	}
	input->is_at_end |= !got;
	if (!starts_with(input, "\x1f\x8b"))
		return;
	if (inflateInit2(&input->zlib, 16 + MAX_WBITS) != Z_OK)
		abort();
	input->is_gzip = input->differs_from_file = true;
	input->zlib.next_in = memcpy(input->packed, input->data, input->count);
	input->zlib.avail_in = input->packed_size = input->count;
	input->count = 0;
}

/* PowerShell writes UTF-16 when output is redirected. */
static void convert_utf16(struct input *input)
{
	struct bytes whole = input_whole(input);
	size_t capacity = whole.size / 2 * 3 + 1, room = capacity - 1, left = whole.size;
	char *from = (char *)whole.data, *converted = malloc(capacity), *to = converted;
	iconv_t converter = iconv_open("UTF-8", "UTF-16");

	if (!converted || converter == (iconv_t)-1)
		give_up(input, -ENOTSUP, "it is UTF-16, which cannot be converted here");
	else if (iconv(converter, &from, &left, &to, &room) == (size_t)-1)
		give_up(input, -EBADMSG, "its UTF-16 is damaged at byte %zu", whole.size - left);
	if (converter != (iconv_t)-1)
		iconv_close(converter);
	free(input->data);
	input->data = (uint8_t *)converted;
	input->at = 0;
	input->count = to - converted;
	input->capacity = converted ? capacity : 0;
	input->differs_from_file = true;
}

static void detect_text(struct input *input)
{
	wait_for(input, INPUT_HEAD_SIZE);
	if (starts_with(input, "\xff\xfe") || starts_with(input, "\xfe\xff"))
		convert_utf16(input);
	if (starts_with(input, "\xef\xbb\xbf")) {
		input->at += 3;
		input->differs_from_file = true;
	}
	bool has_newline = waiting(input) && memchr(input->data + input->at, '\n', waiting(input));
	bool has_return = waiting(input) && memchr(input->data + input->at, '\r', waiting(input));

	input->line_end = has_return && !has_newline ? '\r' : '\n';
}

int input_open(const char *path, struct input **out, struct error *err)
{
	AUTO(input_free) struct input *input = xcalloc(1, sizeof(*input));

	input->path = strcmp(path, "-") != 0 ? xstrdup(path) : NULL;
	input->fd = input->path ? open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY)
				: fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3);
	if (input->fd < 0)
		return error_set_bare(err, errno);
	input->differs_from_file = lseek(input->fd, 0, SEEK_CUR) != 0;
	detect_gzip(input);
	detect_text(input);
	if (input->status)
		return input_status(input, err);
	*out = TAKE(input);
	return 0;
}

void input_free(struct input *input)
{
	if (!input)
		return;
	if (input->is_gzip)
		inflateEnd(&input->zlib);
	close_fd_at(&input->fd);
	free(input->data);
	free(input->path);
	free(input);
}

const char *input_path(const struct input *input)
{
	return input->path;
}

int input_status(const struct input *input, struct error *err)
{
	if (input->status)
		*err = input->failure;
	return input->status;
}

struct bytes input_peek(struct input *input)
{
	wait_for(input, INPUT_HEAD_SIZE);
	return (struct bytes){ input->data + input->at, input->status ? 0 : waiting(input) };
}

struct bytes input_peek_far(struct input *input, size_t size)
{
	wait_for(input, size);
	return input_peek(input);
}

struct bytes input_block(struct input *input)
{
	struct bytes block = input_peek(input);

	input->at += block.size;
	return block;
}

struct bytes input_whole(struct input *input)
{
	wait_for(input, INPUT_MAX_WHOLE + 1);
	if (waiting(input) > INPUT_MAX_WHOLE)
		give_up(input, -EFBIG, "its contents are over the limit of 1 GB");
	return input_block(input);
}

/* Returns the length of the next line. */
static size_t wait_for_line(struct input *input, size_t number)
{
	for (size_t searched = 0;; read_more(input)) {
		const uint8_t *start = input->data + input->at;
		const uint8_t *end =
			memchr(start + searched, input->line_end, waiting(input) - searched);

		searched = end ? (size_t)(end - start) : waiting(input);
		if (searched > INPUT_MAX_LINE)
			give_up(input, -EFBIG, "line %zu is over the limit of 64 MB", number);
		if (end || input->is_at_end)
			return searched;
	}
}

bool input_next_line(struct input *input, struct input_line *line)
{
	size_t length = wait_for_line(input, line->number + 1);

	if (memchr(input->data + input->at, '\0', length))
		give_up(input, -EBADMSG, "line %zu is not text", line->number + 1);
	if (input->status || !waiting(input))
		return false;
	line->text = (char *)input->data + input->at;
	line->is_ended = length < waiting(input);
	line->number++;
	input->at += length + line->is_ended;
	while (length && line->text[length - 1] == '\r')
		length--;
	line->text[length] = '\0';
	line->length = length;
	return true;
}

int input_seekable_fd(struct input *input, struct error *err)
{
	struct stat status;
	bool is_plain =
		!input->differs_from_file && !fstat(input->fd, &status) && S_ISREG(status.st_mode);
	AUTO_CLOSE int fd = is_plain ? fcntl(input->fd, F_DUPFD_CLOEXEC, 3)
				     : memfd_create("ctprof", MFD_CLOEXEC);

	for (struct bytes block; fd >= 0 && !is_plain && (block = input_block(input)).size;)
		if (file_write_all(fd, block.data, block.size) < 0)
			return error_from_errno(err, "cannot keep a copy");
	if (fd < 0 || lseek(fd, 0, SEEK_SET) < 0)
		return error_from_errno(err, "cannot keep a copy");
	return input_status(input, err) ?: take_fd(&fd);
}
