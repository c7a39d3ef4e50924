"""`report --view ranks` and `--view devices`, on real jobs and on traces."""

import json
import os
import re
from pathlib import Path

import pytest
from support import TOP, WORKLOADS, ctprof, line_of, load

TORCHRUN = TOP / "build/torch/bin/torchrun"
# torchrun listens on every address, so it gets a network of its own.
OWN_NETWORK = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def report(*arguments):
    return json.loads(ctprof("report", *arguments, "--json").stdout)


@pytest.mark.statistical
@pytest.mark.parametrize(
    "ranks, how, marker", [(3, "work", "sum(range"), (2, "sleep", "time.sleep")]
)
def test_a_slow_rank_of_torchrun_with_gloo(ranks, how, marker):
    if not TORCHRUN.exists():
        pytest.skip("PyTorch is missing: run tools/install-torch")
    job = [TORCHRUN, f"--nproc-per-node={ranks}", "--master-addr=127.0.0.1"]
    job += [WORKLOADS / "gloo_job.py", 1, how]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    ctprof(
        "record",
        "--off-cpu",
        "-F",
        199,
        "-o",
        "job.pb.gz",
        "--",
        *OWN_NETWORK,
        *job,
        env=environment,
    )
    found = report("job.pb.gz", "--view", "ranks")
    assert (found["straggler"], found["method"]) == ("1", "communication"), found
    assert [rank["rank"] for rank in found["ranks"]] == [str(rank) for rank in range(ranks)]
    assert all(rank["cpu_ns"] and rank["off_cpu_ns"] for rank in found["ranks"])
    assert found["ranks"][1]["caused_ns"] > 0.8e9
    line = line_of("gloo_job.py", marker)
    assert found["differences"][0]["name"] == f"augment (gloo_job.py:{line}) < train"


def write_trace(rank, late_us, clock_us):
    """Ten steps of 10 ms, in each of which this rank comes to the collective after `late_us`."""

    def event(category, name, start, length, **arguments):
        track = {"pid": 0, "tid": 7} if category == "kernel" else {"pid": 500, "tid": 500}
        times = {"ts": clock_us + start, "dur": length}
        return {"ph": "X", "cat": category, "name": name, "args": arguments} | track | times

    events = []
    for step in range(10):
        start = step * 10_000 + step * step * 20
        for index, (name, begin, end) in enumerate(
            [("gemm\x1b[2J", 10, 1000), ("ncclDevKernel_AllReduce", 1100 + late_us, 9000)]
        ):
            link = {"correlation": 2 * step + index + 1}
            events += [
                event("python_function", "train.py(5): step", start + begin - 10, 8),
                event("cuda_runtime", "cudaLaunchKernel", start + begin - 8, 4, **link),
                event("kernel", name, start + begin, end - begin, device=0, stream=7, **link),
            ]
        events.append(event("python_function", "train.py(9): log", start + 1050, late_us + 1))
    path = Path(f"rank-{rank}.json")
    path.write_text(json.dumps({"distributedInfo": {"rank": rank}, "traceEvents": events}))
    return path


@pytest.fixture
def traces():
    return [write_trace(0, 0, 1e6), write_trace(1, 5000, 4e6), write_trace(2, 30, 1e6 + 70)]


@pytest.mark.unprivileged
def test_the_straggler_of_traces_is_also_in_their_merge(traces):
    ctprof("convert", *traces, "-o", "all.pb.gz")
    for inputs in (traces, ["all.pb.gz"]):
        found = report(*inputs, "--view", "ranks")
        assert found["straggler"] == "1"
        assert [rank["last_in"] for rank in found["ranks"]] == [0, 10, 0]
    text = ctprof("report", "all.pb.gz", "--view", "ranks").stdout
    assert "Rank 1 is the straggler. It came last to 10 of 10 collectives." in text
    assert re.search(r"50\.0 ms +160 us  log \(train.py:9\)", text)
    others = report("all.pb.gz", "--view", "ranks", "--label", "rank=0", "--label", "rank=2")
    assert others["straggler"] is None


@pytest.mark.unprivileged
def test_one_rank_or_none_has_no_straggler(traces):
    assert report(traces[0], "--view", "ranks")["straggler"] is None
    Path("plain.folded").write_text("main;work 3\n")
    assert "No sample has a rank" in ctprof("report", "plain.folded", "--view", "ranks").stderr
    assert report("plain.folded", "--view", "ranks")["ranks"] == []


@pytest.mark.unprivileged
def test_each_rank_has_its_own_first_gpu(traces):
    devices = report(*traces, "--view", "devices")["devices"]
    assert [(device["name"], device["rank"]) for device in devices] == [("gpu-0", r) for r in "012"]
    assert [device["busy_ns"] for device in devices] == [88_900_000, 38_900_000, 88_600_000]
    assert {device["busy_ns"] + device["idle_ns"] for device in devices} == {100_610_000}
    ctprof("convert", *traces, "-o", "all.pb.gz", "--per-device", "parts")
    (part,) = Path("parts").glob("gpu-0_of_rank_1_*")
    assert re.match(r"Device 2 of 3: gpu-0 .* of rank 1: .* 39% busy", load(part).comments[0])
    assert report(part)["total"] == 38_900_000


@pytest.mark.unprivileged
def test_the_default_view_leads_to_the_line_at_fault(traces):
    assert re.search("--view devices.*--view ranks", ctprof("report", *traces).stderr, re.DOTALL)
    text = ctprof("report", *traces, "--view", "devices", "--label", "rank=1").stdout
    assert "busy for 38.7% of 101 ms" in text
    assert re.search(r"gemm\\x1b\[2J\n +from step \(train.py:5\)", text)
    assert re.search(r"50\.0 ms  log \(train.py:9\)", text)


@pytest.mark.unprivileged
def test_a_traces_events_go_by_device_and_rank(traces):
    found = report(*traces, "--view", "events", "--device", "gpu-0", "--label", "rank=2")
    assert len(found["events"]) == 20
    assert ["rank 2" in process["name"] for process in found["processes"]] == [True]
