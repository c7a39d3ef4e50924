"""--wakers: who ends each wait."""

import subprocess
from pathlib import Path

import pytest
from pytest import approx
from support import (
    CTPROF,
    OWN_PID_NAMESPACE,
    build,
    cgroup_mount,
    load,
    own_cgroup,
    record,
    running,
    wait_until_sampling,
)


@pytest.fixture(scope="module")
def handoffs(programs):
    return build("handoffs.c", "-pthread", "-fno-ipa-icf", name=programs / "handoffs")


def woken(profile, *chain):
    """Seconds in the stacks that have these frames, outermost first."""

    def has_all(sample):
        rest = reversed(sample.names)
        return all(name in rest for name in chain)

    return profile.total(has_all, of="wakeup") / 1e9


def waker_frames(sample):
    """The marker, and the locations inside it."""
    names = [at.lines[-1].name if at.lines else "" for at in sample.locations]
    (depth,) = [i for i, name in enumerate(names) if name.startswith(("[woken by ", "[not woken"))]
    return names[depth], sample.locations[:depth]


def assert_holder_is_named(profile):
    waited = woken(profile, "take_lock")
    assert waited > 0.3
    assert woken(profile, "take_lock", "[woken by holder]", "holder", "hold") == approx(
        waited, rel=0.1
    )


@pytest.mark.statistical
def test_the_holder_of_a_lock(handoffs):
    profile = record("--wakers", "--", handoffs, "lock", 1)
    assert_holder_is_named(profile)
    assert profile.total(of="wakeup") == profile.total(of="off_cpu")
    assert profile.total(of="wall") == sum(
        profile.total(of=part) for part in ("cpu", "off_cpu", "runnable")
    )
    assert profile.stats["lost"] == 0
    for sample in profile.within("take_lock"):
        assert sample.labels["thread"] == "handoffs"
        assert not sample.values["wakeup"] or not any("bpf_" in name for name in sample.names)
    assert "woken by holder" in profile.stderr


@pytest.mark.statistical
def test_an_interrupt_is_not_the_task_that_it_struck(handoffs, chain):
    """On one busy CPU, each of the timers fires in the other target."""
    script = f"{chain} 1 & {handoffs} lock 1; wait"
    profile = record("--wakers", "--", "taskset", "-c", "0", "sh", "-c", script)
    naps = [s for s in profile.within("do_nanosleep") if s.values["wakeup"]]
    by_timer = [s for s in naps if waker_frames(s)[0] == "[woken by interrupt]"]
    assert sum(s.values["wakeup_samples"] for s in by_timer) >= 15
    assert all(at.in_kernel for s in by_timer for at in waker_frames(s)[1])
    assert not woken(profile, "[woken by chain]", "inner")


@pytest.mark.statistical
def test_thinning_keeps_each_wait_with_its_own_waker(handoffs):
    profile = record("--wakers", "--", handoffs, "pipe", 2)
    assert profile.stats["skipped_waits"] > 10_000
    # The server's own waits have ask_slow too, as their waker.
    slow = woken(profile, "ask_slow") - woken(profile, "[woken by handoffs]", "ask_slow")
    # On a busy machine, many waits are kept for their time in the queue, and so lack a waker.
    known = slow - woken(profile, "ask_slow", "[woken by unknown]")
    assert known > slow / 4 > 0.05
    assert woken(profile, "ask_slow", "[woken by server]", "answer_slowly") > 0.9 * known
    assert not woken(profile, "ask_slow", "answer_quickly")
    assert not woken(profile, "ask_quick", "answer_slowly")


def wake_a_reader(prefix=()):
    """The reader is the target, and this process is not."""
    command = [*prefix, CTPROF, "record", "--wakers", "--", "sh", "-c", "echo; read line"]
    with running(*command, stdin=subprocess.PIPE) as tool:
        tool.stdout.readline()
        subprocess.run(["sleep", "0.1"], check=True)
        tool.stdin.write("\n")
        tool.stdin.close()
        assert tool.wait(60) == 0
    waits = [s for s in load("ctprof.pb.gz").samples if s.values["wakeup"]]
    return waker_frames(max(waits, key=lambda s: s.values["wakeup"]))


@pytest.mark.statistical
def test_a_waker_that_is_no_target_shows_no_user_stack():
    marker, frames = wake_a_reader()
    assert marker == f"[woken by {Path('/proc/self/comm').read_text().strip()}]"
    assert frames and all(at.in_kernel for at in frames)


@pytest.mark.statistical
def test_a_waker_outside_the_pid_namespace_has_no_name():
    assert wake_a_reader(OWN_PID_NAMESPACE)[0] == "[woken by a task outside the pid namespace]"


@pytest.mark.statistical
def test_a_wait_that_is_still_open():
    profile = record("--wakers", "-d", "200ms", "--", "sleep", "0.6")
    assert woken(profile, "[not woken]") > 0.1


@pytest.mark.statistical
def test_a_cgroup(handoffs):
    with own_cgroup(cgroup_mount()) as group:
        with running(CTPROF, "record", "--wakers", "--cgroup", group, "-d", "1s") as tool:
            wait_until_sampling(tool.pid)
            with running("sh", "-c", f"echo $$ > {group}/cgroup.procs; exec {handoffs} lock 9"):
                assert tool.wait(60) == 0
    assert_holder_is_named(load("ctprof.pb.gz"))
