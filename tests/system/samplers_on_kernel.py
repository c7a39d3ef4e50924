"""
What takes changes to the kernel's settings, and so a guest: throttling, sysctls and lockdown.
tools/test-kernels runs it.
"""

import json
from pathlib import Path

import pytest
from pytest import approx
from samplers import build_pressure
from support import CTPROF, count, load, run_vm

pytestmark = pytest.mark.unprivileged


def boot(programs, chain, timers, part, *options):
    folder = programs / part
    folder.mkdir()
    pressure = build_pressure(folder)
    script = [
        Path(__file__).with_name("samplers_in_guest.sh"),
        CTPROF,
        chain,
        pressure,
        part,
        timers,
    ]
    run_vm(*options, *script, folder=folder, seconds=1500)
    return folder


@pytest.fixture(scope="module")
def throttled(programs, chain, timers):
    return boot(programs, chain, timers, "throttle", "--steady")


@pytest.fixture(scope="module")
def results(programs, chain, timers):
    return boot(programs, chain, timers, "settings")


def read_json(results, name):
    return json.loads((results / f"{name}.json").read_text())


@pytest.mark.parametrize("name", ["bpf", "perf", "per-thread"])
def test_throttled_samples_are_counted(throttled, name):
    stats, used = read_json(throttled, name), float((throttled / f"{name}.out.log").read_text())
    assert stats["lost_by_reason"]["throttled"] > stats["samples"]
    assert (stats["samples"] + stats["lost"]) / 999 == approx(used, rel=0.1)
    assert "kernel.perf_event_max_sample_rate" in (throttled / f"{name}.log").read_text()


@pytest.mark.parametrize("name", ["bpf", "perf"])
def test_a_clock_on_each_cpu_does_not_beat_with_a_timer(throttled, name):
    profile = load(throttled / f"{name}-split.pb.gz")
    major, minor = (count(profile.within(f"{part}_part")) for part in ("major", "minor"))
    assert major / (major + minor) == approx(0.7, abs=0.05)
    used = float((throttled / f"{name}-split.out.log").read_text())
    # perf wakes its reader at a tick. Emulated, that then takes much of the only CPU between ticks.
    assert profile.total(of="cpu") / 1e9 == approx(used, rel=0.03 if name == "bpf" else 0.1)


def test_a_cgroup_that_perf_cannot_select_and_a_late_cpu(results):
    profile = load(results / "cgroup.pb.gz")
    assert "bystander" not in profile.labels("comm")
    late = [s for s in profile.samples if s.labels["comm"] == "chain" and s.labels["cpu"] == 1]
    assert count(late) >= 20


def test_tasks_beyond_the_table_are_counted(results):
    assert read_json(results, "crowd")["unfollowed_tasks"] == 100
    assert "100 new tasks were not sampled" in (results / "crowd.log").read_text()


def test_debians_paranoia_names_the_remedy(results):
    said = (results / "paranoid.log").read_text()
    assert "kernel.perf_event_paranoid is 3" in said and "perf_event_paranoid=2" in said
    assert "CAP_SYS_ADMIN" in (results / "capabilities.log").read_text()


def test_at_level_1_an_ordinary_user_samples_the_kernel(results):
    profile = load(results / "level-1.pb.gz")
    assert "# Sampler: perf, short tasks undercounted" in profile.comments
    assert "Kernel frames have no names" not in (results / "level-1.log").read_text()
    assert any(mapping.file.startswith("[kernel") for mapping in profile.mappings)


def test_lockdown(results):
    doctor = read_json(results, "doctor")
    checks = {check["name"]: check for check in doctor["checks"]}
    assert "lockdown=integrity" in checks["lockdown"]["detail"]
    assert "virtio_gpu-0" in checks["devices"]["detail"]
    assert doctor["sampler"] == read_json(results, "lockdown")["sampler"] == "perf"
    assert "lockdown=integrity" in (results / "lockdown.log").read_text()
    assert read_json(results, "lockdown")["samples"] > 10
