"""
Debian's kernel under QEMU: real DRM drivers, and an imitation of NVIDIA's (tests/module).
One boot makes all the recordings, by in_guest.sh.
"""

import json
import re
import shutil
from pathlib import Path

import pytest
from agents import windows
from pytest import approx
from support import (
    CTPROF,
    TOP,
    assert_device,
    assert_inferred,
    assert_share,
    build,
    count,
    load,
    run_vm,
)

pytestmark = pytest.mark.unprivileged

# The imitation numbers its nodes against the bus order.
MINOR_0, MINOR_1 = "nvidia-1", "nvidia-0"


@pytest.fixture(scope="module")
def results(programs, accelerated):
    folder = programs / "guest"
    shutil.copytree(TOP / "tests/module", folder / "module")
    build("nvml.c", "-shared", "-fPIC", name=folder / "libnvidia-ml.so.1")
    run_vm("--build-module", "module", folder=folder)
    run_vm(TOP / "tests/system/in_guest.sh", CTPROF, accelerated, folder=folder)
    return folder


def having(profile, *functions, thread=""):
    """Without the interrupts, which only borrow a task's stack."""
    entries = ("softirq", "sysvec", "common_interrupt")
    return [
        s
        for s in profile.samples
        if set(functions) <= set(s.names)
        and s.labels["thread"].startswith(thread)
        and not any(entry in name for name in s.names for entry in entries)
    ]


def comment(profile, device):
    return next(c for c in profile.comments if f": {device} (" in c)


def test_the_inventory(results):
    devices = json.loads((results / "devices.json").read_text())["devices"]
    assert [(d["name"], d["bus"]) for d in devices] == [
        ("nvidia-0", "0000:00:0a.0"),
        ("nvidia-1", "0000:00:0b.0"),
        ("tpu-0", "0000:00:0c.0"),
        ("vgem-0", "vgem"),
        ("virtio_gpu-0", "0000:00:08.0"),
        ("virtio_gpu-1", "0000:00:09.0"),
    ]
    assert (devices[0]["model"], devices[0]["nodes"]) == ("NVIDIA Imitation", ["/dev/nvidia1"])
    assert re.fullmatch(r"/dev/vfio/\d+", devices[2]["nodes"][0])


@pytest.mark.statistical
def test_drm_drivers(results):
    profile = load(results / "drm.pb.gz")
    assert_device(having(profile, "drm_ioctl", thread="version"), "virtio_gpu-0", "ioctl")
    assert_device(having(profile, "drm_ioctl", thread="feed"), "virtio_gpu-1", "ioctl")
    # The kernel finds a fault's mapping only if that takes no waiting.
    faults = having(profile, "drm_gem_shmem_fault")
    assert_device([s for s in faults if s.labels["device"] != "cpu"], "vgem-0", "fault", least=10)
    assert_device(having(profile, thread="plain"), "cpu")
    work = having(profile, "virtio_gpu_dequeue_ctrl_func")
    assert_share(work, lambda s: s.labels["device"] == "virtio_gpu-1", 0.9, least=3)
    assert_share(having(profile, "drm_ioctl"), lambda s: s.is_whole, 0.99)


@pytest.mark.statistical
def test_what_appears_during_a_run(results):
    profile = load(results / "late.pb.gz")
    assert_device(having(profile, "for_minor_0", "interrupt_thread"), MINOR_0, "irq")
    assert_device(having(profile, "for_minor_1", "interrupt_thread"), MINOR_1, "irq")
    assert_device(having(profile, "for_no_gpu"), MINOR_0, "only-device")
    assert "Device 2 of 6: nvidia-0 (NVIDIA Imitation, 0000:00:0a.0)" in comment(profile, MINOR_1)


@pytest.mark.statistical
def test_each_rank_on_the_whole_host(results):
    profile = load(results / "host.pb.gz")
    assert_device(having(profile, "for_minor_0", "gpu_ioctl"), MINOR_0, "ioctl")
    assert_device(having(profile, "for_minor_1", "gpu_mmap"), MINOR_1, "mmap")
    faults = having(profile, "for_minor_1", "gpu_fault")
    assert_share(faults, lambda s: s.labels["device_evidence"] == "fault", 0.8, least=30)
    assert {s.labels["device"] for s in faults} <= {MINOR_1, "nvidia-shared"}
    assert_device(having(profile, "interrupt_thread"), MINOR_0, "irq")
    assert_device(having(profile, "for_minor_0", "gpu_work"), MINOR_0, "work-item")
    assert_device(having(profile, "for_minor_1", "gpu_work"), MINOR_1, "work-item")
    assert_device(having(profile, "for_no_gpu"), "nvidia-shared", "ioctl")
    # How the library's time splits between its own code and libc's depends on the emulator's host.
    library = having(profile, "vendor_spin") + having(profile, "vendor_clear")
    assert_device(library, "nvidia-shared", "library")
    assert_device(having(profile, "called_back") + having(profile, thread="plain"), "cpu")


@pytest.mark.statistical
def test_a_process_has_the_threads_that_serve_it_and_no_others(results):
    profile = load(results / "process.pb.gz")
    assert_device(having(profile, "for_minor_1", thread="nv_queue"), "nvidia-shared")
    assert not having(profile, "for_minor_0")
    kernel_threads = [s for s in profile.samples if s.labels["comm"] != "accelerated"]
    assert "cpu" not in {s.labels["device"] for s in kernel_threads}
    assert load(results / "alone.pb.gz").labels("comm") == {"accelerated"}


@pytest.mark.statistical
def test_an_interrupt_does_not_inherit_the_call_that_it_interrupts(results):
    profile = load(results / "process.pb.gz")
    assert count([s for s in profile.within("timer_fired") if "gpu_ioctl" in s.names]) > 10
    assert_device(profile.within("timer_fired"), "nvidia-shared", "module")
    assert_device(having(profile, "timer_work"), "nvidia-shared", "module")


@pytest.mark.statistical
def test_waits_in_a_driver(results):
    profile = load(results / "process.pb.gz")
    waits = [s for s in profile.within("gpu_ioctl") if s.values["off_cpu"]]
    assert all(s.is_whole and s.has("run_job", "request") for s in waits)
    by_reason = {}
    for s in waits:
        key = s.labels["thread"], s.labels["device"], s.labels["device_evidence"]
        by_reason[key] = by_reason.get(key, 0) + s.values["off_cpu"]
    whole_time = profile.message.duration_nanos
    assert by_reason["hang", MINOR_1, "ioctl"] == whole_time
    assert by_reason["nap", MINOR_1, "ioctl"] == approx(whole_time, rel=0.2)
    assert by_reason["nap", MINOR_1, "process-device"] == approx(whole_time, rel=0.2)
    assert {s.names[0] for s in waits if s.labels["thread"] == "nap"} >= {"__schedule"}
    assert profile.total(lambda s: s.labels["comm"] != "accelerated", of="off_cpu") == 0


def test_a_job_that_hangs_with_its_memory_locked(results):
    (stuck,) = load(results / "stalled.pb.gz").within("gpu_mmap")
    assert (stuck.labels["device"], stuck.names[-1]) == (MINOR_0, "[incomplete: memory is locked]")


@pytest.mark.statistical
def test_the_one_device_that_a_process_uses(results):
    mapped, context, hung = (load(results / f"{n}.pb.gz") for n in ("mapped", "context", "hung"))
    assert_inferred(having(mapped, "for_no_gpu") + having(mapped, "vendor_spin"), MINOR_1, 0.3)
    assert_device(having(hung, "for_no_gpu"), "nvidia-shared", "ioctl")
    # An emulated ctprof is slow to begin, and NVML takes a moment to answer.
    assert_inferred(having(context, "for_no_gpu"), MINOR_0, share=0.3)


@pytest.mark.statistical
def test_how_busy_the_devices_were(results):
    mapped, context, hung = (load(results / f"{n}.pb.gz") for n in ("mapped", "context", "hung"))
    assert comment(context, MINOR_0).endswith(", 70% busy")
    assert comment(mapped, MINOR_0).endswith(", 40% busy")
    assert "busy" not in comment(hung, MINOR_0)
    assert int(re.search(r"(\d+)% busy", comment(context, MINOR_1))[1]) == approx(25, abs=2)
    assert re.search(rf"\n  {MINOR_0} .* 70%  NVIDIA", Path(results / "context.log").read_text())


@pytest.fixture(scope="module")
def agent_windows(results):
    return windows(results / "windows")


@pytest.mark.statistical
def test_the_agent_sees_the_whole_host_and_its_devices(agent_windows):
    samples = [sample for profile in agent_windows for sample in profile.samples]
    assert_device([s for p in agent_windows for s in having(p, "gpu_ioctl")], MINOR_0, "ioctl")
    assert any(not s.user_functions and s.labels["comm"].startswith("k") for s in samples)
    assert {s.labels["cgroup"] for s in samples} == {"/"}


@pytest.mark.statistical
@pytest.mark.parametrize("name", ["first", "second"])
def test_the_agent_follows_a_cpu_that_comes_on_line(agent_windows, name):
    samples = [
        s for p in agent_windows for s in p.samples if s.labels["comm"] == name and s.user_functions
    ]
    assert_share(samples, lambda s: s.labels["cpu"] == 1 and s.is_whole, 0.9, least=40)


def test_clock_steps_cost_no_window(results, agent_windows):
    starts = sorted(profile.message.time_nanos / 1e9 for profile in agent_windows)
    ahead = [start for start in starts if start > starts[0] + 86400]
    assert 1 <= len(ahead) <= len(starts) - 8
    durations = [profile.message.duration_nanos for profile in agent_windows]
    assert sum(duration % (2 * 10**9) != 0 for duration in durations) == 1
    assert "lost" not in (results / "agent.log").read_text()
