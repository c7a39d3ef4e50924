"""The shim's OpenCL layer on PoCL, as its channel shows it."""

import time
from collections import Counter

import pytest
from shim_reader import ASLEEP, AWAKE, OPENCL, Channel, job
from support import build, run

pytestmark = pytest.mark.unprivileged


@pytest.fixture(scope="module")
def program(programs):
    return build("opencl_steps.c", "-pthread", "-lOpenCL", name=programs / "opencl_steps")


def test_operations_have_their_launch_device_and_time(program):
    with job(program, POCL_DEVICES="pthread basic") as target:
        target.do("start 20000")
        channel = target.announced()
        before = time.monotonic_ns()
        target.do("launch 50")
        truth = int(target.do("timed 20"))
        after = time.monotonic_ns()
        target.end()
    records = channel.records()
    assert channel.names() == ["stir"] * 70 and channel.losses() == (0, 0, 0)
    assert all(before < r.launch_ns <= r.start_ns <= r.end_ns < after for r in records)
    assert {(r.tid, r.is_marked) for r in records} == {(target.pid, 1)}
    assert len({r.launch_id for r in records}) == channel.header.launches == 70
    assert sum(r.end_ns - r.start_ns for r in records[50:]) == truth
    places = Counter((channel.header.devices[r.device].ordinal, r.stream) for r in records)
    assert places == {(0, 1): 50, (1, 2): 20}
    assert all(channel.header.devices[i].model for i in range(2))


def test_every_command_counts_and_gives_its_result(program):
    with job(program, "start 3", "every_command") as target:
        assert target.end() == run(program, "start 3", "every_command").stdout
        channel = target.announced()
    copies = {"Memcpy HtoD": 3, "Memcpy DtoH": 3, "Memcpy DtoD": 5, "Memcpy SVM": 1, "Memset": 3}
    others = {"stir": 1, "Native kernel": 1, "Migrate": 2, "Map": 3, "Unmap": 3}
    assert Counter(channel.names()) == copies | others and channel.losses() == (0, 0, 0)


@pytest.mark.parametrize("recorded", [False, True])
def test_the_application_sees_its_own_queues_and_errors(program, recorded):
    with job(program, "start", "describe", recorded=recorded) as target:
        assert target.end() == run(program, "start", "describe").stdout
        assert not recorded or target.announced().names() == ["stir"] * 10


def test_it_records_only_during_a_lease(program):
    with job(program, recorded=False) as target:
        target.do("start")
        channel = Channel.of(target.pid)
        for total in (5, 10):
            target.do("launch 100")
            assert channel.state(OPENCL) == (ASLEEP, 0)
            channel.lease()
            assert channel.state(OPENCL) == (AWAKE, 0)
            target.do("poll 5")
            channel.flush()
            assert channel.header.head == channel.header.launches == total
            channel.end_lease()
        target.end()


@pytest.mark.parametrize(
    "steps",
    [
        ["poll 30"],
        ["launch 10", "at_exit launch 20"],
        ["at_exit launch 30"],
        ["launch 30", "_exit 0"],
    ],
    ids=", ".join,
)
def test_nothing_that_was_waited_for_is_lost_at_the_end(program, steps):
    with job(program, "start", *steps) as target:
        target.end()
        assert target.announced().names() == ["stir"] * 30


def test_threads_launch_at_once(program):
    with job(program, "start", "threads 1000") as target:
        target.end()
        records = target.announced().records()
    assert len({r.launch_id for r in records}) == 4000
    assert list(Counter((r.tid, r.stream) for r in records).values()) == [1000] * 4


def test_a_deep_queue_is_kept(program):
    with job(program) as target:
        target.do("start")
        channel = target.announced()
        for step in ("close_gate", "launch 17000"):
            target.do(step)
        channel.flush()
        assert channel.header.head == 0
        target.do("open_gate 0")
        target.end()
    assert channel.header.head == 17000 and channel.losses() == (0, 0, 0)


def test_a_forked_child_gets_a_channel_of_its_own(program):
    """This device has no threads, and so works in a child."""
    steps = ["start", "launch 3", "fork sleep 0", "fork rare 5", "launch 4"]
    with job(program, *steps, POCL_DEVICES="basic") as target:
        target.end()
        parent, child = target.announced(), target.announced()
    assert parent.names() == ["stir"] * 7 and child.names() == ["rare"] * 5
    assert target.pid not in {r.tid for r in child.records()}
    assert len({r.class_ for r in child.records()}) == 1
    assert child.header.devices[0].model == parent.header.devices[0].model


def test_launch_ids_stay_unique_across_an_exec(program):
    with job(program, "start", "launch 3", "exec launch 4") as target:
        target.end()
        records = target.announced().records() + target.announced().records()
    assert len({r.launch_id for r in records}) == 7
