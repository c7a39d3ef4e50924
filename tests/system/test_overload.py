"""Under pressure every sample is kept or counted, the target goes on, and nothing stays."""

import os
import re
import shutil
from pathlib import Path

import pytest
from pytest import approx
from samplers import build_pressure
from support import CTPROF, record, run, running, wait_until, wait_until_sampling


@pytest.mark.statistical
def test_samples_that_the_kernel_skips_are_counted():
    profile = record("--", build_pressure(), "update_maps", 0.6)
    skipped = profile.stats["lost_by_reason"]["BPF busy"]
    assert skipped > 100 and f"Lost samples (BPF busy): {skipped}" in profile.comments
    assert (profile.total() + skipped) / 999 == approx(float(profile.stdout), rel=0.25)


@pytest.mark.statistical
def test_ticks_that_slow_samples_displace_are_counted(stacks):
    stats = record("-F", 19997, "--", stacks, "deep", 900).stats
    ticks = stats["samples"] + stats["lost"]
    assert ticks > 0.75 * 0.3 * 19997
    assert stats["lost_by_reason"].get("BPF busy", 0) < 0.05 * ticks


def test_nothing_stays_in_the_kernel_after_sigkill(chain):
    bpftool = shutil.which("bpftool", path=f"{os.environ['PATH']}:/usr/sbin")

    def listed(kind, number):
        return run(bpftool, kind, "show", "id", number, status=None).returncode == 0

    with running(chain, 60) as target:
        with running(CTPROF, "record", "--off-cpu", "-p", target.pid) as tool:
            wait_until_sampling(tool.pid)
            told = "".join(path.read_text() for path in Path(f"/proc/{tool.pid}/fdinfo").iterdir())
            objects = set(re.findall(r"^(prog|map|link)_id:\s*(\d+)", told, re.M))
            assert {kind for kind, _ in objects} == {"prog", "map", "link"}
            assert listed(*min(objects))
            tool.kill()
        for kind, number in objects:
            wait_until(lambda: not listed(kind, number), f"{kind} {number} to go")
        assert target.poll() is None


def test_only_the_readers_get_a_higher_priority():
    def priorities(nice):
        """The policy and nice value of the command, and then of each of ctprof's threads."""
        script = "sleep 0.1; cat /proc/$$/stat /proc/$PPID/task/*/stat"
        said = record(
            "--", "sh", "-c", script, preexec_fn=lambda: os.setpriority(os.PRIO_PROCESS, 0, nice)
        ).stdout
        return [(int(line.split()[40]), int(line.split()[18])) for line in said.splitlines()]

    command, *ours = priorities(0)
    assert command == (os.SCHED_OTHER, 0) and {nice for _, nice in ours} == {-20}
    assert [policy for policy, _ in ours].count(os.SCHED_RR) <= 1
    assert set(priorities(5)) == {(os.SCHED_OTHER, 5)}
