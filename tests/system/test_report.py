"""The views, as JSON and for people."""

import os
import pty
import termios

import pytest
from formats import (
    EPOCH_NS,
    MS,
    PERF_SCRIPT,
    cpuprofile,
    flame,
    name_event,
    paths,
    pprof_bytes,
    random_samples,
    report,
    slice_event,
    timed_profile,
    v8_node,
    write,
)
from support import CTPROF, ctprof, running

pytestmark = pytest.mark.unprivileged
ASCII = {"env": {"LANG": "C"}}


def test_top_counts_recursion_once():
    found = report(write("in", "a;b;a;b 3\na 1\nc 2\n"))
    assert found["total"] == 6
    assert [tuple(row.values()) for row in found["functions"]] == [
        ("b", 3, 3),
        ("c", 2, 2),
        ("a", 1, 4),
    ]
    (row,) = report("in", "--base", write("old", "c 1\ngone 11\n"), "--rows", 1)["functions"]
    assert list(row.values()) == ["gone", 0, 0, -6, -6, 11, 11]


def test_flame_has_long_keys_and_first_seen_order():
    tree = report(write("perf", PERF_SCRIPT), "--view", "flame")
    assert [child["name"] for child in tree["children"]] == ["app", "GC 2 [old]", "other"]
    work = {"name": "work", "libtype": "user", "value": 1, "children": []}
    assert tree["children"][2] == {"name": "other", "libtype": "", "value": 0, "children": [work]}
    assert flame("perf", "--inverted", "--pid", 20) == {"work;other": 1}


def test_small_frames_count_for_their_callers():
    assert flame(write("in", "a;b 98\na;c 1\nd;e 1\n"), "--min-percent", 2) == {
        "": 1,
        "a": 1,
        "a;b": 98,
    }


@pytest.mark.parametrize("flavor", ["standard", "nodejs", "nodejs-package"])
def test_an_inverted_tree_is_the_same_above_the_threshold(flavor):
    def pruned(tree, least):
        for child in list(tree["children"]):
            weight = sum(paths(child).values())
            if weight < least:
                tree["children"].remove(child)
                tree["value"] += weight
            else:
                pruned(child, least)
        return tree

    files = timed_profile("in", random_samples(3)), write("node", NODE), write("perf", PERF_SCRIPT)
    options = (*files, "--inverted", "--flavor", flavor)
    whole = report(*options)
    assert report(*options, "--min-percent", 1) == pruned(whole, sum(paths(whole).values()) / 100)


def test_deep_trees_need_no_recursion():
    text = ctprof("report", write("in", "f;" * 60000 + "g 1\n"), "--view", "flame", "--json").stdout
    assert text.count('"name":"f"') == 60000 and text.endswith("]}" * 60002 + "\n")


def test_a_sample_at_every_level_of_a_deep_tree():
    levels = range(1, 60001)
    nodes = [v8_node(n, f"f{n % 2}", **({"parent": n - 1} if n > 1 else {})) for n in levels]
    name = write("deep", {"nodes": nodes, "samples": [*levels], "timeDeltas": [1] * 60000})
    rows = [tuple(row.values()) for row in report(name)["functions"]]
    assert rows == [("f1", 30000, 60000), ("f0", 30000, 59999)]
    commands = [("report", "--inverted"), ("convert", "--per-device", "parts")]
    commands += [("convert", "-o", out) for out in ("p", "p.folded", "p.trace.json")]
    for command in commands:
        assert "frames, over the limit" in ctprof(*command, name, status=1).stderr
    assert report(name, "--inverted", "--max-depth", 3)["children"]


def test_the_java_flavor_and_package_names():
    frames = ["La/b/C$$Lambda;::run::x (/tmp/perf-1.map)", "Interpreter (/tmp/perf-1.map)"]
    frames += ["Lx/Y;::go (/tmp/perf-1.map)", "Launch (/bin/java)"]
    name = write("in", "vm 1 1.000000: cycles:\n" + "".join(f"\t1 {f}\n" for f in frames))
    assert flame(name, "--flavor", "java") == {"vm;Launch;x.Y::go;a.b.C::run": 1}
    assert flame(name, "--package-name") == {"La;b;C$$Lambda": 1}


NODE = """\
node;InterpretedFunction:get x /app/a.js:3;ArgumentsAdaptorTrampoline;LazyCompile:* fs.js:9 2
node;LazyCompile:*get x /app/a.js:3;LazyCompile:* fs.js:9 5
node;LazyCompile:f /node_modules/a/node_modules/@s/p/i.js:1;Builtins_LoadIC;read_[k] 1
"""


def test_the_nodejs_flavors():
    tree = report(write("in", NODE), "--flavor", "nodejs")
    assert paths(tree) == {"node;get x;(anonymous)": 7, "node;f;Builtins_LoadIC;read": 1}
    getter = tree["children"][0]["children"][0]
    assert getter["extras"] == {
        **{"javascript": True, "v8_jit": True, "optimized": 5, "file": "/app/a.js:3:0"},
        "realName": "LazyCompile:*get x /app/a.js:3",
    }
    assert getter["children"][0]["extras"]["argumentAdaptor"] == 2
    packages = write("packages", NODE.replace("get x", "x"))
    assert flame(packages, "--flavor", "nodejs-package") == {
        "(native);(app code);(node api)": 7,
        "(native);@s/p;(kernel)": 1,
    }
    assert flame(write("v8", cpuprofile()), "--flavor", "nodejs-package") == {
        "(native);(app code)": 1,
        "(native);(app code);@a/b": 2,
    }


def test_the_tiers_of_newer_node():
    marks = ["JS:~", "JS:^", "JS:+", "JS:*", "Function:^"]
    name = write("in", "".join(f"JS::Call;{mark}fib /x/a.js:1:13 1\n" for mark in marks))
    tree = report(name, "--flavor", "nodejs")
    assert paths(tree) == {"JS::Call;fib": 5}
    assert tree["children"][0]["children"][0]["extras"]["optimized"] == 2
    assert flame(name, "--flavor", "nodejs-package") == {"(native);(app code)": 5}


def test_differential_and_elided_trees():
    new = write("new", "a;b 3\na;c 2\nn;e;w 1\n")
    old = write("old", "a;b 1\na;c 3\na;c_[k] 3\ng;o 5\n")
    assert flame(new, "--base", old, key="d") == {"a;b": 2, "n;e;w": 1}
    assert flame(new, "--base", old, "--elided") == {"a;c": 2, "g;o": 2}


def test_a_callers_change_includes_the_stacks_that_are_gone():
    new, old = write("new", "main;a 4\n"), write("old", "main;a 2\nmain;gone 2\n")
    shown = ctprof("report", new, "--base", old, "--view", "flame").stdout
    assert [line.split() for line in shown.splitlines()[-3:]] == [
        ["100.0%", "root"],
        ["100.0%", "main"],
        ["100.0%", "+50.0%", "100.0%", "+50.0%", "a"],
    ]


def test_one_range_against_another():
    ranges = ("--start", 1, "--end", 2, "--base-end", 1, "--pid", 10)
    assert list(flame(write("perf", PERF_SCRIPT), *ranges, "--elided")) == [
        "app;main;read;sys_read"
    ]
    assert list(flame("perf", *ranges, key="d").values()) == [1]


def test_namesakes_pair_by_their_lines_where_they_can():
    def profile(name, lines, samples):
        nodes = [v8_node(2 + i, "", "file:///a.js", line) for i, line in enumerate(lines)]
        root = v8_node(1, "(root)", children=[node["id"] for node in nodes])
        return write(name, {"nodes": [root, *nodes], "samples": samples})

    new, old = profile("new", [5, 1], [2, 3, 3, 3]), profile("old", [1, 4], [2, 2, 2, 3])
    assert flame(new, "--base", old, key="d") == {}


def test_heat_map_cells():
    offsets = [0, 249_999_999, 250 * MS, 1999 * MS, 4000 * MS]
    name = timed_profile(
        "in", [(["f"], [1, MS], {"timestamp": EPOCH_NS + 123 + t}) for t in offsets]
    )
    assert report(name, "--view", "heatmap", "--rows", 4) == {
        "rows": [750, 500, 250, 0],
        "columns": [0, 1, 2, 3, 4],
        "values": [[0, 0, 1, 2], [1, 0, 0, 0], [0] * 4, [0] * 4, [0, 0, 0, 1]],
        "maxvalue": 2,
    }


def test_idle_time_stays_in_the_heat_map():
    values = report(write("v8", cpuprofile()), "--view", "heatmap")["values"]
    assert [sum(column) for column in values] == [2, 1, 0]


def test_events_overlap_a_range_inclusively():
    events = [slice_event("long", 0, 900), slice_event("early", 50, 50, tid=2)]
    events += [slice_event("late", 200, 5, args={"pid": 7, "thread_id": 8})]
    name = write("trace", [*events, name_event("thread", "io", pid=1, tid=2)])

    def names(*options):
        return [event["name"] for event in report(name, "--view", "events", *options)["events"]]

    assert names("--start", "100us", "--end", "200us") == ["long", "early", "late"]
    assert names("--start", "101us", "--end", "199us") == ["long"]
    assert names("--sort", "end") == ["early", "late", "long"]
    assert names("--thread", "io") == ["early"]
    assert names("--pid", 7, "--tid", 8) == ["late"]


def test_threads_and_info():
    found = report(write("perf", PERF_SCRIPT), "--view", "threads", "--sample-type", "samples")
    assert found["threads"][0] == {"pid": 10, "tid": 11, "comm": "app", "name": "app", "value": 1}
    info = report("perf", "--view", "info")
    assert (info["processes"], info["threads"], info["idle_samples_dropped"]) == (2, 3, 1)
    assert info["sample_types"][1] == {"type": "cpu", "unit": "nanoseconds", "total": 3 * MS}


def test_an_id_means_something_only_on_its_host():
    task = {"pid": 1, "tid": 1, "comm": "p"}
    samples = [(["f"], [1], task | {"host": "a"}), (["f"], [2], task | {"host": "b"})]
    info = report(write("hosts", pprof_bytes(samples)), "--view", "info")
    assert (info["processes"], info["threads"]) == (2, 2)
    rows = report("hosts", "--view", "threads")["threads"]
    assert [(row["host"], row["value"]) for row in rows] == [("b", 2), ("a", 1)]
    assert ctprof("report", "hosts", "--view", "threads").stdout.splitlines()[2:4] == [
        "total      %  host      pid      tid  process  thread",
        "    2  66.7%  b           1        1  p        -",
    ]
    assert "host" not in ctprof("report", "hosts", "--view", "threads", "--label=host=a").stdout


@pytest.mark.parametrize("view", ["top", "threads"])
def test_a_count_that_follows_from_the_period_can_be_chosen(view):
    write("in", pprof_bytes([(["f"], [50], {})], [("cpu", "milliseconds")], period=10))
    assert report("in", "--view", view, "--sample-type=samples")["total"] == 5


def test_the_losses_of_a_base_are_told():
    write("base", pprof_bytes([(["f"], [5], {})], comments=["Lost samples (x): 50"]))
    said = ctprof("report", write("now", "f 1\n"), "--base=base").stderr
    assert said == "Lost samples (x): 50, in the whole base\n"


def test_trees_and_tables_for_people():
    name = write("in", "main;a;b 6000\nmain;c_[k] 3000\nmain 1000\nmain;tiny 1\n")
    assert ctprof("report", name, "--view", "flame", **ASCII).stdout.splitlines() == [
        "Total: 10,001 samples",
        "",
        " total    self  function",
        "100.0%          root",
        "100.0%   10.0%  main",
        " 60.0%          |- a",
        " 60.0%   60.0%  |  b",
        " 30.0%   30.0%  `- c  [kernel]",
        "Frames under 0.5% are left out. --min-percent 0 shows all.",
    ]
    assert ctprof("report", name, "--rows", 1, **ASCII).stdout.splitlines()[2:] == [
        "  self      %   total      %  function",
        " 6,000  60.0%   6,000  60.0%  b",
        "... and 4 more functions. --rows N shows more.",
    ]
    lines = ctprof("report", write("perf", PERF_SCRIPT), "--view", "heatmap", "--rows", 4, **ASCII)
    assert "     0 s | #  | 1\n     1 s |#   | 1\n     2 s |   #| 1\n" in lines.stdout


def test_units_numbers_and_words():
    def text(*arguments):
        return ctprof("report", *arguments).stdout

    clock = write("clock", "a 1 1.000000: 2500000 task-clock:u:\n\t1 f (/a)\n")
    assert text(clock).startswith("Total: 2.50 ms of task-clock:u\n")
    assert "task-clock:u/count: 2.50 ms" in text(clock, "--view", "info")
    assert report(clock)["unit"] == "count"
    assert text(write("one", "a 1\n")).startswith("Total: 1 sample\n")
    assert text(write("t", [slice_event("a", 1, 1)]), "--view", "events").startswith(
        "Total: 1 event\n"
    )
    assert text("one", "--view", "devices").split()[-2] == "-"
    lines = text(write("signed", "a -5\nb 7\nc 90\nd -90\n")).splitlines()[3:]
    assert {len(line) for line in lines} == {29} and "-250%" in lines[2]
    said = ctprof("convert", write("perf", PERF_SCRIPT), "-o", "p").stderr
    assert "1 sample (pid 0: idle, or outside perf's pid namespace)" in said


@pytest.mark.parametrize("view", "top flame heatmap events threads devices info".split())
def test_names_cannot_act_on_the_terminal(view):
    evil = "\x1b]0;x\x07\r\u202e\x9b"
    labels = {"comm": evil, "thread": evil, "device": evil, evil: evil, "timestamp": EPOCH_NS + MS}
    profile = timed_profile(evil, [([evil], [1], labels)], types=[(evil, evil)], comments=[evil])
    trace = write("trace", [slice_event(evil, 1, 1), name_event("thread", evil, pid=1, tid=1)])
    done = ctprof(
        "report", trace if view == "events" else profile, "--view", view, text=False, errors=None
    )
    text = (done.stdout + done.stderr).decode()
    assert "\\x1b]0;x" in text and text.replace("\n", "").isprintable()


def test_names_are_cut_to_the_terminal():
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 60))
    name = write("in", "界" * 100 + " 1\n")
    with running(CTPROF, "report", name, stdout=theirs, env={"LANG": "C.UTF-8"}) as process:
        assert process.wait() == 0
    os.close(theirs)
    with open(ours, encoding="utf-8") as screen:
        lines = [screen.readline() for _ in range(4)]
    assert lines[3] == "    1 100.0%      1 100.0%  " + "界" * 15 + "…\n"
