#include "term/monitor_screen.h"

#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/file.h"

#define ENTER_OWN_SCREEN "\033[?1049h"
#define LEAVE_OWN_SCREEN "\033[?1049l"
#define CLEAR "\033[H\033[J"

static void put_now(const char *text)
{
	file_write_all(STDOUT_FILENO, text, strlen(text));
}

/* Ctrl-Z. The shell gets its screen back until we go on. */
static void suspend(__attribute__((unused)) int number)
{
	int saved = errno;

	put_now(LEAVE_OWN_SCREEN);
	raise(SIGSTOP);
	put_now(ENTER_OWN_SCREEN);
	errno = saved;
}

void screen_open(struct screen *screen, int stop_fd)
{
	screen->stop_fd = stop_fd;
	screen->redraws = isatty(STDOUT_FILENO) && strcmp(getenv("TERM") ?: "", "dumb") != 0;
	if (!screen->redraws)
		return;
	sigaction(SIGTSTP, &(struct sigaction){ .sa_handler = suspend, .sa_flags = SA_RESTART },
		  NULL);
	put_now(ENTER_OWN_SCREEN CLEAR "Sampling...\n");
}

void screen_close(struct screen *screen)
{
	if (!screen->redraws)
		return;
	screen->redraws = false;
	signal(SIGTSTP, SIG_DFL);
	put_now(LEAVE_OWN_SCREEN);
}

/* The last line is the cursor's. */
static size_t usable_height(void)
{
	struct winsize size = { 0 };

	ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	return size.ws_row > 1 ? size.ws_row - 1U : SIZE_MAX;
}

/* Signals are blocked, so a write that waited for a pager would be deaf to them. */
static int write_unless_stopped(const struct screen *screen, const char *text, size_t size)
{
	struct pollfd polled[] = { { STDOUT_FILENO, POLLOUT, 0 }, { screen->stop_fd, POLLIN, 0 } };

	for (size_t done = 0; done < size;) {
		if (TEMP_FAILURE_RETRY(poll(polled, ARRAY_SIZE(polled), -1)) < 0)
			return -errno;
		if (!polled[0].revents)
			return -ECANCELED;
		ssize_t written = write(STDOUT_FILENO, text + done, MIN(size - done, PIPE_BUF));

		if (written < 0 && errno != EINTR && errno != EAGAIN)
			return -errno;
		done += MAX(written, 0);
	}
	return 0;
}

/* A round is put together first and then written, so that it does not flicker. */
static char *draw(const struct screen *screen, const struct monitor_round *round, size_t *size)
{
	FILE *real = stdout;
	char *text;

	terminal_open();
	stdout = xopen_memstream(&text, size);
	fputs(screen->redraws ? CLEAR : "", stdout);
	monitor_table_print(screen->redraws ? usable_height() : SIZE_MAX, round);
	fclose(stdout);
	stdout = real;
	return text;
}

int screen_show(struct screen *screen, const struct monitor_round *round, bool is_last)
{
	bool needs_gap = !screen->redraws && screen->rounds;
	size_t size;

	if (is_last)
		screen_close(screen);
	screen->rounds++;
	AUTO_FREE char *text = draw(screen, round, &size);
	int rc = needs_gap ? write_unless_stopped(screen, "\n", 1) : 0;

	return rc ?: write_unless_stopped(screen, text, size);
}
