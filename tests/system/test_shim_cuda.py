"""The shim's CUPTI front end on the imitation of CUDA, as its channel shows it."""

import json
import time
from collections import Counter
from pathlib import Path

import pytest
from imitation import build_cupti, cuda_program
from shim_reader import (
    ASLEEP,
    AWAKE,
    CALL_FAILED,
    CUDA,
    NO_LIBRARY,
    TAKEN,
    TAKEN_OVER,
    Channel,
    job,
)
from support import build, wait_until

pytestmark = pytest.mark.unprivileged


@pytest.fixture
def program(programs):
    return cuda_program(programs)


@pytest.fixture
def awake(program):
    """A job that has started, and its channel."""
    with job(program) as target:
        target.do("start")
        channel = target.announced()
        yield target, channel
        target.end()


def finished(program, *steps, **variables):
    with job(program, "start", *steps, **variables) as target:
        target.end()
        return target.announced()


def test_every_operation_has_its_time_name_and_launch(program):
    before = time.monotonic_ns()
    with job(program, "start", "capture 3", "train 10", "totals") as target:
        truth = json.loads(target.end())
        channel = target.announced()
    records = channel.records()
    assert len(records) == truth.pop("operations") and channel.losses() == (0, 0, 0)
    assert sum(r.end_ns - r.start_ns for r in records) == sum(truth.values())
    assert all(before < r.launch_ns <= r.start_ns < time.monotonic_ns() for r in records)
    assert {r.tid for r in records} == {target.pid}
    assert Counter(channel.names()) == {
        "_Z4gemmIfEvPT_i": 20,
        "node": 30,
        "ncclDevKernel_AllReduce_Sum_f32_RING_LL": 10,
        "Memcpy HtoD (Pinned -> Device)": 10,
        "Memcpy DtoH (Device -> Pageable)": 10,
        "Memcpy PtoP (Device -> Device)": 10,
        "Memset (Device)": 20,
    }
    assert len({r.name for r in records}) == 7, "each name is written once"
    assert Counter(Counter(r.launch_id for r in records).values()) == {1: 70, 4: 10}


def test_each_way_to_launch_counts_and_names_its_device(program):
    channel = finished(program, "every_call")
    records = channel.records()
    devices = [channel.header.devices[r.device] for r in records]
    assert channel.header.launches == 4 and channel.losses() == (0, 0, 0)
    assert len({r.class_ for r in records}) == 1
    assert [r.stream for r in records] == [7, 7, 13, 21]
    assert [(d.ordinal, d.bus, d.model) for d in devices[2:]] == [
        (0, b"00f0:3a:00.0", b"Imitation 0"),
        (1, b"00f0:3b:00.0", b"Imitation 1"),
    ]
    assert devices[3].uuid == b"a1a1a1a1-a1a1-a1a1-a1a1-a1a1a1a1a1a1"


def test_threads_fill_many_buffers_while_ids_wrap(program):
    channel = finished(program, "threads 20000", IMITATION_FIRST_ID=2**32 - 30000)
    records = channel.records()
    # The id 0 means none.
    assert len(records) == 80000 and channel.losses() == (0, 0, 1)
    assert len({r.launch_id for r in records}) == 80000
    assert all(r.tid == r.stream for r in records if r.launch_id)


def test_a_long_name_is_cut(program):
    channel = finished(program, "long_name 6000", "long_name 20000", "synchronize")
    assert list(map(len, channel.names())) == [6000, 16383]


def test_every_loss_is_counted(program):
    faults = ["untimed 2", "reversed 3", "dropped 4", "uncorrelated 5"]
    steps = [step for fault in faults for step in (fault, "launch 10")]
    channel = finished(program, *steps, "long 60000")
    assert channel.losses() == (4, 2 + 3 + 1, 5) and channel.header.head == 31
    assert sum((r.launch_id, r.launch_ns, r.tid) == (0, 0, 0) for r in channel.records()) == 5


def test_late_records_come_unasked_and_find_their_launches(awake):
    target, channel = awake
    for step in ("long 2500", "launch 3000"):
        target.do(step)
    states = set()
    wait_until(lambda: states.add(channel.state(CUDA)) or channel.header.head == 3001, "records")
    assert channel.losses() == (0, 0, 0) and states == {(AWAKE, 0)}


def test_captures_and_failed_launches_are_no_sign_of_another_profiler(awake):
    target, channel = awake
    for step in ("capture 50", "fail"):
        target.do(step)
    channel.flush()
    assert channel.state(CUDA) == (AWAKE, 0) and channel.losses() == (0, 0, 0)
    assert channel.header.head == 0


def test_launches_during_a_slow_flush_are_no_sign_of_another_profiler(program):
    with job(program, "start", "paced 1000", IMITATION_FLUSH_MS=40) as target:
        channel = target.announced()
        wait_until(lambda: channel.header.launches, "a launch")
        while channel.header.launches < 12000:
            channel.flush()
            assert channel.state(CUDA) == (AWAKE, 0)
        target.end()
    assert channel.header.dropped == 0


def test_cupti_is_free_before_and_after_a_lease(program):
    with job(program, recorded=False) as target:
        for step in ("start", "capture 2"):
            target.do(step)
        channel = Channel.of(target.pid)
        for total in (6, 12):
            target.do("launch 100")
            assert target.do("cupti_in_use") == "0" and channel.state(CUDA) == (ASLEEP, 0)
            channel.lease()
            assert target.do("other_subscribes 1") == "39"
            for step in ("replay 2", "synchronize"):
                target.do(step)
            channel.end_lease()
            assert channel.header.head == total and channel.losses() == (0, 0, 0)
        assert target.do("other_subscribes 1") == "0"
        target.end()


def test_a_profiler_that_holds_cupti_is_left_alone(program):
    with job(program, recorded=False) as target:
        for step in ("start", "other_subscribes 1", "other_takes_buffers"):
            target.do(step)
        channel = Channel.of(target.pid)
        channel.lease()
        target.do("launch 10")
        assert channel.state(CUDA) == (TAKEN, 39)
        channel.end_lease()
        target.do("launch 10")
        assert target.do("other_counts") == "20" and channel.header.head == 0
        target.do("other_subscribes 0")
        channel.lease()
        target.do("launch 10")
        target.end()
        assert channel.header.head == 10


@pytest.mark.parametrize("steps", [[], ["other_sets_clock"]], ids=["buffers", "and clock"])
def test_a_profiler_that_takes_over_is_reported_and_goes_on(awake, steps):
    target, channel = awake
    target.do("launch 5")
    channel.flush()
    for step in (*steps, "other_takes_buffers", "launch 1"):
        target.do(step)
    channel.flush()
    assert channel.state(CUDA) == (TAKEN_OVER, 0)
    dropped = channel.header.dropped
    target.do("launch 10")
    channel.end_lease()
    assert channel.header.dropped == dropped + 10
    target.do("launch 10")
    assert target.do("other_counts") == "21" and channel.header.head == 5


def test_no_record_by_another_clock_is_written(awake):
    target, channel = awake
    for step in ("other_sets_clock", "launch 10"):
        target.do(step)
    channel.flush()
    assert channel.state(CUDA) == (TAKEN_OVER, 0)
    channel.end_lease()
    channel.lease()
    assert channel.state(CUDA) == (TAKEN_OVER, 0) and channel.header.head == 0


def test_any_clock_that_counts_nanoseconds_will_do(program):
    with job(program, "other_sets_clock 1", "start", "launch 10") as target:
        target.end()
        records = target.announced().records()
    assert len(records) == 10 and all(0 <= r.start_ns - r.launch_ns < 1e9 for r in records)


def test_a_step_of_the_wall_clock_loses_only_what_was_under_way(program):
    with job(program) as target:
        for step in ("clock_behind 300000000", "start"):
            target.do(step)
        channel = target.announced()
        for step in ("long 60000", "clock_behind 0"):
            target.do(step)
        channel.flush()
        target.do("launch 10")
        target.end()
    assert channel.names() == ["tiny"] * 10 and channel.losses() == (0, 1, 0)
    assert all(r.launch_ns < r.start_ns < time.monotonic_ns() for r in channel.records())


@pytest.mark.parametrize(
    "setting, value, state",
    [
        ("SUBSCRIBE", 999, CALL_FAILED),
        ("ENABLE", 35, CALL_FAILED),
        ("VERSION", 17, NO_LIBRARY),
        ("VERSION", 140000, NO_LIBRARY),
    ],
)
def test_failures_are_reported_and_leave_nothing_enabled(program, setting, value, state):
    steps = ["start", "launch 5", "cupti_in_use"]
    with job(program, *steps, **{f"IMITATION_{setting}": value}) as target:
        assert target.end().split() == ["0"]
        channel = target.announced()
    assert channel.state(CUDA) == (state, value) and channel.header.head == 0


def test_cupti_is_found_beside_the_runtime_unless_it_is_too_new(programs):
    alone = cuda_program(programs, with_cupti=False)
    driver = programs / "imitation/libcuda.so.1"
    runtime = Path("nvidia/cuda_runtime/lib/libcudart.so.12").resolve()
    runtime.parent.mkdir(parents=True)
    build("-shared", "-xc", "/dev/null", name=runtime)
    if not Path("/usr/local/cuda").exists():
        assert finished(alone, LD_PRELOAD=runtime).state(CUDA) == (NO_LIBRARY, 0)
        build_cupti(runtime.with_name("libcupti.so.13"), driver, "-DTOO_NEW")
        assert finished(alone, LD_PRELOAD=runtime).state(CUDA) == (CALL_FAILED, 15)
    build_cupti(Path("nvidia/cuda_cupti/lib/libcupti.so.12"), driver)
    # That copy has ended by the last exit handler, and aborts if it is called then.
    channel = finished(alone, "launch 5", "at_exit launch 1", LD_PRELOAD=runtime)
    assert channel.names() == ["tiny"] * 5


def test_a_forked_child_leaves_cupti_and_the_channel_alone(program):
    channel = finished(program, "launch 5", "fork launch 3", "fork sleep 150", "launch 5")
    assert channel.header.head == channel.header.launches == 10


def test_what_a_late_exit_handler_waits_for_is_kept(program):
    assert finished(program, "launch 5", "at_exit launch 7").header.head == 12


def test_a_flush_that_hangs_holds_up_no_launch_and_no_exit(program):
    channel = finished(program, "sleep 150", "launch 5", "at_exit launch 1", IMITATION_HANG=1)
    assert channel.header.launches == 6
