"""The times that an agent keeps, and the window that it has not stored yet."""

import os
import time
from pathlib import Path

import pytest
from agents import SERVING, agent, await_windows, stored, storing, windows
from formats import EPOCH_NS, MS, convert, pprof_bytes, write
from support import ctprof, wait_until

EPOCH = EPOCH_NS // 10**9


def timed_folder(starts_ns, length_ns, padding=0):
    """Each window has a sample in each second, on another CPU. `padding` makes its file larger."""
    Path("agent").mkdir()
    for start in starts_ns:
        samples = [
            (["main", f"second_{n % 2}"], [1], {"timestamp": start + n * 1000 * MS + 1, "cpu": n})
            for n in range(length_ns // 10**9)
        ]
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(start // 10**9))
        contents = pprof_bytes(samples, time_nanos=start, duration_nanos=length_ns)
        # A gzip header may hold a comment.
        header = contents[:3] + b"\x10" + contents[4:10] + b"x" * padding + b"\0"
        write(f"agent/web-{stamp}.pb.gz", header + contents[10:])


@pytest.mark.statistical
@pytest.mark.parametrize(
    "options, has_times",
    [
        ([], True),
        (["--no-timeline"], False),
        (["--timeline=false"], False),
        (["--interval", "10000h"], False),
        (["--interval", "10000h", "--timeline"], True),
    ],
)
def test_times_are_kept_unless_refused_or_too_many(chain, options, has_times):
    with storing(*options) as running:
        running.run(chain, 0.2)
        running.stop()
    samples = [sample for window in windows() for sample in window.within("inner")]
    assert {"timestamp" in sample.labels for sample in samples} == {has_times}
    assert ("without the samples' times" in running.log) != has_times


@pytest.mark.unprivileged
def test_one_second():
    timed_folder([EPOCH_NS], 60_000 * MS)
    for until in EPOCH + 7, EPOCH + 8:
        (sample,) = convert("agent", "--since", EPOCH + 7, "--until", until).samples
        assert sample.labels["cpu"] == 7


@pytest.mark.unprivileged
def test_many_windows_are_read_without_their_times_but_cut_by_them():
    timed_folder([EPOCH_NS, EPOCH_NS + 60_000 * MS], 60_000 * MS, padding=51_000_000)
    period = ["agent", "--since", EPOCH + 50, "--until", EPOCH + 70]
    assert "too many windows" in ctprof("report", *period).stderr
    assert [(s.values["samples"], s.labels) for s in convert(*period).samples] == [(10, {})] * 2
    assert len(convert(*period, "--timeline").labels("timestamp")) == 20
    assert len(convert(*period, "--start", "15").labels("timestamp")) == 5
    assert len(convert("agent", "--until", EPOCH + 50).labels("timestamp")) == 50


@pytest.mark.unprivileged
def test_a_time_in_the_open_window():
    end = int(time.time()) - 20
    timed_folder([(end - 600) * 10**9, (end - 300) * 10**9], 300 * 10**9)
    said = ctprof("report", "agent", "--since", "10s", status=1).stderr
    assert "in a window that is still open" in said and "ask again in 2" in said
    done = ctprof("report", "agent", "--since", end - 5)
    assert "still open" in done.stderr and "Total: 5 samples" in done.stdout
    assert "open" not in ctprof("report", "agent", "--since", end - 5, "--until", end).stderr
    assert "open" not in ctprof("report", "agent", "--since", end + 9999, status=1).stderr


@pytest.mark.unprivileged
def test_no_window_is_open_long_after_the_last():
    timed_folder([EPOCH_NS], 60_000 * MS)
    assert "no window is of the time" in ctprof("report", "agent", "--since=1m", status=1).stderr


def test_a_real_agents_first_window_and_its_next():
    with agent("--dir", "windows", "--interval", "3s", *SERVING) as running:
        early = ctprof("report", "windows", "--since", "1s", status=None)
        assert "still open" in early.stderr
        await_windows(1)
        for _ in range(3):
            status, body, _ = running.get("/history?from=now")
            if status == 404:
                break
    assert status == 404 and b"still open" in body


def test_it_says_when_the_disk_limit_shortens_the_history():
    with storing() as running:
        await_windows(1)
        running.stop()
    room = 3 * max(os.stat(path).st_blocks * 512 for path in stored())
    with storing("--max-disk", room) as running:
        wait_until(lambda: "before --retain is up" in running.log, "the notice")
    assert "--no-timeline" in running.log
