"""What `report` makes of a profile and its base, and of a range that cuts a wait."""

import gzip
import json

import pytest
from formats import EPOCH_NS, MS, convert, flame, folded, pprof_bytes, report, timed_profile, write
from support import ctprof
from viewer import agent_folder, run_of, stalled_profile

pytestmark = pytest.mark.unprivileged
EPOCH = EPOCH_NS // 10**9
SPAN = ("# ctprof 0.1.0", "# A span of time")


def lines_of(*arguments):
    return [" ".join(line.split()) for line in ctprof("report", *arguments).stdout.splitlines()]


def test_whole_runs_compare_by_amount():
    files = run_of("new", 2), "--base", run_of("old", 1)
    assert lines_of(*files)[:5] == [
        "Total: 2.00 s of cpu, against 1.00 s of cpu in the base: +100.0%",
        "Compared by amount: the base is not scaled.",
        "",
        "self % change total % change function",
        "1.20 s 60.0% +600 ms 1.20 s 60.0% +600 ms sixty",
    ]
    assert "60.0% +60 60.0% +60" in lines_of(*files, "--view=flame")[-2]


def test_json_has_the_base_unscaled_and_shares_unless_asked():
    files = run_of("new", 2), "--base", run_of("old", 1)
    found = report(*files)
    assert (found["total"], found["base_total"]) == (2000 * MS, 1000 * MS)
    assert found["functions"][0] == {
        **{"name": "sixty", "self": 1200 * MS, "total": 1200 * MS},
        **{"self_change": 0, "total_change": 0, "base_self": 600 * MS, "base_total": 600 * MS},
    }
    assert report(*files, "--compare=amount")["functions"][0]["self_change"] == 600 * MS
    assert report(*files, "--compare=rate")["functions"][0]["self_change"] == 0
    assert flame(*files, key="d") == {} and report(*files, "--view=flame")["base_total"] == 100
    assert flame(*files, "--compare=amount", key="d") == {
        "app;main;sixty": 60,
        "app;main;forty": 40,
    }


def test_spans_of_time_compare_by_rate():
    files = run_of("new", 1, comments=SPAN), "--base", run_of("old", 4, comments=SPAN, busy=0.5)
    lines = lines_of(*files)
    assert lines[0] == (
        "Total: 1.00 s of cpu in 1.00 s, against 2.00 s of cpu in 4.00 s in the base: +100.0%"
    )
    assert "by rate" in lines[1] and "+300 ms" in lines[4]


def test_a_range_of_a_run_is_a_span_of_time():
    ctprof("convert", run_of("run", 3), "--start=2", "-o", "part")
    for arguments in ["run", "--start=2", "--end=60", "--base-end=2"], ["part", "--base=run"]:
        lines = lines_of(*arguments)
        assert lines[0].endswith(": +0.0%") and "by rate" in lines[1]


def test_a_rate_counts_only_the_time_that_was_recorded():
    agent_folder([0, 1, 7, 9])
    lines = lines_of("agent", "--since", EPOCH + 70, "--base-until", EPOCH + 60)
    assert lines[0] == (
        "Total: 12.0 s of cpu in 180 s, against 4.00 s of cpu in 60.0 s in the base: +0.0%"
    )


def test_bare_counts_compare_by_share():
    files = write("new", "m;a 30\nm;b 10\n"), "--base", write("old", "m;a 10\nm;b 10\n")
    assert lines_of(*files)[:2] == [
        "Total: 40 samples, against 20 samples in the base",
        "Compared by share: the base is scaled to the same total.",
    ]
    assert flame(*files, "--compare=amount", key="d") == {"m;a": 20}
    assert "needs a duration" in ctprof("report", *files, "--compare=rate", status=1).stderr
    assert "amount, rate or share" in ctprof("report", *files, "--compare=x", status=2).stderr
    assert "needs --base" in ctprof("report", "new", "--compare=rate", status=2).stderr


def test_a_base_at_another_rate_or_in_another_unit():
    lines = lines_of(run_of("new", 1, hz=1000), "--base", run_of("old", 1, hz=50), "--view=flame")
    assert lines[0] == "Total: 1.00 s of cpu, against 1.00 s of cpu in the base: +0.0%"
    write("coarse", pprof_bytes([(["main", "sixty"], [400], {})], [("cpu", "milliseconds")]))
    found = report("new", "--base=coarse", "--compare=amount")
    assert found["base_total"] == 400 * MS
    assert {row["name"]: row["self_change"] for row in found["functions"]}["sixty"] == 200 * MS


@pytest.mark.parametrize("view", ["top", "flame"])
def test_an_empty_side_is_a_failure(view):
    run_of("full", 1), run_of("empty", 1, busy=0)
    for side, files in {"base": ("full", "empty"), "selection": ("empty", "full")}.items():
        done = ctprof("report", files[0], "--base", files[1], "--json", "--view", view, status=1)
        assert f"the {side} has no" in done.stderr and not done.stdout


@pytest.mark.parametrize(
    "periods", ["10 20 30 40", "10 30 20 40", "10 20 0 60", "- - 10 20", "30 - - 30"]
)
def test_two_periods_in_one_window_are_refused(periods):
    agent_folder([0])
    names = "since", "until", "base-since", "base-until"
    options = [f"--{k}={EPOCH + int(v)}" for k, v in zip(names, periods.split()) if v != "-"]
    assert "cannot be told apart" in ctprof("report", "agent", *options, status=1).stderr


def test_a_window_that_both_periods_cut_counts_for_one():
    agent_folder(range(4), hosts=["web"])
    options = "--since", EPOCH + 190, "--until", EPOCH + 200, "--base-until", EPOCH + 190
    rows = {row["name"]: row for row in report("agent", *options)["functions"]}
    assert (rows["compact"]["self"], rows["compact"]["base_self"]) == (2000 * MS, 0)


@pytest.mark.parametrize("shape", [[], ["--inverted"]])
@pytest.mark.parametrize(
    "pair",
    [
        "run renamed",
        "run run.folded",
        "run renamed.folded",
        "run bare",
        "bare run",
        "renamed.folded run",
        "renamed.folded run.folded",
        "run.folded bare",
    ],
)
def test_the_same_stacks_pair_up(pair, shape):
    for name in run_of("run", 1), run_of("renamed", 2, comm="app-v2"):
        ctprof("convert", name, "-o", f"{name}.folded")
    write("bare", "main;sixty 6\nmain;forty 4\n")
    files = pair.split()[0], "--base", pair.split()[1]
    assert flame(*files, *shape, "--elided") == {} == flame(*files, *shape, key="d")
    assert {row["total_change"] for row in report(*files)["functions"]} == {0}


def test_frames_pair_with_what_folding_makes_of_them():
    frames = "\t1 sys_read ([kernel.kallsyms])\n\t1 La/B;::run (/tmp/perf-1.map)\n"
    files = write("perf", f"java 1 1.000000: cpu-clock:\n{frames}"), "--base", "old"
    write("old", "java;a/B:::run;sys_read 7\n")
    assert flame(*files, "--elided") == {} and len(report(*files)["functions"]) == 2


def test_only_processes_that_are_alike_pair_up():
    def host(name, **leaves):
        samples = [(["main", leaf], [5], {"comm": comm}) for comm, leaf in leaves.items()]
        return write(name, pprof_bytes(samples))

    new = host("new", db="query", web2="serve", backup="pack")
    old = host("old", db="query", cron="tick", web1="serve")
    assert flame(new, "--base", old, "--elided") == {"cron;main;tick": 5}
    assert "web1 is compared as web2" in ctprof("report", new, "--base", old).stderr


@pytest.mark.parametrize(
    "start, end, lock, read", [(1.5, 1.7, 200, 0), (0.4, 0.6, 100, 0), (1.05, 9, 1450, 50)]
)
def test_a_range_takes_its_part_of_each_wait(start, end, lock, read):
    wanted = {f"main;{k}": v * MS for k, v in {"lock": lock, "read": read}.items() if v}
    name, waits = stalled_profile(), "--sample-type=off_cpu"
    for span in [f"--start={start}", f"--end={end}"], [
        f"--since={EPOCH + start:.3f}",
        f"--until={EPOCH + end:.3f}",
    ]:
        close = pytest.approx(wanted, abs=1000)
        assert flame(name, *span, waits) == close and folded(name, *span, waits) == close
        total = pytest.approx(sum(wanted.values()), abs=1000)
        for view in "top", "threads":
            assert report(name, *span, waits, "--view", view)["total"] == total
        assert sum(map(sum, report(name, *span, waits, "--view=heatmap")["values"])) == total
        assert report(name, *span, "--view=devices")["devices"][0]["off_cpu_ns"] == total
        assert convert(name, *span).total(of="off_cpu_samples") == len(wanted)


def test_a_wait_fills_the_cells_and_the_slice_of_its_time():
    name, waits = stalled_profile(), "--sample-type=off_cpu"
    values = report(name, waits, "--view=heatmap", "--rows=2")["values"]
    assert [[v // MS for v in column] for column in values] == [
        [500, 0],
        [500, 600],
        [0, 500],
        [0, 0],
    ]
    assert report(name, waits, "--start=2.5")["total"] == 0
    assert report(name, waits, "--start=2", "--end=2")["total"] == 0
    ctprof("convert", name, waits, "--start=1.5", "--end=1.7", "-o", "part.trace.json.gz")
    with gzip.open("part.trace.json.gz") as trace:
        (lock,) = [event for event in json.load(trace)["traceEvents"] if event["name"] == "lock"]
    assert (lock["ts"], lock["dur"]) == (0, 200_000)


def test_a_trace_bridges_a_change_of_phase_but_no_skipped_tick():
    times = [0, 980, 2880, 4880]
    samples = [(["f"], [1, MS], {"tid": 1, "timestamp": EPOCH_NS + 123 + t * 1000}) for t in times]
    ctprof("convert", timed_profile("in", samples), "-o", "p.trace.json")
    events = report("p.trace.json", "--view=events")["events"]
    assert [(event["start_us"], event["duration_us"]) for event in events] == [
        (0, 3880),
        (4880, 1000),
    ]
