"""Writing, merging and filtering. The writers' output is judged by readers that are not ours."""

import gzip
import json
from collections import Counter
from itertools import accumulate
from pathlib import Path

import pytest
from formats import (
    EPOCH_NS,
    MS,
    PERF_SCRIPT,
    convert,
    flame,
    folded,
    name_event,
    pprof_bytes,
    random_samples,
    report,
    slice_event,
    timed_profile,
    write,
)
from google.protobuf import text_format
from pprof_file import Profile, message_class
from support import ctprof, load

pytestmark = pytest.mark.unprivileged
seeds = pytest.mark.parametrize("seed", range(8))


def contents(profile):
    totals = Counter()
    for sample in profile.samples:
        for kind, value in sample.values.items():
            totals[tuple(sample.locations), frozenset(sample.labels.items()), kind] += value
    header = profile.message
    return totals, profile.types, profile.comments, header.time_nanos, header.period


def by_stack(samples):
    return Counter(";".join([labels["comm"], *names]) for names, _, labels in samples)


@seeds
def test_pprof_and_textproto_lose_nothing(seed):
    odd = [([], [-(2**63), 2**63 - 1], {"pid": 0}), (["(idle)", "\n\x1b"], [0, 0], {"k": "v"})]
    source = timed_profile("in", random_samples(seed) + odd, comments=["b", "a", "b"])
    expected = contents(load(source))
    assert contents(convert(source)) == expected
    ctprof("convert", source, "-o", "p.textpb")
    parsed = text_format.Parse(Path("p.textpb").read_text(), message_class()())
    assert contents(Profile(gzip.compress(parsed.SerializeToString()))) == expected
    assert contents(convert("p.textpb")) == expected
    assert contents(convert(write("theirs", text_format.MessageToString(parsed)))) == expected


@seeds
def test_folded_round_trip(seed):
    samples = random_samples(seed)
    source = timed_profile("in", samples)
    assert folded(source) == by_stack(samples)
    ctprof("convert", source, "-o", "p.folded.gz")
    assert gzip.decompress(Path("p.folded.gz").read_bytes()).endswith(b"\n")
    assert flame("p.folded.gz") == by_stack(samples)


def test_names_cannot_break_folded_lines():
    source = write("in", pprof_bytes([(["#a;b\n", "c 5"], [2], {})]))
    ctprof("convert", source, "-o", "p.folded")
    assert folded("p.folded") == {"_a:b\\x0a;c_5": 2}


@seeds
def test_nflxprofile_round_trip(seed):
    samples = random_samples(seed)
    source = timed_profile("in", samples)
    ctprof("convert", source, "-o", "p.nflxprofile")
    message = message_class("nflxprofile.Profile").FromString(Path("p.nflxprofile").read_bytes())
    nodes = {entry.key: entry.value for entry in message.nodes}
    stacks = [[frame.function_name for frame in nodes[n].stack] for n in message.samples]
    assert stacks == [names for names, _, _ in samples]
    times = [(labels["timestamp"] - EPOCH_NS) / 1e9 for _, _, labels in samples]
    assert list(accumulate(message.time_deltas)) == pytest.approx(times, abs=1e-6)
    expected = [(n, {k: v for k, v in labels.items() if k != "thread"}) for n, _, labels in samples]
    assert [(s.names[::-1], s.labels) for s in convert("p.nflxprofile").samples] == expected


def test_nflxprofile_without_times_or_names_gains_none():
    ctprof("convert", write("in", "a;b 3\na 2\n"), "-o", "p.nflxprofile")
    assert [(s.names, s.labels) for s in convert("p.nflxprofile").samples] == [
        (["b", "a"], {}),
        (["a"], {}),
    ]
    assert flame("p.nflxprofile") == {"a;b": 3, "a": 2}


@seeds
def test_trace_round_trip(seed):
    samples = random_samples(seed)
    ctprof("convert", timed_profile("in", samples), "-o", "p.trace.json")
    events = json.loads(Path("p.trace.json").read_text())["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    stacks = {}
    for event in slices:
        for tick in range(event["ts"], event["ts"] + event["dur"], 1000):
            stacks.setdefault((event["tid"], tick // 1000), []).append(event["name"])
    assert stacks == {(x["tid"], (x["timestamp"] - EPOCH_NS) // MS): n for n, _, x in samples}
    assert len(slices) == sum(
        stacks.get((tid, tick - 1), [])[:depth] != names[:depth]
        for (tid, tick), names in stacks.items()
        for depth in range(1, len(names) + 1)
    )
    found = report("p.trace.json", "--view", "events")
    assert Counter(
        (e["name"], e["start_us"], e["duration_us"]) for e in found["events"]
    ) == Counter((e["name"], e["ts"], e["dur"]) for e in slices)
    assert {(p["name"], t["name"]) for p in found["processes"] for t in p["threads"]} == {
        (labels["comm"], labels["thread"]) for _, _, labels in samples
    }


@pytest.mark.parametrize(
    "tasks, names",
    [
        ([{"pid": 1, "tid": 1, "comm": "p", "host": host} for host in "ab"], ["p on a", "p on b"]),
        ([{"pid": 1, "tid": 1, "comm": "p", "host": "a"}], ["p"]),
        ([{"comm": "p"}, {"comm": "q"}], ["p", "q"]),
        ([{"pid": 1, "comm": "p", "thread": name} for name in "st"], ["p", "p"]),
        ([{"pid": 1, "comm": "p", "cpu": cpu} for cpu in (2, 3)], ["p", "p"]),
    ],
)
def test_threads_that_ids_do_not_tell_apart_have_their_own_tracks(tasks, names):
    samples = [
        ([f"f{number}"], [1, MS], task | {"timestamp": EPOCH_NS + tick * MS + 1000 * number})
        for tick in range(1, 6)
        for number, task in enumerate(tasks)
    ]
    ctprof("convert", timed_profile("in", samples), "-o", "p.trace.json")
    found = report("p.trace.json", "--view", "events")
    processes = {process["pid"]: process["name"] for process in found["processes"]}
    assert [(e["name"], e["duration_us"], processes[e["pid"]]) for e in found["events"]] == [
        (f"f{number}", 5000, name) for number, name in enumerate(names)
    ]


def test_merged_traces_share_a_track_only_under_one_name():
    def trace(number, process, thread):
        names = [name_event("process", process, pid=1), name_event("thread", thread, pid=1, tid=1)]
        return write(f"in{number}", [*names, slice_event(f"{process}/{thread}", number, 1)])

    def tracks(*files):
        found = report(*files, "--view", "events")
        names = {
            (process["pid"], thread["tid"]): f"{process['name']}/{thread['name']}"
            for process in found["processes"]
            for thread in process["threads"]
        }
        assert all(names[e["pid"], e["tid"]] == e["name"] for e in found["events"])
        return sorted(names.values())

    given = [("rank0", "a"), ("rank1", "a"), ("rank0", "b"), ("rank1", "a"), ("rank0", "a")]
    files = [trace(number, *names) for number, names in enumerate(given)]
    assert tracks(*files) == ["rank0/a", "rank0/b", "rank1/a"]
    ctprof("convert", *files, "-o", "all.trace.json")
    assert tracks("all.trace.json", trace(9, "rank2", "a"))[2:] == ["rank1/a", "rank2/a"]


def test_what_is_not_written_is_explained():
    trace = write("trace", [slice_event("a", 0, 10)])
    samples = timed_profile("samples", random_samples(1))
    assert "No slice" in ctprof("convert", trace, "--pid=9", "-o", "x.trace.json").stderr
    assert "Left out 1 slice," in ctprof("convert", samples, trace, "-o", "x").stderr
    assert "Left out" not in ctprof("convert", samples, trace, "-o", "x.trace.json").stderr
    assert "No sample passes" in ctprof("convert", samples, "--pid=9", "--per-device=d").stderr


def test_a_wait_lasts_as_long_as_it_took():
    kinds = [("samples", "count"), ("off_cpu_samples", "count"), ("off_cpu", "nanoseconds")]
    samples = [
        (["run"], [1, 0, 0], {"timestamp": EPOCH_NS + MS}),
        (["wait"], [0, 1, 250 * MS], {"timestamp": EPOCH_NS + 2 * MS}),
    ]
    source = timed_profile("in", samples, types=kinds)
    assert folded(source) == {"run": 1}
    assert ", off_cpu; --sample-type" in ctprof("report", source).stderr
    assert "off_cpu_samples; --sample-type" in ctprof("convert", source, "-o", "p.folded").stderr
    assert folded(source, "--sample-type", "off_cpu") == {"wait": 250 * MS}
    ctprof("convert", source, "--sample-type", "off_cpu_samples", "-o", "p.trace.json")
    (event,) = report("p.trace.json", "--view", "events")["events"]
    assert (event["name"], event["duration_us"]) == ("wait", 250000)


def test_a_part_of_a_trace_keeps_its_arguments_names_and_times():
    arguments = {"deep": [1.5, None, {"x": 'é"'}]}
    events = [slice_event("a", 100, 1), slice_event("b", 200.25, 5, cat="c", args=arguments)]
    source = write("in", [*events, name_event("thread", "main", pid=1, tid=1)])
    ctprof("convert", source, "--start", "50us", "-o", "p.trace.json")
    written = json.loads(Path("p.trace.json").read_text())["traceEvents"]
    assert written[1:] == [events[1] | {"ts": 100.25}, name_event("thread", "main", pid=1, tid=1)]


@pytest.mark.parametrize(
    "filters, leaves",
    [
        ("--pid 10", {"sys_read", "sweep"}),
        ("--pid 10,20 --tid 12 --tid 20", {"sweep", "work"}),
        ("--comm app,other", {"sys_read", "work"}),
        ("--thread other --pid 10", set()),
        ("--dso app", {"sweep"}),
        ("--dso /lib/libc.so.6,[kernel.kallsyms]", {"sys_read"}),
        ("--device cpu --start 1", {"sweep", "work"}),
        ("--device nvidia-0", set()),
        ("--start 250ms --end 1s", {"sys_read"}),
        ("--idle --pid 0", {"do_idle"}),
    ],
)
def test_filters_agree_across_commands(filters, leaves):
    arguments = (write("perf", PERF_SCRIPT), *filters.split())
    assert {s.names[0].partition("(")[0] for s in convert(*arguments).samples} == leaves
    rows = report(*arguments)["functions"]
    assert {row["name"].partition("(")[0] for row in rows if row["self"]} == leaves
    assert sum(map(sum, report(*arguments, "--view", "heatmap")["values"])) == len(leaves)


def test_a_filtered_profile_holds_nothing_of_the_rest():
    profile = convert(write("perf", PERF_SCRIPT), "--start", 2, "--end", 2.8)
    assert not {"app", "main", "swapper"} & set(profile.strings)
    assert (profile.message.time_nanos, profile.message.duration_nanos) == (102e9, 0.75e9)


def test_max_depth_keeps_the_innermost_frames_and_says_so():
    source = write("in", "a;c;d 1\nb;c;d 2\nc;d 4\n[incomplete: x];c;d 8\n")
    assert folded(source, "--max-depth", 2) == {
        "[incomplete: deeper than --max-depth];c;d": 3,
        "c;d": 4,
        "[incomplete: x];c;d": 8,
    }


def test_merging_unites_types_and_scales_units():
    def part(name, types, values, **header):
        return write(name, pprof_bytes([(["f"], values, {})], types, **header))

    one = part("1", [("cpu", "milliseconds")], [2], time_nanos=9, duration_nanos=10, period=1)
    two = part("2", [("x", "bytes"), ("cpu", "nanoseconds")], [7, 5], time_nanos=4, period=50)
    three = part("3", [("cpu", "milliseconds")], [2], time_nanos=19, duration_nanos=10, period=1)
    profile = convert(one, two, three)
    assert profile.types == [("cpu", "nanoseconds"), ("x", "bytes")]
    assert [sample.values for sample in profile.samples] == [{"cpu": 4 * MS + 5, "x": 7}]
    assert (profile.message.time_nanos, profile.message.duration_nanos) == (4, 20)
    assert len(profile.mappings) == 1
    other = part("3", [("cpu", "bytes")], [1])
    assert "cannot merge 3" in ctprof("convert", one, other, "-o", "x", status=1).stderr


def test_no_input_vanishes_from_a_merge():
    timed = write("timed", pprof_bytes([(["f"], [30], {})], [("cpu", "nanoseconds")], period=10))
    counted = write("counted", "g 2\n")
    perf = write("perf", PERF_SCRIPT)
    cycles = write("cycles", "a 1 1.000000: 7 cycles:\n\t1 h (/a)\n")
    for order in (1, -1):
        assert folded(*[timed, counted][::order]) == {"f": 3, "g": 2}
        done = ctprof("report", "--json", *[perf, counted][::order])
        assert json.loads(done.stdout)["total"] == 5 and "adds nothing" not in done.stderr
        assert report(*[timed, perf][::order])["sample_type"] == "cpu"
        said = ctprof("convert", *[cycles, counted][::order], "-o", "p.folded").stderr
        assert "cycles adds nothing to samples" in said
    said = ctprof("report", perf, counted, "--sample-type", "cpu").stderr
    assert "counted adds nothing to cpu" in said


def test_a_failure_leaves_no_folder():
    write("in", "a 1\n")
    for arguments in ["missing"], ["in", "--start", 1], ["in", "-o", "p.trace.json"]:
        ctprof("convert", *arguments, "--per-device", "parts", status=1)
        assert not Path("parts").exists()


def counts_in(merged):
    return [text for text in merged.comments if not text.startswith("# Merged from: ")]


def test_samples_that_lack_python_frames_add_up():
    heading = "# Samples that lack Python frames"
    sources = [
        timed_profile(
            f"in{number}", [([f"f{number}"], [9, MS], {})], comments=[f"{heading}: {lacking}"]
        )
        for number, lacking in enumerate([3, 3, 4])
    ]
    assert counts_in(convert(*sources)) == [f"{heading}: 10"]


def test_devices_are_counted_anew_and_split():
    comments = [
        "Device 1 of 2: cpu (X): 1 samples, 0.001 s",
        "Device 2 of 2: gpu-0 (Y, 0:1): 2 samples, 0.002 s",
        "Lost samples (buffer full): 4",
    ]
    samples = [(["f"], [1, MS], {"device": "cpu"}), (["g"], [2, 2 * MS], {"device": "gpu-0"})]
    source = timed_profile("in", samples, comments=comments)
    later = timed_profile("later", samples, comments=comments, time_nanos=EPOCH_NS + 4000 * MS)
    assert counts_in(convert(source, later, "--device", "gpu-0")) == [
        "# Device 1 of 2: cpu (X): 0 samples, 0.000 s",
        "Device 2 of 2: gpu-0 (Y, 0:1): 4 samples, 0.004 s",
        "Lost samples (buffer full): 8",
    ]
    devices = report(source, "--view", "devices")["devices"]
    assert [(row["name"], row["samples"]) for row in devices] == [("cpu", 1), ("gpu-0", 2)]
    ctprof("convert", source, "--per-device", "parts")
    assert [load(path).total() for path in sorted(Path("parts").iterdir())] == [1, 2]


@pytest.mark.parametrize(
    "command, status, hint",
    [
        ("convert in -o kept --start 1", 1, "--timeline"),
        ("convert in -o kept --to trace", 1, "--timeline"),
        ("report in --view heatmap", 1, "--timeline"),
        ("report in --base-end 1", 1, "--timeline"),
        ("convert in missing -o kept", 1, "missing: No such file"),
        ("convert . -o kept", 1, "directory"),
        ("report .", 1, "perf script -i . | ctprof"),
        ("convert perf in -o kept --start 1", 1, "in: a time range"),
        ("report perf in --view heatmap", 1, "in: a heat map"),
        ("report perf --base in --base-end 1", 1, "base, in: a time range"),
        ("convert in -o - --to trace", 1, "cannot write stdout: in: a trace"),
        ("convert instant -o kept --to folded", 1, "instant has no samples or slices"),
        ("convert in -o kept --from pprof", 1, "not a pprof"),
        ("convert in -o kept --to nflxprofile", 1, "negative"),
        ("convert in -o /dev/full --to folded", 1, "No space"),
        ("report in --sample-type cpu", 1, "has samples"),
        ("convert in", 2, "-o OUT"),
        ("convert - - -o kept", 2, "once"),
        ("convert in -o kept --to cpuprofile", 2, "--to takes"),
        ("convert in -o kept --sample-type samples", 2, "all sample types"),
        ("report", 2, "name a profile"),
        ("report in --start 2 --end 1", 2, "before it starts"),
        ("report in --pid x", 2, "--pid takes"),
        ("report in --view heatmap --inverted", 2, "does not apply"),
        ("report in --view heatmap --rows 0", 2, "--rows takes"),
        ("report in --elided", 2, "--base"),
    ],
)
def test_refusals(command, status, hint):
    write("in", "a;b -1\n")
    write("perf", PERF_SCRIPT)
    write("instant", [slice_event("a", 1, 1) | {"ph": "i"}])
    write("kept", "earlier")
    write("data", "as `perf record --threads` leaves one in its folder")
    assert hint in ctprof(*command.split(), status=status).stderr
    assert Path("kept").read_text() == "earlier"
