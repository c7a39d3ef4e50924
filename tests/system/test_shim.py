"""The shim's core: which launches get a marker, and that it does no harm to its process."""

import fcntl
import os
import random
import signal
import socket
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from imitation import cuda_program
from shim_reader import ALWAYS_MARK, ASLEEP, AWAKE, CUDA, LOADED, OPENCL, Channel, job
from support import NOBODY, build, run, wait_until


@pytest.fixture
def program(programs):
    return cuda_program(programs)


def shim_thread(pid):
    def threads():
        names = Path(f"/proc/{pid}/task").glob("*/comm")
        return [name.parent for name in names if name.read_text() == "ctprof-gpu\n"]

    wait_until(threads, "the shim's thread")
    (thread,) = threads()
    return thread


def status(thread, field):
    return (thread / "status").read_text().split(f"\n{field}:")[1].split()[0]


@pytest.mark.unprivileged
def test_asleep_its_thread_never_runs_and_takes_no_signal(program):
    with job(program, recorded=False) as target:
        target.do("start")
        thread, channel = shim_thread(target.pid), Channel.of(target.pid)
        channel.lease()
        channel.end_lease()
        wait_until(lambda: status(thread, "State") == "S", "the thread to sleep")
        switches = status(thread, "voluntary_ctxt_switches")
        for step in ("launch 1000", "sleep 300"):
            target.do(step)
        assert status(thread, "voluntary_ctxt_switches") == switches
        blocked = int(status(thread, "SigBlk"), 16)
        open_to = {s for s in signal.valid_signals() if not blocked >> (s - 1) & 1}
        assert open_to == {signal.SIGKILL, signal.SIGSTOP}
        assert channel.header.launches == 0
        target.end()


@pytest.mark.unprivileged
def test_the_channel_is_sealed_and_outlives_its_process(program):
    with job(program) as target:
        for step in ("start", "launch 5"):
            target.do(step)
        channel = target.announced()
        with Channel.links(target.pid)[0].open("r+b") as file:
            seals = fcntl.fcntl(file, fcntl.F_GET_SEALS)
            assert seals & 7 == fcntl.F_SEAL_SEAL | fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW
        channel.flush()
    assert channel.names() == ["tiny"] * 5
    assert channel.header.clock_offset_ns == pytest.approx(
        time.time_ns() - time.monotonic_ns(), abs=1e9
    )


@pytest.mark.unprivileged
def test_markers_follow_the_chance_and_no_pattern(program):
    with job(program) as target:
        target.do("start")
        channel = target.announced()
        channel.header.chances[:] = [ALWAYS_MARK // 128] * 4096
        target.do("launch 38400")
        target.end()
    marked = [i for i, r in enumerate(sorted(channel.records(), key=launch_id)) if r.is_marked]
    assert marked[0] == 0 and 240 < len(marked) < 360  # six deviations
    assert all(30 < count < 120 for count in Counter(i % 4 for i in marked).values())


def launch_id(record):
    return record.launch_id


@pytest.mark.unprivileged
def test_markers_are_capped_but_a_new_kernel_gets_one(program):
    with job(program, "start", "launch 50000", "long 1", "synchronize") as target:
        target.end()
        records = sorted(target.announced().records(), key=launch_id)
    seconds = (records[-1].launch_ns - records[0].launch_ns) / 1e9
    assert 400 <= sum(r.is_marked for r in records) <= 501 + 2500 * seconds
    assert records[-1].is_marked


@pytest.mark.unprivileged
@pytest.mark.parametrize("api", ["cuda", "opencl"])
def test_leases_may_begin_and_end_amid_launches(program, api):
    if api == "opencl":
        program = build("opencl_steps.c", "-pthread", "-lOpenCL")
    with job(program, recorded=False) as target:
        for step in ("start", "launch 1"):
            target.do(step)
        channel = Channel.of(target.pid)
        with ThreadPoolExecutor() as pool:
            while channel.header.head < 4000:
                launching = pool.submit(target.do, "threads 1000")
                while not launching.done():
                    channel.lease()
                    channel.end_lease()
                launching.result()
        target.end()
    matched = [r for r in channel.records() if r.launch_id]
    assert len({r.launch_id for r in matched}) == len(matched) <= channel.header.launches
    assert all(0 < r.launch_ns <= r.start_ns <= r.end_ns for r in matched)


@pytest.mark.unprivileged
def test_it_can_do_without_prctl(program):
    steps = ["forbid_prctl", "start", "launch 10"]
    with job(program, *steps, CTPROF_GPU_STACKS=0) as target:
        target.end()
        assert [r.is_marked for r in target.announced().records()] == [0] * 10


@pytest.mark.unprivileged
def test_a_reader_may_overwrite_all_of_the_channel(program):
    noise = random.Random(1)
    with job(program) as target:
        target.do("start")
        channel = target.announced()
        for fill in (b"\xff", b"\0", *(noise.randbytes(4099) for _ in range(4))):
            size = len(channel.memory)
            channel.memory[:] = (fill * (size // len(fill) + 1))[:size]
            channel.wake()
            for step in ("train 1", "threads 500", "long_name 100", "fork sleep 0"):
                target.do(step)
        channel.header.flushes_asked = 0
        channel.lease()
        channel.end_lease()
        assert target.do("cupti_in_use") == "0"
        target.end()


@pytest.mark.unprivileged
def test_descriptors_that_the_application_has_closed_stay_its_own(program):
    steps = ["start", "close_all 20", "fork count_open 20", "launch 5", "count_open 20"]
    with job(program, *steps) as target:
        assert target.end().split() == ["20", "20"]
        assert target.announced().names() == ["tiny"] * 5


@pytest.mark.unprivileged
def test_a_closed_standard_stream_stays_closed(program):
    with job("sh", "-c", f"exec {program} start 'launch 5' totals >&-") as target:
        target.end()
        channel = target.announced()
    assert channel.memory[:8] == b"prof-gpu" and channel.header.head == 5


@pytest.mark.unprivileged
@pytest.mark.parametrize(
    "limit", ["--fsize=100000", "--nofile=4", "--as=24000000", "--as=90000000"]
)
def test_the_process_runs_as_ever_if_the_shim_lacks_something(program, limit):
    with job("prlimit", limit, program, "start", "train 2", "cupti_in_use") as target:
        assert target.end().split() == ["0"]


def test_another_users_socket_is_not_told(program):
    name = f"ctprof-test-{os.getpid()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(f"\0{name}")
        os.seteuid(NOBODY)
        try:
            listener.listen()
        finally:
            os.seteuid(0)
        with job(program, recorded=False, CTPROF_GPU_RECORDER=name) as target:
            target.do("start")
            assert Channel.of(target.pid).state(CUDA) == (ASLEEP, 0)
            with listener.accept()[0] as connection:
                assert connection.recv(4) == b""


@pytest.mark.unprivileged
def test_a_recorder_that_does_not_answer_holds_up_nothing(program):
    name = f"ctprof-test-{os.getpid()}"
    variables = os.environ | LOADED | {"CTPROF_GPU_RECORDER": name}
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(f"\0{name}")
        listener.listen(0)
        uses = [run(program, "start", "cupti_in_use", env=variables).stdout.strip() for _ in "ab"]
    assert uses[0] != "0" and uses[1] == "0", "the second finds the queue full, and sleeps"


@pytest.mark.unprivileged
def test_both_apis_share_a_channel_and_the_loader_may_be_closed(program):
    with job(program) as target:
        for step in ("start", "visit_opencl", "launch 5"):
            target.do(step)
        channel = target.announced()
        channel.flush()
        assert channel.state(CUDA) == channel.state(OPENCL) == (AWAKE, 0)
        assert "libOpenCL" in Path(f"/proc/{target.pid}/maps").read_text()
        assert len(Channel.links(target.pid)) == 1 and shim_thread(target.pid)
        target.end()
