"""What a profile holds, and what the real pprof makes of it."""

import os
import re
import socket
import time
from pathlib import Path

import pytest
from support import (
    CHAIN,
    DATA,
    UNTIL_SAMPLING,
    assert_chain,
    assert_share,
    build,
    build_id,
    ctprof,
    load,
    pprof,
    record,
    run,
    symbol_range,
)


@pytest.mark.statistical
def test_header_labels_and_comments(chain):
    before = time.time_ns()
    profile = record("-F", 500, "--", chain, 0.6, "a-secret-argument")
    header, text = profile.message, profile.strings
    assert profile.types == [("samples", "count"), ("cpu", "nanoseconds")]
    assert (text[header.default_sample_type], text[header.period_type.type]) == ("cpu", "cpu")
    assert header.period == 2_000_000
    assert before < header.time_nanos < header.time_nanos + header.duration_nanos < time.time_ns()
    assert profile.total(of="cpu") == profile.total() * header.period
    assert profile.total(of="cpu") / 1e9 == pytest.approx(float(profile.stdout), rel=0.15)
    assert {key for sample in profile.samples for key in sample.labels} == {
        *("pid", "tid", "comm", "thread", "program", "device")
    }
    assert profile.labels("device") == {"cpu"} and profile.labels("comm") == {"chain"}
    assert re.fullmatch(
        rf"Device 1 of 1: cpu \(.+\): {profile.total()} samples, [\d.]+ s", profile.comments[0]
    )
    assert {f"# Host: {socket.gethostname()}", "# Lost samples: 0"} < set(profile.comments)
    assert not any("secret" in string for string in text)
    stats = profile.stats
    assert stats["sampler"] == "bpf" and stats["lost"] == 0
    assert (
        stats["samples"]
        == profile.total()
        == stats["unwound_in_kernel"] + stats["unwound_in_user_space"]
    )


def test_addresses_are_the_linkers_on_a_stable_base():
    program = build("chain.c", "-fuse-ld=lld")
    one, other = record("--", program), record("--", program)
    assert one.mappings[0] == other.mappings[0]
    assert (one.mappings[0].file, one.mappings[0].build_id) == (str(program), build_id(program))
    assert one.mappings[0].start % 4096 == one.mappings[0].offset % 4096 == 0
    for location in one.locations:
        assert (
            not location.mapping
            or location.mapping.start <= location.address < location.mapping.limit
        )
    spans = sorted((mapping.start, mapping.limit) for mapping in one.mappings)
    assert all(lower[1] <= upper[0] for lower, upper in zip(spans, spans[1:]))
    (caller,) = {
        at.elf_address for at in one.locations if at.lines[-1].name == "middle" and at.lines[0].line
    }
    assert caller in symbol_range(program, "middle")
    call = re.search(r"call +\w+ <inner>\n +(\w+):", run("objdump", "-d", program).stdout)
    assert caller == int(call[1], 16) - 1


def test_kernel_addresses_hide_the_slide():
    profile = record("--", "dd", "if=/dev/urandom", "of=/dev/null", "bs=64k", "count=500")
    symbols = [line.split() for line in Path("/proc/kallsyms").read_text().splitlines()]
    address = {fields[2]: int(fields[0], 16) for fields in symbols}
    location = next(at for at in profile.locations if at.lines[0].name == "do_syscall_64")
    assert location.file == "[kernel.kallsyms]" and location.mapping.start == 0xFFFFFFFF81000000
    offset = (
        location.address - location.mapping.start - (address["do_syscall_64"] - address["_text"])
    )
    assert 0 <= offset < 8192


def test_a_bpf_program_that_is_unloaded_before_the_end(tasks):
    profile = record("-F", 4999, "--", tasks, "run_bpf_program")
    inside = [s for s in profile.samples if s.locations[0].file == "[kernel.bpf]"]
    assert_share(
        inside,
        lambda s: re.fullmatch(r"bpf_prog_\w{16}_long_sum", s.names[0]) and s.is_whole,
        0.95,
        50,
    )


def test_timeline(chain):
    cpu = min(os.sched_getaffinity(0))
    profile = record("--timeline", "--", "taskset", "-c", cpu, chain)
    start = profile.message.time_nanos
    assert len(profile.samples) == profile.total() == len(profile.labels("timestamp"))
    assert all(
        0 <= at - start <= profile.message.duration_nanos for at in profile.labels("timestamp")
    )
    assert {sample.labels["cpu"] for sample in profile.within("inner")} == {cpu}
    assert re.search(r"cpu:\[\d+ id\]", pprof("-raw", "out.pb.gz"))


def test_only_the_chosen_cpu(chain):
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        pytest.skip("this needs two CPUs")
    script = f"taskset -c {cpus[0]} {chain} & taskset -c {cpus[1]} {chain}; wait"
    profile = record("--timeline", "--cpu", cpus[1], "--", "sh", "-c", script)
    assert profile.labels("cpu") == {cpus[1]}
    assert_chain(profile, *CHAIN)


@pytest.mark.statistical
def test_delay_and_duration(chain, stacks):
    script = f"tool=$PPID; {stacks} leaf; {UNTIL_SAMPLING}; {chain} 1.5; exit 3"
    profile = record("--delay", "1.5s", "-d", "1000ms", "--", "sh", "-c", script, status=3)
    assert not profile.within("leaf")
    assert_chain(profile, *CHAIN)
    assert profile.total() <= 1100 and profile.message.duration_nanos >= 1e9
    assert "Waiting for sh" in profile.stderr


@pytest.mark.statistical
def test_several_events(tasks):
    profile = record(
        "-e", "faults,context-switches", "-e", "cpu-clock", "--", tasks, "fault_and_nap", 100000, 60
    )
    names = ["page-faults_samples", "page-faults", "context-switches_samples", "context-switches"]
    assert profile.types == [
        ("samples", "count"),
        ("cpu", "nanoseconds"),
        *((name, "count") for name in names),
    ]
    faults = profile.total(
        lambda s: s.is_whole and s.has("fault_and_nap", "touch_pages"), "page-faults"
    )
    assert faults == pytest.approx(100000, rel=0.3)
    assert profile.total(of="page-faults_samples") < 20000
    naps = profile.total(lambda s: s.is_whole and "take_naps" in s.names, "context-switches")
    assert 58 <= naps <= 70
    assert "-sample_index=page-faults" in profile.stderr
    assert "touch_pages" in pprof("-top", "-sample_index=page-faults", "out.pb.gz")


def test_a_hardware_event_works_or_is_refused_by_name(chain):
    done = ctprof("record", "-e", "cycles", "--", chain, status=None)
    if done.returncode == 0:
        assert load("ctprof.pb.gz").total(lambda s: s.has(*CHAIN), "cycles") > 1e7
    else:
        assert done.returncode == 1 and "cannot sample the event cycles" in done.stderr
        assert not done.stdout and not os.listdir()


@pytest.mark.statistical
def test_pprof_shows_it(chain):
    record("--", chain)
    top = pprof("-top", "out.pb.gz")
    assert "Type: cpu" in top and "Device 1 of 1: cpu" in top and "Host:" not in top
    assert re.search(r"\d\d(\.\d+)?%.* mix \(inline\)", top)
    assert "the hot line" in pprof("-list=mix", "out.pb.gz")


def test_the_first_released_format_still_opens():
    profile = load(DATA / "profile-1.pb.gz")
    assert_chain(profile, *CHAIN)
