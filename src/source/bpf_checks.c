#include "source/bpf_checks.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/capability.h>
#include <unistd.h>

#include "base/file.h"
#include "base/vec.h"
#include "source/privileges.h"

int bpf_check_capabilities(struct error *err)
{
	if (has_capability(CAP_SYS_ADMIN) ||
	    (has_capability(CAP_BPF) && has_capability(CAP_PERFMON)))
		return 0;
	if (geteuid() != 0)
		return error_set(err, -EPERM, "BPF takes sudo, or CAP_BPF and CAP_PERFMON");
	return error_set(
		err, -EPERM,
		"BPF takes CAP_BPF and CAP_PERFMON, which we lack even as root. Add them to "
		"the container or service");
}

int bpf_check_btf(struct error *err)
{
	if (access("/sys/kernel/btf/vmlinux", R_OK) == 0)
		return 0;
	return error_set(err, -ENOPKG,
			 "this kernel has no BTF (/sys/kernel/btf/vmlinux). For BPF, use one built "
			 "with CONFIG_DEBUG_INFO_BTF, as distributions' kernels are");
}

char *kernel_lockdown(void)
{
	AUTO_FREE char *modes = file_read_text("/sys/kernel/security/lockdown");
	const char *chosen = modes ? strchr(modes, '[') : NULL;

	return chosen ? xstrndup(chosen + 1, strcspn(chosen + 1, "]")) : NULL;
}

int bpf_check_permission(struct error *err)
{
	const struct bpf_insn returns_zero[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
						 { .code = BPF_JMP | BPF_EXIT } };
	AUTO_CLOSE int fd = bpf_prog_load(BPF_PROG_TYPE_PERF_EVENT, NULL, "Dual MIT/GPL",
					  returns_zero, ARRAY_SIZE(returns_zero), NULL);

	if (fd >= 0)
		return 0;
	if (fd != -EPERM && fd != -EACCES)
		return error_set(
			err, -ENOPKG,
			"this kernel runs no BPF programs on perf events (%s). For BPF, use "
			"one built with CONFIG_BPF_SYSCALL and CONFIG_BPF_EVENTS",
			strerror(-fd));
	return error_set(
		err, -EPERM,
		"the kernel does not let us load BPF programs. That takes CAP_BPF and "
		"CAP_PERFMON on the host, not in a user namespace, and no seccomp filter or "
		"security module that denies bpf()");
}

static bool has_helper(enum bpf_func_id helper)
{
	return libbpf_probe_bpf_helper(BPF_PROG_TYPE_PERF_EVENT, helper, NULL) != 0;
}

int bpf_check_features(struct error *err)
{
	if (libbpf_probe_bpf_map_type(BPF_MAP_TYPE_RINGBUF, NULL) == 0)
		return error_set(
			err, -ENOPKG,
			"this kernel has no BPF ring buffers. For BPF, use Linux 5.17 or later");
	if (!has_helper(BPF_FUNC_loop))
		return error_set(err, -ENOPKG,
				 "this kernel has no bpf_loop. For BPF, use Linux 5.17 or later");
	if (!has_helper(BPF_FUNC_probe_read_kernel))
		return error_set(
			err, -ENOPKG,
			"the kernel's lockdown keeps BPF from reading its memory. " LOCKDOWN_REMEDY);
	return 0;
}
