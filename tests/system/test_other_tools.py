"""Files that the real perf, node and go make on the spot, and ctprof's own."""

import glob
import json
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from formats import PERF, convert, flame, folded, report, write
from support import build, ctprof, line_of, load, record, run

RECORDINGS = {
    "chains": "-e cpu-clock -g --sample-cpu -d",
    "flat": "-e cpu-clock -e page-faults",
    "dwarf": "-e cpu-clock --call-graph dwarf",
}
LAYOUTS = [
    "",
    "--header --ns --show-task-events --show-mmap-events",
    "--reltime -F +pid,+misc",
    "-F comm,pid,tid,time,event,ip,sym,dso",
    "-F comm,tid,period,event,ip,sym,symoff",
    "-F comm,time,ip,sym",
    "-F comm,pid,period,ip,dso",
    "-F comm,tid,time",
    "-F comm,ip,sym,dso",
    "-F tid,ip",
    "-F ip,sym",
]


@pytest.fixture(scope="module")
def recordings(programs):
    program = build(
        "named_threads.c", "-pthread", "-fno-omit-frame-pointer", name=programs / "named"
    )
    for name, options in RECORDINGS.items():
        run(PERF, "record", "-N", "-F", 499, "-o", programs / name, *options.split(), program)
    return programs


def script(data, options):
    return run(PERF, "script", "-i", data, *options.split()).stdout


def counts_by(profile, key):
    counts = Counter()
    for sample in profile.samples:
        counts[key(sample)] += sum(v for k, v in sample.values.items() if k.endswith("samples"))
    return counts


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kind", ["chains", "flat"])
def test_perf_script_layouts(recordings, kind, layout):
    names = Counter(map(str.strip, script(recordings / kind, "-G -F comm").splitlines()))
    profile = convert(write("text", script(recordings / kind, layout)))
    assert names["a 12 [3] 4.5: b"] > 5
    has_field = {f: "-F" not in layout or "+" in layout or f in layout for f in ("comm", "sym")}
    expected = names if has_field["comm"] else {None: names.total()}
    assert counts_by(profile, lambda sample: sample.labels.get("comm")) == expected
    if has_field["sym"]:
        symbols = Counter(
            line.split()[-1] for line in script(recordings / kind, "-G -F ip,sym").splitlines()
        )
        assert counts_by(profile, lambda s: "named" in s.names[:1])[True] == symbols["named"] > 20


def test_perf_script_data_addresses_and_two_events(recordings):
    plain = folded(write("plain", script(recordings / "chains", "")))
    assert folded(write("addresses", script(recordings / "chains", "-F +addr"))) == plain
    profile = convert(write("flat", script(recordings / "flat", "")))
    assert {kind for kind, _ in profile.types} == {
        *("samples", "cpu"),
        *("page-faults_samples", "page-faults"),
    }


def test_perf_script_inlined_frames_and_lines(recordings):
    profile = convert(write("text", script(recordings / "dwarf", "--inline -F +srcline")))
    assert len(profile.within("mix")) > 20
    for sample in profile.within("mix"):
        # An interrupt's frames may come first.
        lines = next(at.lines for at in sample.locations if at.lines[0].name == "mix")
        assert [line.name for line in lines] == ["mix", "work_for", "named"]
        assert lines[2].line == line_of("named_threads.c", "work_for(")


NODE = """
const {Worker, isMainThread} = require("worker_threads");
function spin() { for (const end = Date.now() + 200; Date.now() < end; ); }
if (isMainThread) new Worker(__filename);
spin();
"""


def test_node_profiles_and_traces():
    run("node", "--cpu-prof", "--trace-event-categories", "v8,node", write("app.js", NODE))
    files = sorted(glob.glob("*.cpuprofile"))
    assert len(files) == 2
    expected = Counter()
    for pid, name in enumerate(files, 1):
        theirs = json.loads(Path(name).read_text())
        names = {node["id"]: node["callFrame"]["functionName"] for node in theirs["nodes"]}
        expected.update((pid, names[node] or "(anonymous)") for node in theirs["samples"])
    profile = convert(*files, "--idle")
    assert counts_by(profile, lambda s: (s.labels["pid"], s.names[0])) == expected
    places = {(x.file, x.line) for at in profile.locations for x in at.lines if x.name == "spin"}
    assert places == {(str(Path("app.js").resolve()), 3)}
    events = json.loads(Path("node_trace.1.log").read_text())["traceEvents"]
    whole = Counter(event["name"] for event in events if event["ph"] == "X")
    found = report("node_trace.1.log", "--view", "events")["events"]
    assert whole and whole <= Counter(event["name"] for event in found)


GO = """
package main

import ("context"; "os"; "runtime/pprof"; "time")

var kept [][]byte

func spin(context.Context) {
    for end := time.Now().Add(300 * time.Millisecond); time.Now().Before(end); {
        kept = append(kept[:len(kept)%64], make([]byte, 1<<16))
    }
}

func main() {
    cpu, _ := os.Create("cpu.prof")
    pprof.StartCPUProfile(cpu)
    pprof.Do(context.Background(), pprof.Labels("job", "x"), spin)
    pprof.StopCPUProfile()
    heap, _ := os.Create("heap.prof")
    pprof.WriteHeapProfile(heap)
}
"""


def test_go_profiles_keep_everything():
    def frame(at):
        lines = (replace(line, system_name=line.system_name or line.name) for line in at.lines)
        return replace(at, lines=tuple(lines))

    def totals(profile):
        found = Counter()
        for s in profile.samples:
            key = (*map(frame, s.locations), *s.labels.items())
            found.update({(*key, k): v for k, v in s.values.items()})
        return found

    run("go", "run", write("main.go", GO))
    for name in ("cpu.prof", "heap.prof"):
        ctprof("convert", name, "-o", "text.textpb")
        assert totals(convert("text.textpb")) == totals(load(name)) != {}
    rows = {row["name"]: row["total"] for row in report("cpu.prof")["functions"]}
    assert rows["main.spin"] == load("cpu.prof").total(lambda s: "main.spin" in s.names, "cpu")


@pytest.mark.statistical
def test_a_recording_over_time(chain):
    profile = record("--timeline", "--", chain, 0.5)
    start = profile.message.time_nanos
    inside = profile.total(lambda s: 1e8 <= s.labels["timestamp"] - start < 3e8)
    assert inside > 20
    assert sum(flame("out.pb.gz", "--start", 0.1, "--end", 0.3).values()) == inside
    assert sum(report("out.pb.gz", "--view", "heatmap")["values"][0][35:45]) == inside
    assert any("main;outer;middle" in path for path in flame("out.pb.gz"))
