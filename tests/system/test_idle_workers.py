"""The agent keeps the children that read symbols, and does without them when they die."""

import os
import signal
from pathlib import Path

from agents import await_windows, stored, storing, windows
from support import assert_lines, assert_share, build, line_of


def workers_of(agent):
    children = [path.read_text() for path in Path(f"/proc/{agent.pid}/task").glob("*/children")]
    return {int(pid) for pid in " ".join(children).split()}


def test_a_worker_serves_later_windows_and_is_replaced_when_it_dies(chain):
    with storing("-F", 999) as agent, agent.running(chain, 60):
        await_windows(2)
        first = workers_of(agent)
        await_windows(4)
        kept = first & workers_of(agent)
        assert kept
        for pid in kept:
            os.kill(pid, signal.SIGKILL)
        await_windows(len(stored()) + 2)
        assert not kept & workers_of(agent)
    for window in windows()[2:-1]:
        assert_lines(window)


def test_a_kept_worker_finds_new_addresses_in_a_unit_that_it_has_searched():
    with storing("-F", 999) as agent, agent.running(build("phases.c")) as entered:
        await_windows(3)
        (pid,) = Path(f"/proc/{entered.pid}/task/{entered.pid}/children").read_text().split()
        os.kill(int(pid), signal.SIGUSR1)
        await_windows(len(stored()) + 3)
    call = ("late", line_of("phases.c", "call of work_for"))

    def is_right(sample):
        lines = [(line.name, line.line) for at in sample.locations for line in at.lines]
        return "work_for" in sample.names and call in lines

    assert_share([s for window in windows() for s in window.within("mix")], is_right)
