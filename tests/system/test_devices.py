"""Devices on any kernel: a driver's row makes accelerators of /dev/zero and /dev/urandom."""

import json
import os
import re
import sys
from pathlib import Path

import pytest
from support import (
    CTPROF,
    assert_device,
    assert_inferred,
    assert_share,
    ctprof,
    load,
    pprof,
    record,
    running,
    wait_until_sampling,
)

ROW = """
# Each node is a device.
[toy]
nodes = /dev/urandom, zero
shared-nodes = full
libraries = libcuda.so*
threads = cuda-EvtHandlr
"""
RANDOM, ZERO = "toy-0", "toy-1"


@pytest.fixture
def toy():
    Path("toy.conf").write_text(ROW)
    return "--drivers", "toy.conf"


def in_thread(profile, name):
    return [s for s in profile.samples if s.labels["thread"] == name]


def calls(profile, function):
    return [s for s in profile.within(function) if "softirq" not in str(s.names)]


@pytest.mark.statistical
def test_calls_go_to_their_node_and_other_code_to_the_cpu(toy, accelerated):
    jobs = ["read:/dev/zero", "read:/dev/urandom", "read:/dev/full", "plain"]
    profile = record(*toy, "--per-device", "deep/split/", "--", accelerated, 1, *jobs)
    assert_device(calls(profile, "get_random_bytes_user"), RANDOM, "read-write")
    assert_device(in_thread(profile, "plain"), "cpu")
    assert {s.labels.get("device_evidence") for s in in_thread(profile, "plain")} == {None}
    assert {ZERO, "toy-shared"} < profile.labels("device")

    devices = [c for c in profile.comments if re.match(r"(# )?Device \d+ of \d+: (cpu|toy)", c)]
    on_zero = profile.total(lambda s: s.labels["device"] == ZERO)
    assert len(devices) == 3 and f"{ZERO} (toy, /dev/zero): {on_zero} samples" in devices[2]
    assert any(c.startswith("Unassigned: toy-shared (") for c in profile.comments)
    assert re.search(rf"\n  {ZERO} +{on_zero} +[\d.]+ s +- +toy, /dev/zero\n", profile.stderr)
    assert "read_node" in pprof("-top", f"-tagfocus=device=^{ZERO}$", "out.pb.gz")

    parts = {f.name: load(f) for f in Path("deep/split").iterdir()}
    assert sum(part.total() for part in parts.values()) == profile.total() and len(parts) == 4
    for name, part in parts.items():
        (device,) = part.labels("device")
        assert re.fullmatch(rf"{device}_\d{{14}}\.pb\.gz", name)
        assert [c for c in part.comments if " samples, " in c] == [
            c for c in profile.comments if f": {device} (" in c
        ]


@pytest.mark.statistical
@pytest.mark.parametrize("held", [[], ["zero"], ["zero", "urandom"]])
def test_libraries_and_named_threads(toy, accelerated, held):
    jobs = [f"open:/dev/{name}" for name in held]
    profile = record(*toy, "--", accelerated, 1.2, *jobs, "library", "cuda-EvtHandlr")

    def in_user_mode(*functions):
        found = [s for name in functions for s in profile.within(name)]
        return [s for s in found if not s.locations[0].in_kernel]

    library, named = in_user_mode("vendor_spin", "vendor_clear"), in_user_mode("plain")
    assert_device(profile.within("called_back"), "cpu")
    assert any("libc" in s.locations[0].file for s in in_user_mode("vendor_clear"))
    if len(held) == 1:
        assert_inferred(library, ZERO)
        assert_inferred([s for s in named if s.labels["device"] != "cpu"], ZERO)
    else:
        assert_device(library, "toy-shared", "library")
        assert_share(named, lambda s: s.labels["device"] == ("toy-shared" if held else "cpu"), 0.8)


def test_a_process_that_changes_devices_is_never_put_on_the_wrong_one(toy):
    script = """if True:
        import os, time
        shared = os.open("/dev/full", os.O_RDONLY)
        for name in ["urandom", "zero"] * 3:
            with open(f"/dev/{name}"), open("/proc/self/comm", "wb", 0) as comm:
                comm.write(name.encode())
                until = time.monotonic() + 0.4
                while time.monotonic() < until:
                    os.read(shared, 1 << 20)
                comm.write(b"between")
    """
    profile = record(*toy, "--", sys.executable, "-c", script)
    for name, device in (("urandom", RANDOM), ("zero", ZERO)):
        on_node = [s for s in in_thread(profile, name) if s.labels["device"] != "cpu"]
        assert_inferred(on_node, device, share=0.3)


def test_a_device_without_samples_gets_no_file(toy, chain):
    profile = record(*toy, "--per-device", "split", "--", chain, 0.2)
    assert [f.name[:4] for f in Path("split").iterdir()] == ["cpu_"]
    assert f"{ZERO} has no samples, and gets no file." in profile.stderr
    assert any(re.match(rf"# Device \d+ of \d+: {ZERO} ", c) for c in profile.comments)


def test_a_bad_folder_is_refused_before_the_command_runs():
    Path("file").touch()
    done = ctprof("record", "--per-device", "file", "--", "touch", "ran", status=1)
    assert "file is not a folder" in done.stderr and not Path("ran").exists()


def hooks(pid):
    links = "".join(path.read_text() for path in Path(f"/proc/{pid}/fdinfo").iterdir())
    return set(re.findall(r"tp_name:\s+(\w+)", links))


def test_nothing_is_hooked_without_an_accelerator(toy, chain):
    hidden = "/sys/bus/pci /sys/class/drm /sys/class/accel /proc/driver"
    script = f'for f in {hidden}; do [ ! -d $f ] || mount -t tmpfs none $f; done; exec "$@"'
    found = []
    for options in ((), toy):
        bare = ["unshare", "--mount", "sh", "-c", script, "sh"]
        with running(*bare, CTPROF, "record", *options, "--", chain, 30) as tool:
            wait_until_sampling(tool.pid)
            found.append(hooks(tool.pid))
    assert {"workqueue_queue_work", "irq_handler_entry", "page_fault_user"} <= found[1] - found[0]
    assert "sched_process_exit" not in found[0] | found[1]


@pytest.mark.parametrize(
    "variables, rank",
    [
        ({"SLURM_PROCID": "0"}, 0),
        ({"SLURM_PROCID": "1", "OMPI_COMM_WORLD_RANK": "12"}, 12),
        ({"SLURM_PROCID": "1", "RANK": "7", "LOCAL_RANK": "3"}, 7),
        ({"RANK": "hunter2", "MY_RANK": "4"}, None),
    ],
)
def test_the_rank_and_nothing_else_of_the_environment(chain, variables, rank):
    settings = [f"{name}={value}" for name, value in variables.items()]
    profile = record("--", "env", "TOKEN=hunter2", *settings, chain, 0.2)
    assert {s.labels.get("rank") for s in profile.within("inner")} == {rank}
    assert not any("hunter2" in text for text in profile.strings)


@pytest.mark.unprivileged
def test_the_list(toy):
    for name, files in {
        "sys/bus/pci/devices/0000:3b:00.0": {"vendor": "0x10de", "class": "0x030200"},
        "sys/bus/pci/devices/0000:5e:00.0": {"vendor": "0x1ae0", "device": "0x0063"},
        "proc/driver/nvidia/gpus/0000:3b:00.0": {
            "information": "Model: \tA\033[2J\nDevice Minor: 3"
        },
    }.items():
        Path(name).mkdir(parents=True)
        for file, text in files.items():
            Path(name, file).write_text(text + "\n")
    os.symlink("../nvidia", "sys/bus/pci/devices/0000:3b:00.0/driver")
    done = ctprof("devices", "--root", ".")
    assert done.stdout.splitlines()[1].split() == [
        "nvidia-0",
        "0000:3b:00.0",
        r"A\x1b[2J",
        "/dev/nvidia3",
    ]
    assert done.stderr == "0000:5e:00.0 (Google TPU v5e) has no driver, and is left out.\n"
    assert json.loads(ctprof("devices", "--root", ".", "--json").stdout)["devices"] == [
        {
            "name": "nvidia-0",
            "driver": "nvidia",
            "bus": "0000:3b:00.0",
            "model": "A\033[2J",
            "nodes": ["/dev/nvidia3"],
        }
    ]
    os.remove("sys/bus/pci/devices/0000:3b:00.0/driver")
    assert json.loads(ctprof("devices", "--root", ".", "--json").stdout) == {"devices": []}
    assert "No accelerators" in ctprof("devices", "--root", ".").stderr


@pytest.mark.unprivileged
@pytest.mark.parametrize(
    "text, message",
    [
        (b"nodes = a", "line 1: nodes comes before any [NAME]"),
        (b"[a]\n\nnode = a", 'line 3: there is no key "node"'),
        (b"[a b]", "line 1: a driver's name"),
        (b"[cpu]", "line 1: a driver's name"),
        (b"[a]\nnodes", 'line 2: "nodes" is neither'),
        (b"[a]\nlibraries = /usr/lib/x.so", "the name alone"),
        (b"[a]\nworkqueues = a#-#", "more than one #"),
        ("[a]".encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_a_bad_drivers_file(text, message):
    Path("bad.conf").write_bytes(text)
    said = ctprof("devices", "--drivers", "bad.conf", status=1).stderr
    assert "bad.conf" in said and message in said


@pytest.mark.unprivileged
def test_a_drivers_file_from_another_editor(toy):
    text = ROW.replace("nodes = /dev/urandom, zero", 'Nodes =\xa0"/dev/urandom", zero  # both')
    Path("other.conf").write_text("\ufeff" + text.strip().replace("\n", " \r\n"))
    listed = ctprof("devices", "--drivers", "other.conf").stdout
    assert listed == ctprof("devices", *toy).stdout and ZERO in listed
