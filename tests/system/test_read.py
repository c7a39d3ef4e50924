"""Each reader, on files as people have them, and on damaged ones."""

import gzip
import json
import resource
from pathlib import Path

import pytest
from formats import (
    PERF_SCRIPT,
    PERF_STACKS,
    convert,
    cpuprofile,
    flame,
    folded,
    name_event,
    nflxprofile,
    pprof_bytes,
    report,
    slice_event,
    v8_node,
    write,
)
from support import DATA, ctprof

pytestmark = pytest.mark.unprivileged

TEXTPROTO = """\
sample_type { type: 1 unit: 2 }
sample: < location_id: [0x10, 020], value: -3; label { key: 4 num: 0 num_unit: 2 } >
location { id: 16 line { function_id: 1 } is_folded: false }  # a comment
function { id: 1, name: 3 }
string_table: ["", "samples", 'count']
string_table: "caf" "\\303\\251\\x21\\u00e9"
string_table: "zero"
"""
V8_STACKS = {"(root);(root);(anonymous);parse": 2, "(root);(root);(anonymous)": 1}
TRACE = {
    "traceEvents": [name_event("process", "app", pid=3), {}],
    "stackFrames": {"a": {"name": "outer"}, "7": {"name": "inner", "parent": "a"}},
    "samples": [{"ts": "5", "pid": 3, "tid": "4", "sf": 7.0}, {"ts": 6.5, "pid": 3, "sf": "a"}],
}
TEXTS = {
    "folded": ("[[a]];GC 1 2\nb;c_[k] 3\n\n[[a]];GC 1\t4\n", {"[[a]];GC 1": 6, "b;c_[k]": 3}),
    "perf-script": (PERF_SCRIPT, PERF_STACKS),
    "textproto": (TEXTPROTO, {"café!é;café!é": -3}),
    "cpuprofile": (json.dumps(cpuprofile(), indent=1) + "\n", V8_STACKS),
    "trace": (json.dumps(TRACE, indent=1) + "\n", {"app;outer;inner": 1, "app;outer": 1}),
}
HABITS = {
    "clean": lambda text: text,
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "utf-16": lambda text: text.encode("utf-16"),
    "no last newline": lambda text: text.rstrip(),
    "comments": lambda text: "# ====\n# made on host 12\n#\n\n" + text,
    "indented comments": lambda text: "  # x\n\t# y 1\n" + text,
    "long comments": lambda text: "# a long header\n" * 200000 + text,
    "spaces for tabs": lambda text: text.expandtabs(),
    "trailing spaces": lambda text: text.replace("\n", "  \n"),
    "gzip": lambda text: gzip.compress(("\ufeff" + text).encode()),
    "gzip in parts": lambda text: b"".join(gzip.compress(p.encode()) for p in (text[:9], text[9:])),
}


@pytest.mark.parametrize("habit", HABITS)
@pytest.mark.parametrize("kind", TEXTS)
def test_files_as_people_have_them(kind, habit):
    text, stacks = TEXTS[kind]
    name = write("misnamed.nflxprofile", HABITS[habit](text))
    assert folded(name) == stacks
    assert report(name, "--view", "info")["files"][0]["format"] == kind
    with open(name) as stdin:
        assert folded("-", "--from", kind, stdin=stdin) == stacks


def test_a_released_profile_still_opens():
    assert (
        sum(folded(DATA / "profile-1.pb.gz").values()) == convert(DATA / "profile-1.pb.gz").total()
    )


def test_folded_with_two_counts_is_its_own_base():
    name = write("two", "a;b 10 30\na;c 5 10\na;gone 5 0\n")
    assert folded(name) == {"a;b": 30, "a;c": 10}
    assert folded(name, "--sample-type", "before") == {"a;b": 10, "a;c": 5, "a;gone": 5}
    assert flame(name, key="d") == {"a;b": 10}
    assert flame(name, "--elided") == {"a;gone": 10}


def test_numbers_in_names_are_no_second_column():
    threads = write("threads", "main;Thread 1 5\nmain;Thread 2 7\n")
    assert flame(threads) == {"main;Thread 1": 5, "main;Thread 2": 7}
    assert ctprof("report", threads).stderr == ""
    assert "two numbers" in ctprof("report", write("two", "a 1 5\nb 2 0\n")).stderr
    assert "with 1 stack whose second" in ctprof("convert", "two", "-o", "p.folded").stderr


@pytest.mark.parametrize("stack", ["#1;foo", "#a;b", "#1", "function<void>;b", "sample<T>;b"])
def test_folded_stacks_that_start_like_something_else(stack):
    assert flame(write("in", f"#version 2\n{stack} {2**62}\n")) == {stack: 2**62}


def test_fractions_add_up_before_they_are_rounded():
    name = write("fractions", "a 0.4\na 0.4\nb 2.25\nc 1e2\n")
    assert folded(name) == {"a": 1, "b": 2, "c": 100}
    assert folded(name, "--sample-type", "thousandths") == {"a": 800, "b": 2250, "c": 100000}


def test_libtypes_survive_every_format():
    def libtypes(tree):
        return [tree["libtype"], *(libtypes(tree["children"][0]) if tree["children"] else ())]

    write("0", "u;j_[j];i_[i];w_[w];k_[k] 1\n")
    for step, kind in enumerate(["pprof", "nflxprofile", "textproto", "folded"]):
        ctprof("convert", step, "--to", kind, "-o", step + 1)
        found = libtypes(report(step + 1, "--view", "flame"))
        assert found == ["", "user", "jit", "inlined", "waker", "kernel"]


def test_perf_script_labels_and_times():
    profile = convert(write("perf", PERF_SCRIPT), "--idle")
    assert profile.types == [("samples", "count"), ("cpu", "nanoseconds")]
    assert (profile.message.time_nanos, profile.message.period) == (100 * 10**9, 10**6)
    assert profile.samples[2].labels == {
        **{"pid": 10, "tid": 12, "cpu": 1, "comm": "GC 2 [old]", "thread": "GC 2 [old]"},
        "timestamp": 101 * 10**9,
    }
    assert profile.samples[3].locations[0].file == "/opt/other (deleted)"
    assert profile.total() == 4


def test_perf_script_events_asides_and_inlining():
    text = """\
java 5 [000] 0.000000: PERF_RECORD_COMM exec: java:5/5
java 5 [000] 0.000000:        700 cycles:u:
\t 10 La/B;::run->La/C;::get (/tmp/perf-5.map)
\t 20 Ptr::operator->() const+0x1 (inlined)
\t 20 Logger+0x1 (/bin/java)
\t 30 [unknown] (/lib/x.so)

Warning:
java 5 [000] 0.100000: PERF_RECORD_LOST lost 12
#1 6 [000] 0.200000: sched:sched_switch: prev_comm=a prev_pid=6 ==> next_comm=b 1.5: x
\t 40 schedule ([kernel.kallsyms])
"""
    profile = convert(write("perf", text))
    assert [kind for kind, _ in profile.types] == [
        "cycles:u_samples",
        "cycles:u",
        "sched:sched_switch_samples",
    ]
    assert profile.total(of="cycles:u") == 700
    assert [len(at.lines) for at in profile.samples[0].locations] == [2, 2, 1]
    assert "Lost samples (by perf): 12" in profile.comments
    assert folded("perf") == {
        "java;[x.so];Logger;Ptr::operator->() const_[i];a/B:::run_[j];a/C:::get_[i]": 1
    }
    assert flame("perf", "--sample-type", "sched:sched_switch_samples") == {"#1;schedule": 1}


def test_the_last_line_of_an_address_is_not_inlined():
    chains = [
        ["14 inner+0x4 (inlined)", "14 alias+0x4 (inlined)"],
        ["24 again+0x4 (inlined)", "24 again+0x4 (inlined)"],
        ["18 alias+0x8 (/lib/libc.so.6)"],
        ["98 again+0x8 (/lib/other.so)"],
    ]
    frames = ("".join(f"\t{frame}\n" for frame in chain) for chain in chains)
    name = write("in", "".join(f"a 1 1.000000: cpu-clock:\n{chain}\n" for chain in frames))
    assert folded(name, "--dso", "libc.so.6") == {"a;alias;inner_[i]": 1, "a;alias": 1}
    assert folded(name, "--dso", "other.so") == {"a;again": 1}
    assert folded(name)["a;again;again"] == 1
    assert "of 1 sample has no object" in ctprof("report", name).stderr


@pytest.mark.parametrize(
    "odd", ["w/1:2 3.5:", "#c", "# c", "", "cpu-clock:", "12 34", "x 1/2 [003]"]
)
@pytest.mark.parametrize("fields", ["", "  4711 ", "cpu-clock: ", " 12.000001: "])
@pytest.mark.parametrize("has_chains", [True, False])
def test_odd_thread_names_do_not_decide_the_layout(odd, fields, has_chains):
    def sample(comm):
        frame = f"{0x55BD147DD1FC:16x} leaf (/bin/w)\n"
        return f"{comm} {fields}\n\t{frame}\n" if has_chains else f"{comm:>16} {fields} {frame}"

    text = "  # x\n".join(map(sample, [odd, "w"])) + sample(odd)
    rows = report(write("in", text), "--view", "threads")["threads"]
    assert {row["comm"] or "": row["value"] for row in rows} == {odd: 2, "w": 1}


def test_a_name_in_the_fields_of_a_tracepoint_is_no_time():
    lines = (f"{n:>16} 30429 [000] sched:x: comm={n} pid=1\n" for n in ("w/1:2 3.5:", "w", "w"))
    rows = report(write("in", "".join(lines)), "--view", "threads")["threads"]
    assert sum(row["value"] for row in rows) == 3


def test_samples_before_the_start_move_to_it():
    early = cpuprofile() | {"timeDeltas": [-500, 1000, 1000, 1000]}
    event = {"ph": "I", "name": "CpuProfile", "ts": 5_002_000, "pid": 1, "tid": 1}
    trace = [event | {"args": {"data": {"cpuProfile": early}}}, slice_event("s", 5_002_100, 1)]
    for name in write("v8", early), write("trace", trace):
        assert report(name, "--idle", "--start", 0)["total"] == 4
    ctprof("convert", "trace", "-o", "p.trace.json")
    events = report("p.trace.json", "--view", "events")["events"]
    assert [event["start_us"] for event in events if event["name"] == "s"] == [100]


def test_v8_profiles_merge_by_time_with_their_own_pids():
    late, early = write("late", cpuprofile(5_000_500)), write("early", cpuprofile())
    profile = convert(late, early)
    found = [(s.labels["pid"], s.labels["timestamp"] // 1000 - 5_000_000) for s in profile.samples]
    assert found == [(2, 1000), (1, 1500), (2, 3000), (1, 3500), (2, 1003000), (1, 1003500)]
    assert profile.message.duration_nanos == 2_500_500_000
    leaf = profile.samples[0].locations[0].lines[0]
    assert (leaf.file, leaf.line) == ("/app/node_modules/@a/b/index.js", 10)
    assert "(idle)" not in profile.strings
    assert convert(early, "--idle").total() == 4


@pytest.mark.parametrize(
    "url, file",
    [("file:///a%20b/%C3%bc%2541%00%4", "/a b/ü%41%00%4"), ("http://h/a%20b", "http://h/a%20b")],
)
def test_a_file_url_becomes_a_path(url, file):
    profile = convert(write("in", {"nodes": [v8_node(1, "f", url)], "samples": [1]}))
    assert profile.samples[0].locations[0].lines[0].file == file


def test_the_old_v8_form():
    leaf = {"id": 2, "functionName": "f", "url": "", "hitCount": 5, "children": []}
    old = {"head": {"id": 1, "functionName": "(root)", "children": [leaf]}, "startTime": 7}
    assert folded(write("counts", old)) == {"(root);(root);f": 5}
    old |= {"endTime": 7, "samples": [2, 1], "timestamps": [7_100_000, 7_600_000, 7_700_000]}
    assert folded(write("timed", old), "--end", 0.5) == {"(root);(root);f": 1}


def test_v8_chunks_group_by_pid_and_id_in_any_order():
    def part(name, number, ts, tid=9, **data):
        return dict(ph="P", name=name, id=number, pid=1, tid=tid, ts=ts, args={"data": data})

    def nodes(name):
        return [v8_node(1, "(root)"), v8_node(2, name, parent=1)]

    events = [
        part("Profile", "0x1", 100, tid=2, startTime=100),
        part("Profile", "0x2", 100, tid=3, startTime=100),
        part("ProfileChunk", "0x1", 900, cpuProfile={"samples": [1]}, timeDeltas=[-5]),
        part("ProfileChunk", "0x1", 500, cpuProfile={"nodes": nodes("a"), "samples": [2]}),
        part("ProfileChunk", "0x1", 600, timeDeltas=[50]),
        part("ProfileChunk", "0x2", 500, cpuProfile=dict(nodes=nodes("b"), samples=[2])),
        part("ProfileChunk", "0x2", 500, timeDeltas=[70]),
        name_event("thread", "worker", pid=1, tid=3),
    ]
    found = [
        (s.names[0], s.labels["tid"], s.labels["timestamp"], s.labels.get("thread"))
        for s in convert(write("trace", events)).samples
    ]
    assert found == [
        ("(root)", 2, 145000, None),
        ("a", 2, 150000, None),
        ("b", 3, 170000, "worker"),
    ]


def test_slices_pair_by_thread_in_an_open_array():
    def edge(phase, ts, tid, name=""):
        return {"ph": phase, "ts": ts, "pid": 1, "tid": tid, "name": name}

    events = [edge("E", 15, 1), edge("B", 10, 1, "a"), edge("B", 11, 2, "b"), edge("E", 19.5, 2)]
    events += [edge("B", 30, 1, "open"), slice_event("c", "12", 0, pid="GPU", tid=0)]
    found = report(write("trace", json.dumps(events)[:-1] + ",\n"), "--view", "events")
    spans = [(e["name"], e["start_us"], e["duration_us"]) for e in found["events"]]
    assert spans == [("a", 0, 5), ("b", 1, 8.5), ("c", 2, 0)]
    assert [p["name"] for p in found["processes"]] == ["Unknown", "GPU"]


def test_an_end_needs_not_repeat_the_real_ids():
    def edge(phase, ts, **arguments):
        return {"ph": phase, "ts": ts, "pid": 1, "tid": 1, "args": arguments}

    events = [edge("B", 0, thread_id=5), edge("B", 1, thread_id=6), edge("E", 3, thread_id=5)]
    text = json.dumps([*events, edge("E", 9)])[:-1] + ",\n]\n"
    found = report(write("trace", text), "--view", "events")["events"]
    assert [(event["tid"], event["duration_us"]) for event in found] == [(5, 3), (6, 8)]


def test_time_bases():
    def start(path):
        return report(path, "--view", "events")["events"][0]["start_us"]

    top = Path("[1]/tensorflow/detailed_profiling/0")
    path = top / "plugins/profile/run/host.trace.json.gz"
    path.parent.mkdir(parents=True)
    write(path, gzip.compress(json.dumps({"traceEvents": [slice_event("a", 500, 1)]}).encode()))
    assert start(path) == 0
    write(top / "a_node_1596659864545103_1596659864854168.metadata", "")
    assert start(path) == 500
    assert report(path, "--view", "info")["start_ns"] == 1596659864545103000
    base = {"ph": "M", "args": {"start_time_since_epoch_in_micros": 10**15}}
    assert start(write("based", [slice_event("a", 0.001, 1), base])) == 0.001


def test_a_pytorch_trace_is_on_the_clock_of_the_epoch():
    events = [slice_event("a", 7_000_000_000_000.125, 10), slice_event("b", 7_000_000_000_005, 1)]
    source = write("torch", {"traceEvents": events, "baseTimeNanoseconds": 1759300074000000000})
    info = report(source, "--view", "info")
    assert (info["start_ns"], info["duration_ns"]) == (1766300074000000125, 10000)
    assert [e["start_us"] for e in report(source, "--view", "events")["events"]] == [0, 4.875]


def node(name, **fields):
    return {"function_name": name, "hit_count": 0, **fields}


@pytest.mark.parametrize(
    "params, nodes",
    [
        ([], {0: node("root", children=[5]), 5: node("a", children=[2]), 2: node("b")}),
        (["has_parent"], {2: node("b", parent=5), 5: node("a", parent=0)}),
        (["has_node_stack"], {5: node("a"), 2: node("a", stack=[{"function_name": "b"}])}),
    ],
)
def test_the_layouts_of_nflxprofile(params, nodes):
    params = [*params, "has_samples_pid", "has_samples_cpu", "hasValues"]
    lists = {"samples_pid": [7, 8, 0], "samples_value": [10, 20, 30], "samples": [2, 5, 5]}
    name = write("n", nflxprofile(nodes=nodes, params=params, time_deltas=[0, 0.1, 0.1], **lists))
    assert flame(name) == {"a;b": 1, "a": 1}
    assert flame(name, "--idle", "--pid", 0, "--sample-type", "value") == {"a": 30}
    assert flame(name, "--start", 0.5, "--end", 0.6) == {"a;b": 1}


def v8_with(**changes):
    return cpuprofile() | changes


def damaged_files():
    sound = pprof_bytes([(["a", "b"], [1], {})])
    plain = gzip.decompress(sound)
    cycle = {1: node("a", parent=2), 2: node("b", parent=1)}
    loop = {"1": {"name": "a", "parent": 2}, "2": {"name": "b", "parent": 1}}
    return {
        "empty": (b"", "empty"),
        "empty gzip": (gzip.compress(b""), "empty"),
        "program": (b"\x7fELF\2\1\1\0", "program"),
        "prose": ("Dear reader,\nthis is no profile.\n", "no format"),
        "comments": ("# only\n", "but for comments"),
        "endless comments": (("#" * 99 + "\n") * 200000 + "a 1\n", "limit of 16 MB"),
        "huger count": ("a 1e30\n", "line 1: its count is over"),
        "after the array": ('[{"ph":"X","ts":1,"dur":1},]{"more":1}', "after entry 1"),
        "bad last entry": ('[{"ph":"X","ts":1,"dur":1},tru]', "not valid JSON"),
        "cut text": ('[{"ph":"X","ts":1,"dur":1},"abc', "cut short"),
        "cut gzip": (sound[:-12], "cut short at byte"),
        "bad checksum": (sound[:-8] + bytes(8), "damaged at byte"),
        "cut pprof": (plain[:-1], "cut short, in the period_type at byte"),
        "wrong values": (pprof_bytes([(["a"], [1, 2], {})]), "sample 1: it has 2 values for 1"),
        "joined": (2 * pprof_bytes([], time_nanos=5), "repeated"),
        "bad id": (TEXTPROTO.replace("id: 16", "id: 9"), "no location 16"),
        "bad field": (TEXTPROTO.replace("name:", "nom:"), "line 4"),
        "cut textproto": (TEXTPROTO[:60], "line 2"),
        "cut folded": ("a;b 1\na;c", "line 2"),
        "huge count": ("a 4e18\na 4e18\na 4e18\n", "line 3"),
        "deep folded": ("a;" * 70000 + "b 1\n", "limit of 65536"),
        "cut frame": (PERF_SCRIPT[:-20], "line 14"),
        "cut header": (PERF_SCRIPT + "app 10/11 [000] 10", "line 16"),
        "cut json": (json.dumps(cpuprofile())[:-9], "cut short at byte"),
        "cut event": ('[{"ph":"X","ts":1,"dur":1},{"ph":', "cut short at byte"),
        "bad json": ('{"traceEvents":\n[}', "line 2"),
        "other json": ('{"name": "x"}', "no traceEvents"),
        "other array": ('[{"name": "x"}]', "trace event"),
        "nested": ('{"traceEvents":' + "[" * 200000, "limit of 100000"),
        "own child": (v8_with(nodes=[v8_node(1, "a", children=[1])]), "cycle"),
        "few times": (v8_with(timeDeltas=[1]), "4 samples, but only 1"),
        "frame cycle": (TRACE | {"stackFrames": loop}, "cycle"),
        "parent cycle": (nflxprofile(nodes=cycle, params=["has_parent"]), "cycle"),
        "swollen": (gzip.compress(b"[{}") + gzip.compress(b" " * 2**24) * 400, "limit"),
        "endless": (gzip.compress(b"a;b") + gzip.compress(b";c" * 2**23) * 400, "limit"),
        "swollen pprof": (sound + gzip.compress(b"\x60\1" * 2**23) * 400, "times its size"),
    }


def test_damaged_files_are_refused_by_name_and_place():
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))

    write("kept", "earlier")
    for what, (contents, cause) in damaged_files().items():
        name = write("bad-file", contents)
        said = ctprof("convert", name, "-o", "kept", status=1, preexec_fn=limit_memory).stderr
        assert "bad-file: " in said and cause in said, what
        assert Path("kept").read_text() == "earlier"
