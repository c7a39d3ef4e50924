#include "fuzz.h"

#include <unistd.h>

#include "base/file.h"
#include "base/input.h"
#include "base/vec.h"
#include "cli/command.h"
#include "symbol/worker/pool.h"

struct bytes fuzz_sought_file, fuzz_worker_answers;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	fuzz_one((struct bytes){ data, size });
	return 0;
}

void fuzz_fail(const char *file, int line, const char *condition)
{
	dprintf(STDERR_FILENO, "%s:%d: ERROR: it does not hold that %s\n", file, line, condition);
	abort();
}

char *fuzz_text(struct bytes input)
{
	return xstrndup(input.size ? (const char *)input.data : "", input.size);
}

struct bytes fuzz_cut(struct bytes *input, const char *marker)
{
	const uint8_t *at = memmem(input->data, input->size, marker, strlen(marker));
	struct bytes rest = { at, at ? input->data + input->size - at : 0 };

	input->size -= rest.size;
	return rest;
}

void fuzz_touch(const char *text)
{
	fputs(text ?: "", fuzz_sink());
}

struct fuzz_file fuzz_file_of(struct bytes contents)
{
	struct fuzz_file file = { .fd = file_from_memory(contents.data, contents.size) };

	require(file.fd >= 0);
	snprintf(file.path, sizeof(file.path), "/proc/self/fd/%d", file.fd);
	return file;
}

void fuzz_file_close(struct fuzz_file *file)
{
	close_fd_at(&file->fd);
}

struct object *fuzz_object(struct bytes input)
{
	struct object *object = NULL;
	struct error err;

	object_new(fuzz_file_of(input).fd, "/opt/app", &object, &err);
	return object;
}

FILE *fuzz_sink(void)
{
	static FILE *sink;

	return sink = sink ?: fopencookie(NULL, "w", (cookie_io_functions_t){ 0 });
}

/* C0, DEL, C1, and the bidirectional controls. */
__attribute__((no_sanitize("coverage"))) static bool can_act(const uint8_t *at)
{
	return (*at < ' ' && *at != '\n') || *at == 0x7f || (*at == 0xc2 && at[1] < 0xa0) ||
	       (*at == 0xe2 && at[1] == 0x80 &&
		((at[2] | 1) == 0x8f || (at[2] >= 0xa8 && at[2] <= 0xae))) ||
	       (*at == 0xd8 && at[1] == 0x9c) ||
	       (*at == 0xe2 && at[1] == 0x81 && at[2] >= 0xa6 && at[2] <= 0xa9);
}

__attribute__((no_sanitize("coverage"))) static void check_printed(const char *text, size_t size)
{
	for (size_t i = 0; i < size; i++)
		require(!can_act((const uint8_t *)text + i));
}

int fuzz_command(const struct command *command, const char *const *words)
{
	AUTO_VEC VEC(char *) argv = { 0 };
	AUTO_FREE char *printed = NULL;
	FILE *real_out = stdout, *real_err = stderr;
	size_t size;

	vec_push(&argv, (char *)command->name);
	do
		vec_push(&argv, (char *)*words);
	while (*words++);
	stdout = stderr = xopen_memstream(&printed, &size);
	int status = command_main(command, (int)argv.count - 1, argv.items);

	fclose(stdout);
	stdout = real_out;
	stderr = real_err;
	check_printed(printed, size);
	return status;
}

/* The linker puts these in place of the real ones. */

/* An input's buffer has room to spare, which would hide a read past the end. */
static void *exact_copy(const void *bytes, size_t size)
{
	static void *copy;
	void *earlier = copy;

	copy = xmalloc(size);
	if (size)
		memcpy(copy, bytes, size);
	free(earlier);
	return copy;
}

#define WRAP_BYTES(name)                                                                           \
	struct bytes __real_##name(struct input *input);                                           \
	struct bytes __wrap_##name(struct input *input)                                            \
	{                                                                                          \
		struct bytes bytes = __real_##name(input);                                         \
		return (struct bytes){ exact_copy(bytes.data, bytes.size), bytes.size };           \
	}
WRAP_BYTES(input_peek)
WRAP_BYTES(input_whole)

bool __real_input_next_line(struct input *input, struct input_line *line);
bool __wrap_input_next_line(struct input *input, struct input_line *line)
{
	bool has_line = __real_input_next_line(input, line);

	if (has_line)
		line->text = exact_copy(line->text, line->length + 1);
	return has_line;
}

int __wrap_file_open_regular(__attribute__((unused)) const char *path)
{
	return fuzz_sought_file.size ? fuzz_file_of(fuzz_sought_file).fd : -1;
}

int __wrap_file_open_in_root(__attribute__((unused)) int root_fd,
			     __attribute__((unused)) const char *path)
{
	return -1;
}

char *__wrap_file_read_text(const char *path)
{
	static const char kallsyms[] = "ffffffff81000000 T _text\n"
				       "ffffffff81000100 T schedule\n"
				       "ffffffff81000200 T _etext\n"
				       "ffffffffc0000000 t probe\t[module]\n"
				       "ffffffffc0100000 t bpf_prog_1\t[bpf]\n";

	return strcmp(path, "/proc/kallsyms") != 0 ? NULL : xstrdup(kallsyms);
}

void __wrap_workers_run(__attribute__((unused)) const struct worker_task *tasks, size_t count,
			__attribute__((unused)) uint64_t hurry_ns,
			__attribute__((unused)) idle_workers *idle, worker_done *done,
			void *context)
{
	struct worker_result result = { .answers = fuzz_worker_answers.data,
					.size = fuzz_worker_answers.size };

	for (size_t i = 0; i < count; i++)
		done(context, i, &result);
}

char *__wrap_worker_process_ask(__attribute__((unused)) const struct object *object,
				__attribute__((unused)) int kind, struct bytes request,
				__attribute__((unused)) int timeout_ms, size_t *size)
{
	/* Names come back as they were sent, but for their first byte. */
	*size = request.size - 1;
	return memcpy(xmalloc(request.size), request.data + 1, *size);
}
