"""A trace's slices as stacks, Kineto's kernels as operations, and operations as a trace."""

import json
import random
from collections import Counter
from pathlib import Path

import pytest
from formats import EPOCH_NS, convert, flame, folded, name_event, report, slice_event, write
from support import CTPROF, TOP, ctprof, load, run
from traces import US, kernel, kineto, launch, live_profile, of_gpu, on_host, step

pytestmark = pytest.mark.unprivileged


def in_us(stacks):
    return {stack: ns / US for stack, ns in stacks.items()}


def as_trace(*arguments):
    ctprof("convert", "-o", "out.trace.json", *arguments)
    return json.loads(Path("out.trace.json").read_text())["traceEvents"]


def track_texts(events, kind, key):
    return {e["pid"]: e["args"][key] for e in events if e["name"] == f"{kind}_{key}"}


def test_slices_become_stacks_by_their_self_time():
    events = [
        slice_event("load", 110, 30),
        slice_event("step", 100, 100),
        slice_event("mark", 150, 0),
        {"ph": "B", "name": "step", "ts": 300, "pid": 1, "tid": 1},
        {"ph": "E", "ts": 350, "pid": 1, "tid": 1},
        slice_event("other", 120, 500, pid=0),
        name_event("process", "app", pid=1),
    ]
    source = write("t.json", events)
    wanted = {"app;step": 120, "app;step;load": 30, "other": 500}
    assert in_us(folded(source)) == in_us(flame(source)) == wanted
    profile = convert(source)
    assert profile.types == [("slices", "count"), ("slice_time", "nanoseconds")]
    assert profile.total(of="slices") == 5 and in_us(folded("out.pb.gz")) == wanted
    assert in_us(folded(source, "--start=20us", "--end=60us", "--pid=1")) == {
        "app;step": 20,
        "app;step;load": 20,
    }
    for again in (source, "out.pb.gz"):
        as_trace(again)
        assert in_us(folded("out.trace.json")) == wanted


@pytest.mark.parametrize("seed", range(3))
def test_a_stack_is_the_open_slices_even_if_they_do_not_nest(seed):
    chance = random.Random(seed)
    spans = [(chance.randint(1, 200), chance.randint(0, 40), f"f{n}") for n in range(60)]
    spans.sort(key=lambda span: (span[0], -span[1]))
    truth = Counter(
        ";".join(name for start, length, name in spans if start <= now < start + length)
        for now in range(250)
    )
    del truth[""]
    source = write("t.json", [slice_event(name, start, length) for start, length, name in spans])
    assert in_us(folded(source)) == truth and convert(source).total(of="slices") == 60


def test_slices_that_all_overlap_take_no_quadratic_work():
    source = write("t.json", [slice_event(f"f{n}", n, 20_000) for n in range(1, 20_000)])
    done = ctprof("report", "--json", "--sample-type", "slices", source)
    assert json.loads(done.stdout)["total"] == 19_999 and "overlap too many" in done.stderr


def test_beside_samples_or_a_gpu_they_must_be_asked_for():
    top = {"traceEvents": [slice_event("task", 1, 9)], "stackFrames": {"1": {"name": "f"}}}
    sampled = write("s.json", top | {"samples": [{"ts": 2, "sf": 1, "pid": 1, "tid": 1}]})
    assert folded(sampled) == {"f": 1}
    assert folded(sampled, write("t.json", [slice_event("more", 1, 1)])) == {"f": 1}
    for option in ("--slices", "--sample-type=slice_time"):
        assert in_us(folded(sampled, option)) == in_us(flame(sampled, option)) == {"task": 9}
        assert convert(sampled, option).total(of="slices") == 1
    gpu = write("g.json", kineto(step()))
    assert "slices" not in dict(convert(gpu).types)
    assert in_us(folded(gpu, "--slices"))["python;step;load"] == 150


def test_pytorch_frames_and_its_own_span():
    events = [
        on_host("a (b)/net.py(12): <lambda>", 10, 9, "python_function"),
        on_host("<built-in method to of Tensor object at 0x7f01>", 11, 1, "python_function"),
        on_host("<built-in method to of Tensor object at 0x7f02>", 13, 2, "python_function"),
        on_host("PyTorch Profiler (0)", 1, 100, "Trace", "Spans", "PyTorch Profiler"),
    ]
    source = write("t.json", kineto(events))
    inner = "<lambda>;<built-in method to of Tensor object>"
    assert in_us(folded(source)) == {"<lambda>": 6, inner: 3}
    (line,) = convert(source).within("<lambda>")[0].locations[-1].lines
    assert (line.file, line.line) == ("a (b)/net.py", 12)


def test_operations_are_on_their_launch_stacks():
    source = write("t.json", kineto(step(), rank=5, host_name="node"))
    assert in_us(folded(source)) == {
        "python;[no launch stack];early": 10,
        "python;step;aten::mm;cudaLaunchKernel;gemm": 50,
        "python;step;aten::add;cuLaunchKernel;add": 40,
        "python;step;cudaGraphLaunch;ncclAllReduce": 20,
        "python;step;cudaGraphLaunch;Memcpy DtoH": 5,
    }
    assert in_us(folded(source, "--sample-type=gpu_idle")) == {
        "python;step": 100,
        "python;step;load": 150,
        "python;step;aten::add": 8,
        "python;step;aten::add;cuLaunchKernel": 2,
    }
    profile = convert(source)
    (collective,) = profile.within("ncclAllReduce")
    assert collective.values["gpu_queued"] == 10 * US
    assert collective.labels == {
        **{"pid": 50, "tid": 51, "comm": "python", "thread": "main", "host": "node", "rank": 5},
        **{"device": "gpu-2", "stream": 9, "process_group": "dp"},
        "timestamp": EPOCH_NS + 440 * US,
    }
    assert profile.within("early")[0].values["gpu_queued"] == 0
    assert profile.comments[0].startswith("Device 1 of 1: gpu-2 (Model 2)")
    (device,) = report(source, "--view=devices")["devices"]
    assert device["busy_ns"] == 115 * US


def test_older_kineto_and_what_only_looks_like_it():
    events = [
        launch(10, 1, cat="Runtime", tid="51"),
        kernel("gemm", 20, 5, 1, cat="Kernel") | {"tid": "stream 7"},
        slice_event("sys_read", 10, 5, cat="kernel"),
    ]
    assert in_us(folded(write("t.json", events))) == {"cudaLaunchKernel;gemm": 5}


def test_an_operation_without_a_valid_time_is_counted_as_lost():
    events = [launch(10**12, 1), launch(10**12 + 5, 2), kernel("zero", 0, 0, 1)]
    events += [kernel("unlaunched", 0, 0, 7), {"ph": "f", "id": 1, "pid": 2, "tid": 7, "ts": 0}]
    profile = convert(write("t.json", [*events, kernel("good", 10**12 + 9, 1, 2)]))
    assert report("t.json", "--view", "info")["duration_ns"] == 10 * US
    assert [profile.total(of=name) for name in ("gpu_operations", "gpu_idle")] == [1, 0]
    assert "Lost GPU operations (no valid time): 2" in profile.comments


def test_a_launch_that_several_processes_claim_is_unknown():
    source = write("t.json", [launch(1, 1, pid=50), launch(2, 1, pid=60), kernel("k", 9, 1, 1)])
    assert in_us(folded(source)) == {"[no launch stack];k": 1}
    assert "1 operation has no launch stack" in ctprof("report", source).stderr


def test_a_gpu_whose_ordinal_is_a_pid_gets_its_own_process():
    source = write("t.json", kineto(step(pid=1, device=1)))
    events = as_trace(source)
    labels = track_texts(events, "process", "labels")
    where = {e["name"]: labels[e["pid"]] for e in events if e["ph"] == "X"}
    assert where["gemm"] == where["Stream Sync"] == "GPU 1" and where["aten::mm"] == "CPU"
    ends = {e["ph"]: labels[e["pid"]] for e in events if e["name"] == "ac2g"}
    assert ends == {"s": "CPU", "f": "GPU 1"} and convert(source).labels("pid") == {1}


@pytest.mark.parametrize("ranks", [(0, 1), (None, None)])
def test_two_ranks_with_the_same_ids_stay_apart(ranks):
    """As in two containers. Without ranks, most samples must differ, or they are repeats."""
    other = json.loads(json.dumps(step()).replace("aten::mm", "aten::bmm"))
    other = later(other, 1 if ranks[0] is None else 0)
    other[7]["ts"] -= 1
    sources = [write(f"{n}.json", kineto(e, ranks[n])) for n, e in enumerate((step(), other))]
    events = as_trace(*sources)
    gpus = {e["pid"] for e in events if e["name"] == "gemm"}
    assert [track_texts(events, "process", "labels")[pid] for pid in gpus] == ["GPU 2"] * 2
    assert len({e["id"] for e in events if e["name"] == "ac2g"}) == 2
    assert convert("out.trace.json").total(of="gpu_operations") == 10
    ranks = ["./0.json", "./1.json"] if ranks[0] is None else ranks
    assert len({e["pid"] for e in events if e["name"] == "aten::add"}) == 2
    assert of_gpu(convert("out.trace.json")) == of_gpu(convert(*sources))
    assert convert(*sources).total(lambda s: s.labels["rank"] == ranks[1], "gpu_idle") == 261 * US
    devices = [text for text in convert(*sources).comments if text.startswith("Device")]
    assert [f"rank {n}" in text for n, text in zip(ranks, devices)] == [True, True]


def later(events, us):
    return [event | {"ts": event["ts"] + us} if "ts" in event else event for event in events]


def gpus_of(*sources, keys=("rank", "busy_ns", "idle_ns")):
    rows = report(*sources, "--view", "devices")["devices"]
    return [tuple(row.get(key) for key in keys) for row in rows]


def test_without_ranks_a_gpu_belongs_to_one_process():
    first, second = (write(f"a{n}.json", kineto(later(step(), n * 9000))) for n in (1, 2))
    other = write("b.json", kineto(later(step(pid=60), 5000)))
    keys = ("rank", "gpu_operations")
    assert gpus_of(first, second, keys=keys) == [(None, 10)]
    ctprof("convert", first, other, second, "-o", "all.pb.gz")
    ctprof("convert", other, "-o", "b.pb.gz")
    for sources in ([first, other, second], ["all.pb.gz"], ["all.pb.gz", first, other]):
        assert gpus_of(*sources, keys=keys) == [("a1.json", 10), ("b.json", 5)]
    assert gpus_of(first, "b.pb.gz", keys=keys) == [("a1.json", 5), ("b.pb.gz", 5)]


@pytest.mark.parametrize("name", ["t.trace.json", "t.xplane.pb"])
def test_trace_to_trace_doubles_nothing(name):
    source = write("t.json", kineto(step(), rank=1))
    ctprof("convert", source, "-o", name, "--per-device", "devices", "--sample-type=gpu")
    assert len(report(name, "--view=events")["events"]) == 14
    (part,) = Path("devices").iterdir()
    assert part.name.startswith("gpu-2") and len(of_gpu(load(part))) > 5
    assert of_gpu(convert(name)) == of_gpu(convert(source)) == of_gpu(load(part))
    assert of_gpu(convert(part, name, source)) == of_gpu(load(part))


def test_a_recording_has_a_track_for_each_stream_and_arrows():
    events = as_trace(write("live.pb.gz", live_profile()))
    threads = {
        (e["pid"], e["tid"]): e["args"]["name"] for e in events if e["name"] == "thread_name"
    }
    slices = {(e["name"], threads[e["pid"], e["tid"]], e["ts"]) for e in events if e["ph"] == "X"}
    assert slices == {
        *[("gemm", "stream 7", 30), ("fill", "stream 0", 40), ("add", "stream 7", 200)],
        *[("launch in step", "worker", 10), ("launch in main", "worker", 199)],
        *[("main", "worker", 1), ("load", "worker", 1)],
        ("load", "idle, waiting for the host", 80),
    }
    arrows = {}
    for e in events:
        if e["ph"] in "sf":
            arrows.setdefault(e["id"], []).append((e["ph"], threads[e["pid"], e["tid"]], e["ts"]))
    assert list(arrows.values()) == [
        [("s", "worker", 10), ("f", "stream 7", 30)],
        [("s", "worker", 199), ("f", "stream 7", 200)],
    ]
    assert sorted(track_texts(events, "process", "name").values()) == ["app", "nvidia-0"]


@pytest.mark.parametrize("first", [".trace.json", ".xplane.pb"])
@pytest.mark.parametrize("second", [".trace.json", ".xplane.pb"])
def test_a_recording_reads_back_as_it_was(first, second):
    source = write("live.pb.gz", live_profile())
    wanted = of_gpu(convert(source))
    ctprof("convert", source, "-o", "a" + first)
    ctprof("convert", "a" + first, "-o", "b" + second)
    profile = convert("b" + second)
    assert len(wanted) == 4 and of_gpu(profile) == wanted
    assert "nvidia-0 (Test GPU, 0000:01:00.0)" in profile.comments[0]
    assert of_gpu(convert(source, "a" + first, "b" + second)) == wanted


def test_an_nflxprofile_samples_the_spans():
    source = write("t.json", kineto(step()))
    assert "1 us of gpu" in ctprof("convert", source, "-o", "t.nflxprofile").stderr
    assert flame("t.nflxprofile") == in_us(flame(source))
    times = [s.labels["timestamp"] for s in convert("t.nflxprofile").within("gemm")]
    assert max(times) - min(times) == pytest.approx(49 * US, abs=10)


def test_filters_choose_tracks():
    sources = [write(f"{n}.json", kineto(step(50 + n, n), n)) for n in (1, 2)]
    of_rank = as_trace(*sources, "--label=rank=2")
    assert {e["pid"] for e in of_rank if e["ph"] == "X"} == {2, 52}
    assert {e["pid"] for e in as_trace(*sources, "--device=gpu-1") if e["ph"] == "X"} == {1}


def test_torch_profiler_agrees():
    python = TOP / "build/torch/bin/python"
    if not python.exists():
        pytest.skip("there is no PyTorch: run tools/install-torch")
    script = """
import json, torch
with torch.profiler.profile(with_stack=True) as profiler:
    with torch.profiler.record_function("forward"):
        loss = torch.nn.Linear(64, 64)(torch.randn(64, 64)).sum()
    loss.backward()
profiler.export_chrome_trace("t.json")
print(json.dumps({row.key: row.self_cpu_time_total for row in profiler.key_averages()}))
"""
    theirs = json.loads(run(python, "-B", "-c", script).stdout)
    ours = in_us({row["name"]: row["self"] for row in report("t.json")["functions"]})
    for name in ("aten::addmm", "aten::mm", "aten::sum"):
        assert ours[name] == pytest.approx(theirs[name], abs=0.1)
    assert any(";forward;" in stack and "aten::addmm" in stack for stack in folded("t.json"))


def test_arguments_take_no_memory():
    events = [on_host("op", n, 1, shapes=f"{n} " * 4000) for n in range(1000, 4000)]
    source = write("t.json", events)
    done = run("prlimit", "--data=30000000", CTPROF, "report", "--json", source)
    assert Path(source).stat().st_size > 60e6 and json.loads(done.stdout)["total"] == 3000 * US


@pytest.mark.parametrize("ranks", [(0, 1), (None, None)])
def test_namesakes_keep_their_models(ranks):
    traces = [kineto(step(pid=50 + n), rank) for n, rank in enumerate(ranks)]
    traces[1]["deviceProperties"][2]["name"] = "Other (new)"
    sources = [write(f"w{n}.json", trace) for n, trace in enumerate(traces)]
    for name in ("all.pb.gz", "all.trace.json"):
        ctprof("convert", *sources, "-o", name)
    ctprof("convert", "all.pb.gz", "-o", "all.xplane.pb")
    for inputs in (sources, ["all.pb.gz"], ["all.trace.json"], ["all.xplane.pb"]):
        assert gpus_of(*inputs, keys=["description"]) == [("Model 2",), ("Other (new)",)]


def test_successive_traces_add_up_also_once_they_are_stored():
    sources = [write(f"s{n}.json", kineto(later(step(), n * 10**6), 0)) for n in range(3)]
    ((_, busy, idle),) = gpus_of(sources[0])
    assert gpus_of(*sources) == [("0", 3 * busy, 3 * idle)]
    for name in ("two.pb.gz", "two.trace.json", "two.xplane.pb"):
        ctprof("convert", sources[0], sources[2], "-o", name)
        assert gpus_of(name) == [("0", 2 * busy, 2 * idle)]
        assert gpus_of(name, sources[1]) == gpus_of(*sources)


@pytest.mark.parametrize("options", [[], ["--slices"]])
def test_a_trace_compares_with_its_folded_stacks_by_time(options):
    source = write("t.json", kineto(step()))
    ctprof("convert", source, *options, "-o", "t.folded")
    for ours, base in ((source, "t.folded"), ("t.folded", source)):
        rows = report(ours, "--base", base, *options)["functions"]
        assert rows and all(abs(row["self_change"]) < 1e-9 for row in rows)


def test_the_devices_of_a_gap_and_of_slices():
    source = write("t.json", kineto(step()))
    text = ctprof(
        "report", source, "--view", "devices", "--start", "100us", "--end", "200us"
    ).stdout
    assert "gpu-2 (Model 2): no operations." in text and "load (io.py:30)" in text
    assert gpus_of(write("cpu.json", [on_host("op", 1, 5)]), keys=["samples"]) == [(0,)]
    assert "no GPU operations" in ctprof("report", "cpu.json", "--view", "devices").stdout
