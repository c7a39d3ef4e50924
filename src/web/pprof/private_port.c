#include "web/pprof/private_port.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "os/caller.h"
#include "os/fd_message.h"

#define NAMESPACE_PORT 8080
#define NAMESPACE_ADDRESS "127.0.0.1:8080"
#define KEY_SIZE 32
#define FIRST_X32_CALL 0x40000000

#ifdef __aarch64__
#define NATIVE_AUDIT_ARCH AUDIT_ARCH_AARCH64
#else
#define NATIVE_AUDIT_ARCH AUDIT_ARCH_X86_64
#endif

static struct sockaddr_in loopback(uint16_t port)
{
	return (struct sockaddr_in){ AF_INET, htons(port),
				     .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
}

/* The functions from here to `ways` run in the child. They return false with errno set. */

static bool raise_loopback(struct private_port *port)
{
	struct ifreq device = { .ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK };

	/* A socket stays in the namespace that it was made in, whoever holds it. */
	port->client_fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	return port->client_fd >= 0 && ioctl(port->client_fd, SIOCSIFFLAGS, &device) == 0;
}

static bool enter_network(struct private_port *port)
{
	return unshare(CLONE_NEWNET) == 0 && raise_loopback(port);
}

static bool write_setting(const char *path, const char *text)
{
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);

	return fd >= 0 && file_write_all(fd, text, strlen(text)) == 0;
}

static bool enter_user_and_network(struct private_port *port)
{
	AUTO_FREE char *user = xasprintf("%u %u 1", geteuid(), geteuid());
	AUTO_FREE char *group = xasprintf("%u %u 1", getegid(), getegid());

	return unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0 &&
	       write_setting("/proc/self/setgroups", "deny") &&
	       write_setting("/proc/self/uid_map", user) &&
	       write_setting("/proc/self/gid_map", group) && raise_loopback(port);
}

/* RFC 2385. The key is for every peer, or one could come from 127.0.0.2 without it. */
static bool make_signed_sockets(struct private_port *port)
{
	struct tcp_md5sig key = { .tcpm_addr.ss_family = AF_INET,
				  .tcpm_flags = TCP_MD5SIG_FLAG_PREFIX,
				  .tcpm_keylen = KEY_SIZE };
	struct sockaddr_in any_port = loopback(0);

	port->client_fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	port->listener_fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	return getentropy(key.tcpm_key, KEY_SIZE) == 0 &&
	       setsockopt(port->client_fd, IPPROTO_TCP, TCP_MD5SIG_EXT, &key, sizeof(key)) == 0 &&
	       setsockopt(port->listener_fd, IPPROTO_TCP, TCP_MD5SIG_EXT, &key, sizeof(key)) == 0 &&
	       bind(port->listener_fd, (struct sockaddr *)&any_port, sizeof(any_port)) == 0;
}

/* Under another ABI listen() has another number, so such a program must not run at all. */
static bool divert_listen(struct private_port *port)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, NATIVE_AUDIT_ARCH, 0, 5),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, FIRST_X32_CALL, 3, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_listen, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
	};

	if (!make_signed_sockets(port) || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return false;
	port->calls_fd =
		(int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
			     &(struct sock_fprog){ ARRAY_SIZE(rules), rules });
	/* "No such call" shows that the kernel knows the request, as it does since Linux 5.9. */
	return port->calls_fd >= 0 &&
	       ioctl(port->calls_fd, SECCOMP_IOCTL_NOTIF_ADDFD,
		     &(struct seccomp_notif_addfd){ .srcfd = port->listener_fd }) < 0 &&
	       errno == ENOENT;
}

typedef bool way_in(struct private_port *port);

static way_in *const ways[] = { enter_network, enter_user_and_network, divert_listen };
static way_in *chosen;

/* Returns 0 or an errno. A way that fails half way cannot be undone, so each gets a process. */
static int try_way(way_in *way)
{
	pid_t pid = fork();
	int status = 0;

	if (pid == 0)
		_exit(way(&(struct private_port){ 0 }) ? -caller_become() : errno);
	if (pid < 0 || waitpid(pid, &status, 0) < 0)
		return errno;
	return WIFEXITED(status) ? WEXITSTATUS(status) : EPERM;
}

int private_port_check(struct error *err)
{
	sighandler_t before = signal(SIGCHLD, SIG_DFL); /* if ignored, there is no status */
	int failures[ARRAY_SIZE(ways)] = { 0 };

	for (size_t i = 0; !chosen && i < ARRAY_SIZE(ways); i++) {
		failures[i] = try_way(ways[i]);
		chosen = failures[i] ? NULL : ways[i];
	}
	signal(SIGCHLD, before);
	if (chosen)
		return 0;
	return error_set(err, -EPERM,
			 "it can have neither a network namespace (%s) nor a signed socket (%s)",
			 strerror(failures[1]), strerror(failures[2]));
}

const char *private_port_address(void)
{
	return chosen == divert_listen ? "127.0.0.1:0" : NAMESPACE_ADDRESS;
}

static int enter(void *channel_fd)
{
	struct private_port port = PRIVATE_PORT_NONE;

	if (!chosen(&port))
		return -errno;
	fd_message_send(*(int *)channel_fd, 0, port.client_fd);
	fd_message_send(*(int *)channel_fd, 0, port.listener_fd);
	fd_message_send(*(int *)channel_fd, 0, port.calls_fd);
	return 0;
}

int private_port_launch(struct child_options options, struct child *child,
			struct private_port *port, struct error *err)
{
	int ends[2], unused;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
		return error_from_errno(err, "cannot start %s", options.argv[0]);
	AUTO_CLOSE int ours = ends[0];
	AUTO_CLOSE int theirs = ends[1];

	options.enter = enter;
	options.context = &theirs;
	int rc = child_prepare(&options, child, err) ?: child_release(child, err);

	fd_message_receive(ours, &unused, &port->client_fd);
	fd_message_receive(ours, &unused, &port->listener_fd);
	fd_message_receive(ours, &unused, &port->calls_fd);
	port->address = loopback(NAMESPACE_PORT);
	if (port->listener_fd >= 0)
		getsockname(port->listener_fd, (struct sockaddr *)&port->address,
			    &(socklen_t){ sizeof(port->address) });
	return rc;
}

void private_port_deinit(struct private_port *port)
{
	close_fd_at(&port->client_fd);
	close_fd_at(&port->listener_fd);
	close_fd_at(&port->calls_fd);
}

void private_port_attend(const struct private_port *port)
{
	struct seccomp_notif call = { 0 };

	if (ioctl(port->calls_fd, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
		return;
	struct seccomp_notif_addfd swap = { call.id, SECCOMP_ADDFD_FLAG_SETFD, port->listener_fd,
					    call.data.args[0], O_CLOEXEC };
	bool is_done = listen(port->listener_fd, SOMAXCONN) == 0 &&
		       ioctl(port->calls_fd, SECCOMP_IOCTL_NOTIF_ADDFD, &swap) >= 0;

	ioctl(port->calls_fd, SECCOMP_IOCTL_NOTIF_SEND,
	      &(struct seccomp_notif_resp){ call.id, .error = is_done ? 0 : -errno });
}

bool private_port_connect(const struct private_port *port)
{
	int listens = 1;

	/* Nothing would refuse a signed connection: it would time out. */
	getsockopt(port->listener_fd, SOL_SOCKET, SO_ACCEPTCONN, &listens,
		   &(socklen_t){ sizeof(listens) });
	return listens && connect(port->client_fd, (const struct sockaddr *)&port->address,
				  sizeof(port->address)) == 0;
}

void private_port_disconnect(const struct private_port *port)
{
	struct sockaddr nowhere = { .sa_family = AF_UNSPEC };

	if (connect(port->client_fd, &nowhere, sizeof(nowhere)) < 0)
		shutdown(port->client_fd, SHUT_RDWR);
}
