#include "symbol/worker/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "base/vec.h"
#include "os/fd_message.h"
#include "symbol/worker/protocol.h"

#define NOBODY 65534
#define MAX_HEAP_SIZE ((rlim_t)6 << 30)

/* Where a trapped system call has its second argument and its result. */
#ifdef __aarch64__
#define NATIVE_AUDIT_ARCH AUDIT_ARCH_AARCH64
#define SECOND_ARGUMENT(context) ((context)->uc_mcontext.regs[1])
#define RESULT(context) ((context)->uc_mcontext.regs[0])
#else
#define NATIVE_AUDIT_ARCH AUDIT_ARCH_X86_64
#define SECOND_ARGUMENT(context) ((context)->uc_mcontext.gregs[REG_RSI])
#define RESULT(context) ((context)->uc_mcontext.gregs[REG_RAX])
#endif

static volatile sig_atomic_t substitute_fd = -1;

void sandbox_substitute_file(int fd)
{
	substitute_fd = fd;
}

/* libdw opens split DWARF files by itself, and has no way to be handed them. */
static void open_through_parent(int number, siginfo_t *info, void *context)
{
	ucontext_t *interrupted = context;
	const char *path = (const char *)SECOND_ARGUMENT(interrupted);
	int saved = errno, fd = -1;

	(void)info;
	if (substitute_fd >= 0)
		fd = dup(substitute_fd);
	else if (*path && write(WORKER_BROKER, path, strlen(path) + 1) > 0)
		fd_message_receive(WORKER_BROKER, &number, &fd);
	RESULT(interrupted) = fd < 0 ? -ENOENT : fd;
	errno = saved;
}

void sandbox_confirm_file(void)
{
	if (substitute_fd < 0)
		send(WORKER_BROKER, "", 1, MSG_NOSIGNAL);
}

int sandbox_drop_privileges(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };

	/* Root without CAP_SETUID stays root, but has no capability and can open nothing. */
	if (geteuid() == 0 && setgroups(0, NULL) == 0 &&
	    (setresgid(NOBODY, NOBODY, NOBODY) < 0 || setresuid(NOBODY, NOBODY, NOBODY) < 0) &&
	    errno != EPERM && errno != EINVAL)
		return -1;
	if (syscall(SYS_capset, &header, none) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0 ||
	    prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
		return -1;
	return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
}

static void lower_limit(int resource, rlim_t most)
{
	struct rlimit limit;

	if (getrlimit(resource, &limit) == 0 && limit.rlim_cur > most)
		setrlimit(resource, &(struct rlimit){ most, most });
}

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define ON(call, action) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), RETURN(action)
#define ALLOW(call) ON(call, SECCOMP_RET_ALLOW)

static int filter_system_calls(void)
{
	/* glibc's fstat() is newfstatat(), which tells no more of a path than any user can see. */
	static struct sock_filter rules[] = {
		LOAD(arch),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, NATIVE_AUDIT_ARCH, 1, 0),
		RETURN(SECCOMP_RET_KILL_PROCESS),
		LOAD(nr),
		ALLOW(read),
		ALLOW(pread64),
		ALLOW(write),
		ALLOW(lseek),
		ALLOW(dup),
		ALLOW(memfd_create),
		ALLOW(close),
		ALLOW(fstat),
		ALLOW(newfstatat),
		ALLOW(brk),
		ALLOW(mmap),
		ALLOW(mremap),
		ALLOW(munmap),
		ALLOW(mprotect),
		ALLOW(madvise),
		ALLOW(futex),
		ALLOW(sendto),
		ALLOW(recvmsg),
		ALLOW(rt_sigreturn),
		ALLOW(exit_group),
		ON(openat, SECCOMP_RET_TRAP),
		/* "Not a link", so that libdw takes WORKER_FOLDER for the object's folder. */
		ON(readlinkat, SECCOMP_RET_ERRNO | EINVAL),
#ifdef SYS_readlink
		ON(readlink, SECCOMP_RET_ERRNO | EINVAL),
#endif
		/* libelf asks whether its descriptor is open. Other commands can send signals. */
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fcntl, 0, 3),
		LOAD(args[1]),
		BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, F_GETFL, 1, 0),
		RETURN(SECCOMP_RET_ALLOW),
		RETURN(SECCOMP_RET_ERRNO | EPERM),
	};
	struct sock_fprog filter = { ARRAY_SIZE(rules), rules };
	struct sigaction action = { .sa_sigaction = open_through_parent, .sa_flags = SA_SIGINFO };

	if (sigaction(SIGSYS, &action, NULL) < 0)
		return -1;
	return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
}

/* NULL without AddressSanitizer. */
void __asan_init(void) __attribute__((weak));

int sandbox_enter(struct error *err)
{
	if (sandbox_drop_privileges() < 0)
		return error_from_errno(err, "the symbolizer cannot drop its privileges");
	lower_limit(RLIMIT_FSIZE, MAX_ANSWER_BYTES);
	lower_limit(RLIMIT_CORE, 0);
	if (!__asan_init) /* which reserves terabytes */
		lower_limit(RLIMIT_DATA, MAX_HEAP_SIZE);
	/* A kernel without seccomp leaves us an ordinary process of nobody's. */
	if (filter_system_calls() < 0 && errno != EINVAL)
		return error_from_errno(err, "the symbolizer cannot confine itself");
	return 0;
}
