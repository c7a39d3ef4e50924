"""What the shim costs at 20,000 launches a second. `tools/bench gpu [ROUNDS]` runs this.

A workload launches 20 kernels in each millisecond, and its thread's CPU clock is read around them.
The CPU time of the shim's own thread is added. A slowdown is the extra time for a launch, as a
share of the 50 us between two. The ways take turns in short rounds, and the median of the rounds'
differences counts, since other work on the machine changes the speed of all.
"""

import contextlib
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from imitation import cuda_program
from shim_reader import ALWAYS_MARK, Channel, Job, job
from support import CTPROF, build, running, wait_until_sampling

BATCHES, BATCH = 500, 20
BETWEEN_NS = 50_000
NO_SHIM = {"OPENCL_LAYERS": "", "CUDA_INJECTION64_PATH": ""}
# What is measured, against what, and its limit in percent.
ROWS = [
    ("asleep", "alone", 1),
    ("awake", "alone", 5),
    ("recorded", "recorded without --gpu", None),
    ("alone again", "alone", None),
]


def shim_thread_ns(pid: int) -> int:
    threads = Path(f"/proc/{pid}/task").iterdir()
    ours = [thread for thread in threads if (thread / "comm").read_text() == "ctprof-gpu\n"]
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in ours)


def ns_per_launch(target: Job) -> float:
    before = shim_thread_ns(target.pid)
    launching = float(target.do(f"paced {BATCHES}"))
    return launching + (shim_thread_ns(target.pid) - before) / (BATCHES * BATCH)


@contextlib.contextmanager
def started(program: Path, way: str) -> Iterator[Job]:
    has_shim = way in ("asleep", "awake", "recorded")
    with contextlib.ExitStack() as stack:
        target = stack.enter_context(job(program, recorded=False, **{} if has_shim else NO_SHIM))
        target.do("start")
        if way == "awake":  # with 500 markers a second, at which nothing takes a stack
            channel = Channel.of(target.pid)
            channel.header.chances[:] = [ALWAYS_MARK // 40] * len(channel.header.chances)
            channel.lease()
        elif way.startswith("recorded"):
            options = ["--gpu"] if has_shim else ["--off-cpu", "--timeline"]
            command = [CTPROF, "record", *options, "-p", target.pid, "-o", "/dev/null"]
            recorder = stack.enter_context(running(*command, stderr=subprocess.DEVNULL))
            wait_until_sampling(recorder.pid)
        target.do(f"paced {BATCHES}")  # by now, the chances have settled
        yield target


def measure(title: str, program: Path, rounds: int) -> None:
    costs: dict[str, list[float]] = {way: [] for row in ROWS for way in row[:2]}
    for _ in range(rounds):
        for way, found in costs.items():
            with started(program, way) as target:
                found.append(ns_per_launch(target))
    print(f"{title}: {statistics.median(costs['alone']):.0f} ns for a launch alone")
    for way, base, limit in ROWS:
        extra = statistics.median(a - b for a, b in zip(costs[way], costs[base]))
        percent = 100 * extra / BETWEEN_NS
        verdict = f", {'within' if percent < limit else 'OVER'} {limit}%" if limit else ""
        print(f"  {way}, against {base}: {extra:+.0f} ns, {percent:.2f}% slower{verdict}")


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 9
    measure("The imitation of CUDA", cuda_program(Path.cwd()), count)
    measure("OpenCL", build("opencl_steps.c", "-pthread", "-lOpenCL"), count)
