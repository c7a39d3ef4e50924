"""One recorder serves many profiles, and outlasts what goes wrong beside it."""

import json
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from agents import SERVING, agent, assert_no_gaps, await_windows, windows
from pytest import approx
import pytest
from support import (
    CHAIN,
    CTPROF,
    assert_chain,
    build,
    count,
    let_work,
    load,
    record,
    run,
    running,
    wait_until_sampling,
)

SLEEPER = """
import time
def long_nap():
    time.sleep(600)
def short_naps():
    while True:
        time.sleep(0.07)
print(flush=True)
"""


def share_blocked(profile, function):
    blocked = profile.total(lambda s: function in s.names and s.is_whole, "off_cpu")
    return blocked / profile.message.duration_nanos


def test_each_of_the_agents_profiles_has_its_own_part_of_a_wait():
    with agent("--dir", "windows", "--interval", "1s", "--off-cpu", *SERVING) as host:
        with host.running(sys.executable, "-c", SLEEPER + "long_nap()") as one:
            with host.running(sys.executable, "-c", SLEEPER + "short_naps()") as other:
                one.stdout.readline(), other.stdout.readline()
                first = len(windows()) + 2
                await_windows(first)
                pulled = host.pull("seconds=1.3")
                await_windows(first + 2)
                stored = windows()[first : first + 2]
    assert_no_gaps(stored)
    for profile in (*stored, pulled):
        assert share_blocked(profile, "long_nap") == approx(1, abs=0.001)
        assert 0.9 < share_blocked(profile, "short_naps") <= 1
        assert profile.total(of="cpu") < 0.5e9


def test_requests_at_once_each_get_all_their_samples(chain):
    with agent(*SERVING) as host, host.running(chain, 60), ThreadPoolExecutor(12) as pool:
        queries = [f"seconds={1 + i / 20}&hz=499&timeline={int(i % 4 == 0)}" for i in range(12)]
        profiles = list(pool.map(host.pull, queries))
    rates = [count(p.within("inner")) / p.message.duration_nanos for p in profiles]
    assert min(rates) > 0.7 * max(rates)
    for profile in profiles:
        assert_chain(profile, *CHAIN, least=30)
        assert profile.total(of="cpu") == profile.total() * (10**9 // 499)


def test_a_refused_walker_costs_only_its_own_frames():
    shim = build("refused_walker.c", "-shared", "-fPIC", name="shim.so")
    script = "def spin(): sum(range(20_000_000))\nspin()"
    profile = record("--", sys.executable, "-c", script, prefix=["env", f"LD_PRELOAD={shim}"])
    assert profile.stats["sampler"] == "bpf" and not profile.within("spin")
    assert count(s for s in profile.samples if s.is_whole) > 20
    assert "No Python frames of" in profile.stderr and "refuses the BPF code" in profile.stderr


@pytest.mark.statistical
def test_lost_records_of_one_process_cost_another_nothing(chain, tasks):
    with running(chain, 60) as steady:
        let_work(steady.pid, 0.02)
        options = ["-o", "out.pb.gz", "--stats", "stats.json", "-p", steady.pid]
        with running(CTPROF, "record", *options) as tool:
            wait_until_sampling(tool.pid)
            let_work(steady.pid, 0.5)  # for the kernel to get its tables
            tool.send_signal(signal.SIGSTOP)
            run(tasks, "map_storm", 30000)
            let_work(steady.pid, 0.2)
            tool.send_signal(signal.SIGINT)
            tool.send_signal(signal.SIGCONT)
            assert tool.wait(60) == 0
    stats = json.loads(Path("stats.json").read_text())
    assert stats["mapping_gaps"] and "mappings unknown" not in stats["incomplete_by_reason"]
    assert_chain(load("out.pb.gz"), *CHAIN, share=0.99)
