"""Ways to run ctprof with fewer privileges, or where perf sees nothing but the test's own tasks."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from support import CTPROF, NOBODY, OWN_PID_NAMESPACE, build, cgroup_mount, own_cgroup

AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]


def as_nobody(*capabilities):
    """A prefix for a command that is ctprof: nobody may not be able to reach the one we built."""
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) != 2:
        pytest.skip("this needs kernel.perf_event_paranoid at 2, the kernel's default")
    Path().chmod(0o777)
    if not Path("ctprof").exists():
        shutil.copy(CTPROF, "ctprof")
    added = ",".join(f"+{name}" for name in capabilities)
    granted = [f"--inh-caps={added}", f"--ambient-caps={added}"] if added else []
    return [*AS_NOBODY, *granted, "sh", "-c", 'shift; exec ./ctprof "$@"', "sh"]


def require_perf_cgroups():
    if "perf_event" in Path("/proc/self/cgroup").read_text():
        pytest.skip(
            "perf's cgroup controller is mounted as v1, so perf would sample the whole host"
        )


@contextmanager
def container():
    """A prefix that runs a command in a cgroup of its own, as the root of its namespaces."""
    mount = cgroup_mount()
    require_perf_cgroups()
    remount = f'umount -l {mount}; mount -t cgroup2 none {mount}; "$@"'
    with own_cgroup(mount) as cgroup:
        join = f'echo $$ > {cgroup}/cgroup.procs; exec "$@"'
        yield ["sh", "-ec", join, "sh", *OWN_PID_NAMESPACE, "--cgroup", "sh", "-ec", remount, "sh"]


def build_pressure(folder=Path()):
    return build("pressure.c", "-rdynamic", "-pthread", name=folder / "pressure")


def as_on_an_old_kernel():
    return ["env", f"LD_PRELOAD={build('old_kernel.c', '-shared', '-fPIC', name='old.so')}"]


def as_on_debian_12(version):
    """A prefix under which the kernel says that it is this version of Debian 12's."""
    library = build("other_release.c", "-shared", "-fPIC", name="release.so")
    said = f"VERSION=#1 SMP PREEMPT_DYNAMIC Debian {version}"
    return ["env", f"LD_PRELOAD={library}", "RELEASE=6.1.0-9-amd64", said]
