"""--off-cpu: blocked time, with its stacks."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from pytest import approx
from support import (
    CTPROF,
    OWN_PID_NAMESPACE,
    build,
    cgroup_mount,
    ctprof,
    load,
    own_cgroup,
    record,
    running,
    wait_until_sampling,
)


@pytest.fixture(scope="module")
def waits(programs):
    return build("waits.c", "-pthread", "-fno-ipa-icf", name=programs / "waits")


def blocked(profile, *chain):
    """Seconds in whole stacks that have these functions, outermost first."""

    def has_all(sample):
        rest = iter(sample.user_functions)
        return sample.is_whole and all(name in rest for name in chain)

    return profile.total(has_all, of="off_cpu") / 1e9


def seconds(profile):
    return profile.message.duration_nanos / 1e9


@pytest.mark.statistical
def test_sleep_and_work_are_apart(waits):
    profile = record("--off-cpu", "--timeline", "--", waits, "naps")
    naps = [s for s in profile.within("nap") if s.values["off_cpu"]]
    assert [name for name, _ in profile.types[2:]] == [
        *("off_cpu_samples", "off_cpu", "runnable_samples", "runnable", "wall")
    ]
    assert profile.strings[profile.message.default_sample_type] == "cpu"
    assert blocked(profile, "main", "naps", "nap") == approx(float(profile.stdout), rel=0.03)
    assert len(naps) == 25 <= profile.stats["samples_by_event"]["off_cpu"]
    assert all(s.names[0] == "__schedule" and "do_nanosleep" in s.names for s in naps)
    assert not any(s.values["cpu"] and s.values["off_cpu"] for s in profile.samples)
    assert "nap, in clock_nanosleep" in profile.stderr and "s off CPU" in profile.comments[0]
    # A wait's time is that of its start, so no work lies within it.
    worked = [s.labels["timestamp"] for s in profile.within("mix")]
    for nap in naps:
        assert not any(0 < at - nap.labels["timestamp"] < nap.values["off_cpu"] for at in worked)


def assert_hung(profile, on_lock=1):
    length = approx(seconds(profile), rel=0.001)
    assert blocked(profile, "stuck_on_lock") / on_lock == length
    assert blocked(profile, "stuck_deep", *["descend"] * 301, "stuck_on_pipe") == length
    assert blocked(profile, "stuck_in_handler", "on_signal", "stuck_on_pipe") == length
    assert all("futex" in " ".join(s.names) for s in profile.within("stuck_on_lock"))
    assert profile.stats["lost"] == 0


def test_a_hung_job_shows_where_each_thread_is(waits):
    with running(waits, "hang", 500, stdin=subprocess.PIPE) as job:
        job.stdout.readline()
        profile = record("--off-cpu", "-p", job.pid, "-d", "300ms")
    assert_hung(profile, on_lock=501)
    assert len(profile.labels("tid")) == 504 == profile.stats["samples"]


def test_a_wait_under_way_counts_from_the_start(waits):
    with running(waits, "hang", stdin=subprocess.PIPE) as job:
        job.stdout.readline()
        command = [CTPROF, "record", "--off-cpu", "--timeline", "-p", job.pid, "-d", "1s"]
        with running(*command, "--stats", "stats.json") as recorder:
            wait_until_sampling(recorder.pid)
            job.stdin.close()
            assert recorder.wait(60) == 0
    profile = load("ctprof.pb.gz")
    profile.stats = json.loads(Path("stats.json").read_text())
    (first,) = [
        s
        for s in profile.samples
        if s.values["off_cpu"] and "pipe_read" in str(s.names) and "hang" in s.names
    ]
    assert first.labels["timestamp"] == profile.message.time_nanos and first.is_whole
    # The main thread has ended, and waits for nothing.
    assert profile.total(lambda s: s.labels["tid"] == job.pid, of="off_cpu") < 0.9e9
    assert_hung(profile)


def test_only_the_named_thread(waits):
    with running(waits, "hang", stdin=subprocess.PIPE) as job:
        job.stdout.readline()
        profile = record("--off-cpu", "-t", job.pid, "-d", "200ms")
    assert profile.labels("tid") == {job.pid}
    assert blocked(profile, "main", "hang") == approx(seconds(profile), rel=0.001)


def test_a_cgroup_and_no_bystander(waits):
    hang = {"stdin": subprocess.PIPE}
    with own_cgroup(cgroup_mount()) as group, own_cgroup(group) as below:
        with running(waits, "hang", **hang) as job, running(waits, "hang", **hang) as outside:
            (below / "cgroup.procs").write_text(str(job.pid))
            job.stdout.readline(), outside.stdout.readline()
            profile = record("--off-cpu", "--cgroup", group, "-d", "200ms")
    assert_hung(profile)
    assert profile.labels("pid") == {job.pid}


def test_a_process_that_joins_the_cgroup_and_blocks_at_once():
    with own_cgroup(cgroup_mount()) as group:
        with running(CTPROF, "record", "--off-cpu", "--cgroup", group, "-d", "1s") as recorder:
            wait_until_sampling(recorder.pid)
            with running("sh", "-c", f"echo $$ > {group}/cgroup.procs; exec sleep 60"):
                assert recorder.wait(60) == 0
    assert load("ctprof.pb.gz").total(lambda s: s.labels["comm"] == "sleep", of="off_cpu") > 0.3e9


def test_an_exec_from_a_second_thread():
    script = """if True:
        import os, threading
        threading.Thread(target=os.execlp, args=["sleep", "sleep", "0.3"]).start()
    """
    profile = record("--off-cpu", "--", sys.executable, "-c", script)
    asleep = profile.total(lambda s: "do_nanosleep" in s.names, of="off_cpu")
    assert asleep == approx(0.3e9, rel=0.2)


@pytest.mark.statistical
def test_a_thread_that_is_running_at_the_start():
    script = """if True:
        import time
        print(flush=True)
        until = time.monotonic() + 2
        while time.monotonic() < until:
            pass
        time.sleep(60)
    """
    with running(sys.executable, "-c", script) as job:
        job.stdout.readline()
        profile = record("--off-cpu", "-p", job.pid, "-d", "2.5s")
    assert 0.4e9 < profile.total(of="off_cpu") < 2e9


def test_a_pid_namespace(waits):
    script = f'mkfifo said; sleep 60 | {waits} hang > said & read line < said; exec "$@"'
    prefix = [*OWN_PID_NAMESPACE, "sh", "-c", script, "sh"]
    profile = record("--off-cpu", "-a", "-d", "200ms", prefix=prefix)
    assert_hung(profile)
    assert profile.labels("comm") <= {"waits", "sleep", "ctprof"}


@pytest.mark.statistical
def test_thinning_has_no_bias(waits):
    """Short and long waits come from one place, so only their callers tell them apart."""
    # On one CPU and under this policy, each call blocks once, and no thread is preempted.
    command = ["taskset", "-c", "0", "chrt", "--batch", "0", waits, "mixed", 3]
    profile = record("--off-cpu", "-e", "context-switches", "--", *command)
    short_ones, long_ones, working = map(float, profile.stdout.split())
    switches = profile.total(of="context-switches")
    assert profile.total(of="off_cpu_samples") < switches / 5
    assert profile.stats["skipped_waits"] > switches / 2 and "These are estimates" in profile.stderr
    assert blocked(profile, "seldom") == approx(long_ones, rel=0.15)
    assert blocked(profile, "often") == approx(short_ones - working, rel=0.3)
    assert profile.stats["lost"] == 0


@pytest.mark.statistical
def test_each_thread_of_a_crowd_has_its_own_time(waits):
    profile = record("--off-cpu", "--", waits, "crowd", 1000)
    times = [s.values["off_cpu"] for s in profile.within("doze") if s.has("doze", "nap")]
    # A thread that is held up after setting its timer blocks for less than its 0.2 s.
    assert sum(time >= 0.15e9 for time in times) == 1000


def test_the_hooks_frames_do_not_count_as_depth(waits):
    whole = record("--off-cpu", "--", waits, "naps").within("do_nanosleep")
    depth = max(len(s.locations) for s in whole if s.values["off_cpu"])
    for limit, is_cut in ((depth, False), (depth - 1, True)):
        profile = record("--off-cpu", "--max-depth", limit, "--", waits, "naps")
        naps = [s for s in profile.within("do_nanosleep") if s.values["off_cpu"]]
        assert {(s.is_marked, len(s.locations) - is_cut) for s in naps} == {(is_cut, limit)}


@pytest.mark.statistical
def test_waiting_for_a_cpu_is_not_blocking(waits):
    profile = record("--off-cpu", "--", "taskset", "-c", "0", waits, "contend", 0.3)
    assert profile.total(lambda s: "mix" in s.names) > 300
    assert blocked(profile, "spin") < 0.02
    assert profile.total(lambda s: s.is_whole and "spin" in s.names, of="runnable") > 0.45e9


@pytest.mark.statistical
def test_a_starved_threads_time_adds_up(waits):
    """Also in a range, which takes its part of each wait."""
    with running("taskset", "-c", "0", waits, "contend", 60) as job:
        profile = record("--off-cpu", "--timeline", "-p", job.pid, "-d", "1s")
    for tid in profile.labels("tid") - {job.pid}:
        own = {
            part: profile.total(lambda s: s.labels["tid"] == tid, of=part) / 1e9
            for part in ("cpu", "runnable", "wall")
        }
        assert own["wall"] == approx(seconds(profile), rel=0.05) and own["runnable"] > 0.4
        assert own["cpu"] + own["runnable"] == approx(own["wall"], abs=0.01)
    assert len(profile.labels("tid") - {job.pid}) == 2 and "waiting for a CPU" in profile.stderr
    ctprof("convert", "out.pb.gz", "--start", "0.2", "--end", "0.6", "-o", "part.pb.gz")
    assert load("part.pb.gz").total(of="wall") == approx(2 * 0.4e9, rel=0.1)


@pytest.mark.statistical
def test_a_range_cuts_the_wall_time_of_a_long_wait():
    record("--off-cpu", "--timeline", "--", "sleep", "0.5")
    done = ctprof("report", "out.pb.gz", "--sample-type=wall", "--json", "--start=0.2", "--end=0.3")
    assert json.loads(done.stdout)["total"] == 0.1e9


@pytest.mark.statistical
def test_time_in_our_hooks_is_not_the_targets(timers):
    profile = record("--off-cpu", "-F", 9999, "--", timers, "job", 2, 200_000)
    ours = [sample for sample in profile.samples if sample.names[-1:] == ["[ctprof]"]]
    assert sum(sample.values["samples"] for sample in ours) >= 5
    assert all(at.in_kernel for sample in ours for at in sample.locations[:-1])
    assert not any("__schedule" in sample.names for sample in ours)
    rest = {name for sample in profile.within("main") for name in sample.names}
    assert "__schedule" in rest
    assert not [name for name in rest if name.startswith(("bpf_prog_", "bpf_trace_", "kprobe_"))]
