#include "object/debuginfod.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <errno.h>
#include <glob.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/parse.h"
#include "base/text.h"
#include "os/caller.h"
#include "os/fd_message.h"

/* Loaded only on request: it brings libcurl and a TLS library, which take long to start. */
#define LIBRARY "libdebuginfod.so.1"
#define LOOK_UP(library, name) ((__typeof__(name) *)dlsym(library, #name))

#define DEFAULT_SILENCE_S 10
#define SILENCES_PER_FILE 30
#define REQUEST_SIZE 256

/* A reply is 0 with a file, a negative errno, or this while data is coming in. */
#define REPLY_PROGRESS 1

/* sudo drops the variables that login shells make from the lines of these files. */
static char *system_list(const char *pattern, char separator)
{
	char *list = xstrdup("");
	glob_t files;

	if (glob(pattern, 0, NULL, &files) != 0)
		return list;
	for (size_t i = 0; i < files.gl_pathc; i++) {
		AUTO_FREE char *listed = file_read_text(files.gl_pathv[i]);

		for (char *rest = listed, *line; (line = strsep(&rest, "\n"));) {
			if (!*(line = text_trim(line)))
				continue;
			AUTO_FREE char *before = list;

			list = *before ? xasprintf("%s%c%s", before, separator, line)
				       : xstrdup(line);
		}
	}
	globfree(&files);
	return list;
}

int debuginfod_init(struct debuginfod *client, const char *urls, struct error *err)
{
	urls = urls ?: getenv("DEBUGINFOD_URLS");
	*client = (struct debuginfod){ urls ? xstrdup(urls)
					    : system_list("/etc/debuginfod/*.urls", ' '),
				       -1, .socket_fd = -1 };
	for (char *at = client->urls; (at = strpbrk(at, ",\n"));)
		*at = ' ';
	if (client->urls[strspn(client->urls, " ")])
		return 0;
	return error_set(err, -EINVAL,
			 "--debuginfod has no server to ask. Give --debuginfod=URL, or set "
			 "DEBUGINFOD_URLS (after sudo, which drops it)");
}

static void stop_child(struct debuginfod *client)
{
	if (!client->pid)
		return;
	kill(client->pid, SIGKILL);
	waitpid(client->pid, NULL, 0);
	close_fd_at(&client->socket_fd);
	client->pid = 0;
}

void debuginfod_deinit(struct debuginfod *client)
{
	stop_child(client);
	free(TAKE(client->urls));
}

static int parent_fd;

static int report_progress(debuginfod_client *client, long done, long total)
{
	static long last_done;
	static uint64_t last_ns;

	(void)client;
	/* Without a total, `done` may be a count of the turns that it has waited. */
	if (total > 0 && done != last_done && clock_now_ns() - last_ns > NS_PER_S / 4) {
		fd_message_send(parent_fd, REPLY_PROGRESS, -1);
		last_done = done;
		last_ns = clock_now_ns();
	}
	return 0;
}

static _Noreturn void serve(const char *urls, int socket_fd)
{
	char request[REQUEST_SIZE];

	parent_fd = dup2(socket_fd, STDERR_FILENO + 1);
	closefrom(parent_fd + 1);
	/* Fedora's URLs ask for signatures. The library reads this as it starts. */
	char *certificates = system_list("/etc/debuginfod/*.certpath", ':');

	if (*certificates)
		setenv("DEBUGINFOD_IMA_CERT_PATH", certificates, 0);
	free(certificates);
	void *library = caller_become() == 0 ? dlopen(LIBRARY, RTLD_NOW) : NULL;
	debuginfod_client *client = library ? LOOK_UP(library, debuginfod_begin)() : NULL;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (!client) {
		fd_message_send(parent_fd, -ELIBACC, -1);
		_exit(1);
	}
	setenv("DEBUGINFOD_URLS", urls, 1);
	LOOK_UP(library, debuginfod_set_progressfn)(client, report_progress);
	while (read(parent_fd, request, sizeof(request)) > 0) {
		__auto_type find = request[0] == DEBUGINFOD_EXECUTABLE
					   ? LOOK_UP(library, debuginfod_find_executable)
					   : LOOK_UP(library, debuginfod_find_debuginfo);
		AUTO_CLOSE int fd = find(client, (const unsigned char *)request + 1, 0, NULL);

		fd_message_send(parent_fd, fd < 0 ? fd : 0, fd);
	}
	_exit(0);
}

static int start_child(struct debuginfod *client)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return -errno;
	AUTO_CLOSE int ours = ends[0];
	AUTO_CLOSE int theirs = ends[1];
	pid_t pid = fork();

	if (pid < 0)
		return -errno;
	if (pid == 0)
		serve(client->urls, theirs);
	client->pid = pid;
	client->socket_fd = take_fd(&ours);
	return 0;
}

static uint64_t silence_allowed_s(void)
{
	uint64_t seconds;

	return parse_number(getenv("DEBUGINFOD_TIMEOUT") ?: "", 1, 86400, &seconds)
		       ? seconds
		       : DEFAULT_SILENCE_S;
}

/* Returns the descriptor, or a negative errno. */
static int await_reply(const struct debuginfod *client)
{
	uint64_t silence_s = silence_allowed_s();
	uint64_t deadline_ns = clock_now_ns() + SILENCES_PER_FILE * silence_s * NS_PER_S;
	int reply = REPLY_PROGRESS, fd = -1;

	while (reply == REPLY_PROGRESS) {
		struct pollfd polled[] = { { client->socket_fd, POLLIN, 0 },
					   { client->cancel_fd, POLLIN, 0 } };

		if (poll(polled, ARRAY_SIZE(polled), (int)silence_s * 1000) == 0 ||
		    clock_now_ns() > deadline_ns)
			return -ETIME;
		if (polled[1].revents)
			return -ECANCELED;
		if (polled[0].revents && !fd_message_receive(client->socket_fd, &reply, &fd))
			return -EPIPE;
	}
	return fd >= 0 ? fd : reply ?: -EIO;
}

static void note_failure(struct debuginfod *client, int code)
{
	client->has_given_up = code == -ETIME || code == -ECANCELED || code == -EPIPE ||
			       code == -ELIBACC || !client->pid;
	if (client->has_given_up)
		stop_child(client);
	if (code == -ENOENT || (*client->problem.text && !client->has_given_up))
		return;
	if (code == -ETIME)
		error_format(&client->problem, "debuginfod timed out, and was asked no more. "
					       "DEBUGINFOD_TIMEOUT=SECONDS makes it wait longer");
	else if (code == -ELIBACC)
		error_format(&client->problem,
			     "--debuginfod needs " LIBRARY ". Install libdebuginfod1");
	else
		error_format(&client->problem, "debuginfod failed: %s", strerror(-code));
}

int debuginfod_fetch(struct debuginfod *client, enum debuginfod_file kind, const char *build_id)
{
	AUTO_FREE char *request = xasprintf("%c%s", kind, build_id);
	size_t size = strlen(request) + 1;

	if (client->has_given_up || !*build_id || size > REQUEST_SIZE ||
	    build_id[strspn(build_id, "0123456789abcdef")])
		return -1;
	int rc = client->pid ? 0 : start_child(client);

	if (rc == 0) {
		send(client->socket_fd, request, size, MSG_NOSIGNAL);
		rc = await_reply(client);
	}
	if (rc < 0)
		note_failure(client, rc);
	return rc < 0 ? -1 : rc;
}
