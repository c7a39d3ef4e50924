"""Files as people save and paste them, and traces with more than slices."""

import json
import re
from pathlib import Path

import pytest
from agents import agent, stored
from formats import (
    PERF_SCRIPT,
    PERF_STACKS,
    convert,
    cpuprofile,
    folded,
    name_event,
    report,
    slice_event,
    v8_node,
    write,
)
from support import ctprof

LOST = "[incomplete: missing node]"
PASTES = {
    "flush left": lambda text: re.sub(r"(?m)^[ \t]+", "", text),
    "no blank lines": lambda text: re.sub(r"(?m)^\s+", "", text),
    "single spaces": lambda text: re.sub(r"(?m)^ ", "", re.sub(r"[ \t]+", " ", text)),
    "no-break spaces": lambda text: re.sub(r"[ \t]", "\u00a0", text),
}


@pytest.mark.unprivileged
@pytest.mark.parametrize("paste", PASTES)
def test_pasted_perf_script(paste):
    assert folded(write("in", PASTES[paste](PERF_SCRIPT))) == PERF_STACKS


@pytest.mark.unprivileged
@pytest.mark.parametrize(
    "sample",
    [
        "dd 7 1.000001: cpu-clock:\n\t 4011a0 add (/bin/dd)\n\t 401300 main (/bin/dd)\n\n",
        "cc1 7\n\t 4011a0 add\n\t 401300 main\n\n",
        "app 7 1.000001: cpu-clock:\n\t 4011a0\n\t 401300\n\n",
        "\n\t 4011a0 add (/bin/dd)\n\t 401300 main (/bin/dd)\n\n",
        "dd 7 1.000001:\n\t 4011a0 add (inlined)\n  a.c:3\n\t 4011a0 main (/dd)\n  a.c:9\n\n",
        "              dd     7 1.000001: cpu-clock:            4011a0 add (/bin/dd)\n",
        "           4011a0 add (/bin/dd)\n",
    ],
)
def test_any_fields_of_perf_script_may_lose_their_indent(sample):
    def read(text):
        samples = convert(write("in", text), "--from", "perf-script").samples
        return [(s.locations, s.values, s.labels) for s in samples]

    clean = read(3 * sample)
    assert sum(values["samples"] for _, values, _ in clean) == 3
    assert read(PASTES["flush left"](3 * sample)) == clean


@pytest.mark.unprivileged
@pytest.mark.parametrize(
    "address, object, libtype",
    [
        ("9b001a40", "[JIT app cache]", "jit"),
        ("9b001a40", "[JIT] tid 7", "jit"),
        ("9b001a40", "[anon:dalvik-jit-code-cache]", "jit"),
        ("9b001a40", "[anon:libc_malloc]", "user"),
        ("896", "[vdso]", "user"),
        ("ffffffffff600000", "[vsyscall]", "user"),
        ("55550000", "[heap]", "user"),
        ("7f0000001000", "[unknown]", "user"),
        ("ffffffffc0001000", "[unknown]", "kernel"),
        ("1234", "[nvidia_uvm]", "kernel"),
    ],
)
def test_only_the_kernels_bracketed_names_are_kernel_code(address, object, libtype):
    name = write("in", f"app 7 1.000001: cpu-clock:\n\t{address} f ({object})\n\n")
    (process,) = report(name, "--view", "flame")["children"]
    assert process["children"][0]["libtype"] == libtype
    assert ("app;f_[k]" in folded(name)) == (libtype == "kernel" and object != "[unknown]")


def stacks_and_note(document):
    said = ctprof("convert", write("in", document), "-o", "p.pb.gz").stderr
    return [s.names[::-1] for s in convert("p.pb.gz").samples], said


@pytest.mark.unprivileged
def test_a_missing_v8_node_costs_only_its_own_frame():
    nodes = [v8_node(1, "(root)", children=[2, 8]), v8_node(2, "work"), v8_node(3, "orphan")]
    stacks, said = stacks_and_note(cpuprofile() | {"nodes": nodes, "samples": [2, 8, 9, 3]})
    assert stacks == [["(root)", "work"], ["(root)", "[missing node]"], [LOST], [LOST, "orphan"]]
    assert "lacks 2 nodes" in said


@pytest.mark.unprivileged
def test_a_missing_node_in_a_trace():
    nodes = [v8_node(1, "(root)"), v8_node(2, "work", parent=1), v8_node(4, "leaf", parent=3)]
    data = {"cpuProfile": {"nodes": nodes, "samples": [2, 4]}, "timeDeltas": [1, 1]}
    chunk = {"ph": "P", "name": "ProfileChunk", "id": 1, "pid": 1, "ts": 5, "args": {"data": data}}
    stacks, said = stacks_and_note([chunk])
    assert stacks == [["(root)", "work"], [LOST, "leaf"]] and "lacks 1 node" in said

    frames = {"1": {"name": "main"}, "2": {"name": "other"}, "4": {"name": "leaf", "parent": "3"}}
    samples = [{"ts": ts, "sf": frame} for ts, frame in enumerate([1, 2, 4, 7], 1)]
    stacks, said = stacks_and_note({"traceEvents": [], "stackFrames": frames, "samples": samples})
    assert stacks == [["main"], ["other"], [LOST, "leaf"], [LOST]] and "lacks 2 nodes" in said


def event(phase, ts, pid=1, **more):
    return {"ph": phase, "name": "n", "cat": "c", "ts": ts, "pid": pid, "tid": 1, **more}


EVENTS = [
    slice_event("launch", 0, 10, cat="c", bind_id="0x7", flow_out=True, tdur=4, cname="good"),
    event("s", 1, id=5),
    event("f", 30, pid=2, id=5, bp="e"),
    event("i", 2, s="g", args={"text": 'a "b"'}),
    event("C", 3, args={"bytes": 12}),
    event("b", 4, id2={"local": "0x1"}),
    event("e", 2_000_000, id2={"local": "0x1"}),
    event("O", 5, id="0x2", args={"snapshot": {"deep": [1, None]}}),
    event("B", 6, args={"never": "ends"}),
    {"ph": "M", "name": "process_labels", "pid": 2, "tid": 0, "args": {"labels": "GPU 0"}},
]


def rewritten(*arguments):
    text = ctprof("convert", "--to", "trace", "-o-", *arguments).stdout
    return json.loads(text)["traceEvents"][1:]


def in_any_order(events):
    return sorted(json.dumps(event, sort_keys=True) for event in events)


@pytest.mark.unprivileged
def test_a_trace_keeps_all_its_events():
    later = [e | {"ts": e["ts"] + 1000} if "ts" in e else e for e in EVENTS]
    once = rewritten(write("in", later))
    assert in_any_order(once) == in_any_order(EVENTS)
    assert in_any_order(rewritten(write("again", once))) == in_any_order(EVENTS)
    assert in_any_order(rewritten("in", "--pid", 2)) == in_any_order(EVENTS[2::7])
    assert {e["ph"] for e in rewritten("in", "--start", 1)} == {"e", "M"}


@pytest.mark.unprivileged
def test_a_slice_has_the_arguments_of_both_its_ends():
    ends = [event("B", 0, args={"a": 1, "b": 2}), event("E", 5, args={"b": 3, 'c":': [4]})]
    assert rewritten(write("in", ends))[0]["args"] == {"a": 1, "b": 2, 'c":': [4]}


@pytest.mark.unprivileged
def test_flows_of_merged_traces_stay_apart():
    files = [write(n, [name_event("process", n, pid=1), *EVENTS]) for n in ("rank0", "rank1")]
    flows = {}
    for found in rewritten(*files):
        if found["ph"] in "sf":
            flows.setdefault(found["id"], []).append(found["ph"])
    assert list(flows.values()) == [["s", "f"], ["s", "f"]]


@pytest.mark.parametrize(
    "line", ["dir\u00a0=\u00a0my\u00a0windows\u00a0", "\u200bdir = \u201cmy windows\u201d\u00a0# x"]
)
def test_a_pasted_config_file(chain, line):
    Path("agent.conf").write_text(f"{line}\n\u00a0\ninterval\u202f1s\n")
    with agent("--config", "agent.conf") as running:
        running.run(chain, 0.1)
        running.stop()
    assert "windows of 1 s" in running.log and stored("my windows")
