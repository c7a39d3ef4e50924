#include "os/log.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/lock.h"
#include "base/text.h"
#include "base/thread.h"

#define MAX_WAITING_BYTES (256 << 10)
#define FLUSH_TIMEOUT_NS NS_PER_S

static struct {
	pthread_mutex_t lock;
	pthread_cond_t change;
	bool is_started, is_writing;
	text_list lines;
	size_t bytes, dropped;
} queue = { .lock = PTHREAD_MUTEX_INITIALIZER, .change = PTHREAD_COND_INITIALIZER };

static text_list take_lines(void)
{
	WITH_LOCK(&queue.lock);

	queue.is_writing = false;
	pthread_cond_broadcast(&queue.change);
	while (!queue.lines.count)
		pthread_cond_wait(&queue.change, &queue.lock);
	if (queue.dropped)
		vec_push(
			&queue.lines,
			xasprintf("ctprof: %zu line%s dropped here, as stderr was not being read\n",
				  queue.dropped, queue.dropped == 1 ? " was" : "s were"));
	text_list lines = queue.lines;

	queue.lines = (text_list){ 0 };
	queue.bytes = queue.dropped = 0;
	queue.is_writing = true;
	return lines;
}

/* Not through stdio, whose lock exit() would wait for. */
static void write_line(const char *line)
{
	for (size_t left = strlen(line); left;) {
		ssize_t put = write(STDERR_FILENO, line, left);

		if (put < 0 && errno == EAGAIN) {
			poll(&(struct pollfd){ .fd = STDERR_FILENO, .events = POLLOUT }, 1, -1);
			continue;
		}
		if (put <= 0)
			return;
		line += put;
		left -= put;
	}
}

static void *write_lines(__attribute__((unused)) void *unused)
{
	for (;;) {
		SCOPED(text_list_deinit) text_list lines = take_lines();

		vec_for_each(line, &lines)
			write_line(*line);
	}
	return NULL;
}

void log_queue_flush(void)
{
	WITH_LOCK(&queue.lock);
	struct timespec deadline = clock_deadline(FLUSH_TIMEOUT_NS);

	while ((queue.lines.count || queue.is_writing) &&
	       pthread_cond_clockwait(&queue.change, &queue.lock, CLOCK_MONOTONIC, &deadline) == 0)
		continue;
}

void log_queue_start(void)
{
	WITH_LOCK(&queue.lock);
	pthread_t writer;
	struct error unused;

	/* If it fails, say() goes on writing by itself. */
	queue.is_started = thread_start_without_signals(&writer, write_lines, NULL, &unused) == 0;
	if (queue.is_started) {
		pthread_detach(writer);
		atexit(log_queue_flush);
	}
}

void log_queue_stop(void)
{
	WITH_LOCK(&queue.lock);

	while (queue.lines.count || queue.is_writing)
		pthread_cond_wait(&queue.change, &queue.lock);
	queue.is_started = false;
}

/* Takes over the text. */
static void push(char *text)
{
	queue.bytes += strlen(text);
	vec_push(&queue.lines, text);
	pthread_cond_broadcast(&queue.change);
}

void log_queue_add_status(const char *text, bool may_skip)
{
	WITH_LOCK(&queue.lock);

	if (queue.is_started && !(may_skip && (queue.lines.count || queue.is_writing)))
		push(xstrdup(text));
}

/* Returns false unless the queue was started. */
static bool enqueue(const char *line)
{
	WITH_LOCK(&queue.lock);

	if (!queue.is_started)
		return false;
	if (queue.bytes > MAX_WAITING_BYTES)
		queue.dropped++;
	else
		push(xasprintf("%s\n", line));
	return true;
}

void say(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	AUTO_FREE char *line = xvasprintf(format, arguments);

	va_end(arguments);
	AUTO_FREE char *safe = text_for_terminal(line);

	if (!enqueue(safe))
		fprintf(stderr, "%s\n", safe);
}
