"""The clock stops on a CPU where no target runs. What a target does there is kept or counted."""

import json
import os
import signal
from pathlib import Path

import pytest
from pytest import approx
from support import CTPROF, count, let_work, load, running, wait_until_sampling

SECONDS_ON_EACH = 0.3
SAMPLES_ON_EACH = approx(999 * SECONDS_ON_EACH, rel=0.3)


def record_moves(chain, *prefix):
    """The target moves to a second CPU, and back while ctprof is stopped. Returns the number of
    samples on the second CPU, and of those lost to a rest."""
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        pytest.skip("this needs two CPUs")

    def work_on(cpu):
        os.sched_setaffinity(target.pid, {cpu})
        let_work(target.pid, SECONDS_ON_EACH)

    with running("taskset", "-c", cpus[0], chain, 60) as target:
        let_work(target.pid, 0.02)
        options = ["--timeline", "-o", "out.pb.gz", "--stats", "stats.json", "-p", target.pid]
        with running(*prefix, CTPROF, "record", *options) as tool:
            wait_until_sampling(tool.pid)
            work_on(cpus[0])
            work_on(cpus[1])
            tool.send_signal(signal.SIGSTOP)
            work_on(cpus[0])
            tool.send_signal(signal.SIGINT)
            tool.send_signal(signal.SIGCONT)
            assert tool.wait() == 0
    moved = [s for s in load("out.pb.gz").samples if s.labels["cpu"] == cpus[1]]
    lost = json.loads(Path("stats.json").read_text())["lost_by_reason"]
    return count(moved), lost.get("clock at rest", 0)


@pytest.mark.statistical
def test_a_target_on_a_resting_cpu_is_sampled_or_counted(chain):
    assert record_moves(chain) == (SAMPLES_ON_EACH, SAMPLES_ON_EACH)


@pytest.mark.statistical
def test_no_clock_rests_at_a_low_priority(chain):
    assert record_moves(chain, "nice", "-n", 1) == (SAMPLES_ON_EACH, 0)
