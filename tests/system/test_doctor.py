"""`ctprof doctor` tells what `record` then does."""

import json

import pytest
from samplers import as_nobody, as_on_an_old_kernel
from support import CTPROF, ctprof, run


def doctor(*prefix, status=0):
    """The sampler, and each check's result and detail by its name."""
    answer = json.loads(run(*prefix, CTPROF, "doctor", "--json", status=status).stdout)
    return answer["sampler"], {c["name"]: (c["result"], c["detail"]) for c in answer["checks"]}


def assert_lack(checks, name, remedy):
    assert checks[name][0] == "lacks" and remedy in checks[name][1], checks[name]


def test_as_root():
    sampler, checks = doctor()
    assert sampler == "bpf"
    for name in ["privileges", "BTF", "features", "--off-cpu", "perf sampler", "deleted files"]:
        assert checks[name][0] == "ok", checks[name]


def test_as_an_ordinary_user():
    sampler, checks = doctor("prlimit", "--memlock=0", "--nofile=1024", *as_nobody())
    assert sampler == "perf" and checks["features"][0] == "untried"
    assert_lack(checks, "privileges", "CAP_BPF")
    assert_lack(checks, "kernel time", "kernel.perf_event_paranoid=1")
    assert_lack(checks, "all tasks", "kernel.perf_event_paranoid=0")
    assert_lack(checks, "locked memory", "ulimit -l")
    assert_lack(checks, "descriptors", "ulimit -Hn")
    assert_lack(checks, "deleted files", "CAP_CHECKPOINT_RESTORE")
    assert_lack(checks, "runtimes' memory", "CAP_SYS_PTRACE")


def test_with_capabilities():
    sampler, checks = doctor(*as_nobody("bpf", "perfmon"))
    assert sampler == "bpf"
    assert_lack(checks, "kernel symbols", "CAP_SYSLOG")
    assert_lack(checks, "other users' files", "CAP_SYS_PTRACE")


def test_a_kernel_without_bpf_and_btf():
    hidden = 'mount -t tmpfs none /sys/kernel/btf; exec "$@"'
    sampler, checks = doctor(
        "unshare", "--mount", "sh", "-ec", hidden, "sh", *as_on_an_old_kernel()
    )
    assert sampler == "perf"
    assert_lack(checks, "BTF", "CONFIG_DEBUG_INFO_BTF")
    assert_lack(checks, "privileges", "CONFIG_BPF_SYSCALL")


def test_where_nothing_can_record():
    sampler, checks = doctor("unshare", "--pid", "--fork", status=1)
    assert sampler is None
    assert_lack(checks, "/proc", "--mount-proc")


@pytest.mark.unprivileged
def test_the_text():
    lines = ctprof("doctor", status=None).stdout.splitlines()
    assert "record here" in lines[-1] and all(len(line) <= 100 for line in lines)
    assert any(line.split()[:2] == ["ok", "pprof"] for line in lines)
    assert "--colour" in ctprof("doctor", "--colour", status=2).stderr
