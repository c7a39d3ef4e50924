"""The sampling clock meets all work alike, and its samples add up to the CPU time used."""

import os
from contextlib import nullcontext

import pytest
from pytest import approx
from samplers import as_nobody, container
from support import record, running

# The options, and what gives the prefix.
SAMPLERS = {
    "bpf": (["--sampler", "bpf"], lambda: nullcontext([])),
    "perf on a cgroup": (["--sampler", "perf"], container),
    "perf on each thread": ([], lambda: nullcontext(as_nobody())),
}


def cpu_seconds_in(samples):
    return sum(sample.values["cpu"] for sample in samples) / 1e9


@pytest.mark.statistical
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_work_at_the_clocks_own_period(timers, sampler):
    options, surroundings = SAMPLERS[sampler]
    with surroundings() as prefix:
        profile = record(*options, "--", timers, "split", 1.5, 10**9 // 999, prefix=prefix)
    major, minor = (cpu_seconds_in(profile.within(f"{part}_part")) for part in ("major", "minor"))
    assert major / (major + minor) == approx(0.7, abs=0.07)
    assert cpu_seconds_in(profile.samples) == approx(float(profile.stdout), rel=0.08)


@pytest.mark.statistical
def test_equal_jobs_on_a_timer_get_equal_samples(timers):
    script = (
        f"for i in 1 2 3 4 5 6; do {timers} job 4 {4 * (10**9 // 199)} & sleep 0.003; done; wait"
    )
    profile = record("-F", 199, "--", "sh", "-c", script)
    working = profile.within("major_part")
    seconds = [
        cpu_seconds_in(s for s in working if s.labels["pid"] == pid)
        for pid in {sample.labels["pid"] for sample in working}
    ]
    assert seconds == [approx(0.2, rel=0.5)] * 6


def test_each_sample_weighs_the_period(chain):
    profile = record("--", chain, 0.5)
    assert all(s.values["cpu"] == s.values["samples"] * (10**9 // 999) for s in profile.samples)


@pytest.mark.statistical
def test_short_processes_on_a_busy_cpu(chain):
    pinned = ["taskset", "-c", min(os.sched_getaffinity(0))]
    script = "for i in $(seq 1000); do ls /usr/lib >/dev/null; done; times"
    with running(*pinned, chain, 60):
        profile = record("--", "bash", "-c", script, prefix=pinned)
    used = sum(float(time[2:-1]) for time in profile.stdout.split())
    assert cpu_seconds_in(profile.samples) == approx(used, rel=0.1)
