"""The viewer on time of GPUs: their lanes, and the way from a gap to its cause."""

import json
import random
from pathlib import Path

import pytest
from formats import EPOCH_NS, MS, pprof_bytes, slice_event, write
from support import load, wait_until
from viewer import assert_same_answers, both_pages, serving

Keys = pytest.importorskip("selenium.webdriver").Keys
pytestmark = pytest.mark.unprivileged

NCCL = "ncclKernel_AllReduce_RING_LL_Sum_float"
TYPES = [("samples", "count"), ("cpu", "nanoseconds"), ("off_cpu", "nanoseconds")]
TYPES += [("gpu_operations", "count"), ("gpu", "nanoseconds"), ("gpu_idle", "nanoseconds")]


def trace(rank=0, scale=1, kernel="gemm"):
    """4 ms times `scale`, in which the GPU waits for the host from 1.2 to 3 ms.

    It is busy from 0.2 to 1.2 ms, in part on two streams, from 3 to 3.5, and from 3.6 to the end.
    """

    def span(name, category, start, end, **more):
        return slice_event(name, 1000 + start * scale, (end - start) * scale, cat=category, **more)

    host = {"pid": 50, "tid": 50}
    calls = [("step", 0, 4000), ("forward", 0, 200), (f"load_{rank}", 200, 2900)]
    calls.append(("backward", 2900, 3000))
    events = [span(f"train.py(1): {n}", "python_function", a, b, **host) for n, a, b in calls]
    operations = [(kernel, 7, 50, 200, 1200), ("fill", 8, 100, 700, 1200)]
    operations += [(NCCL, 7, 2920, 3000, 3500), ("relu", 7, 2960, 3600, 4000)]
    for number, (name, stream, launch, start, end) in enumerate(operations, 1):
        link = {"correlation": number}
        on = {"pid": 0, "tid": stream, "args": link | {"device": 0, "stream": stream}}
        events.append(span("launch", "cuda_runtime", launch, launch + 20, args=link, **host))
        events.append(span(name, "kernel", start, end, **on))
    return write(f"rank-{rank}.json", {"distributedInfo": {"rank": rank}, "traceEvents": events})


def recording(samples, comments=(), has_times=True):
    """As `record --gpu` writes it. A sample is (leaf, type, start, length, labels), in ns."""
    rows = []
    for leaf, kind, start, length, labels in samples:
        count = {"cpu": "samples", "gpu": "gpu_operations"}.get(kind)
        values = [length if name == kind else int(name == count) for name, _ in TYPES]
        when = {"timestamp": EPOCH_NS + 123 + start} if has_times else {}
        rows.append((["main", leaf], values, {"pid": 1, "tid": 1} | labels | when))
    header = {"time_nanos": EPOCH_NS + 123, "duration_nanos": 4000 * MS, "period": 10 * MS}
    strings = list(dict.fromkeys(["", "/bin/x", *(text for pair in TYPES for text in pair)]))
    header["default_sample_type"] = strings.index("gpu")
    return write("live.pb.gz", pprof_bytes(rows, TYPES, comments, **header))


def shared_gpu():
    """Two ranks take turns on one GPU, which waits from 2 to 3 s for a read of the second."""
    first, second = ({"device": "nvidia-0", "rank": rank} for rank in "01")
    return [
        ("gemm", "gpu", 0, 1000 * MS, first),
        ("conv", "gpu", 500 * MS, 1500 * MS, second),
        ("read", "gpu_idle", 2000 * MS, 1000 * MS, second),
        ("read", "off_cpu", 1500 * MS, 1500 * MS, second | {"device": "cpu"}),
        ("conv", "gpu", 3000 * MS, 1000 * MS, second),
        ("spin", "cpu", 100 * MS, 10 * MS, first | {"device": "cpu"}),
    ]


def lane(number):
    return f"#gpu-lanes > :nth-child({number + 1})"


def on_lane(page, number, ms, up=0.5):
    """The point of a time, on a timeline of 4 ms."""
    return page.point_in(page.find(f"{lane(number)} .strip"), ms / 4, up)


def drag(page, number, start, end):
    page.drag(on_lane(page, number, start + 0.004), on_lane(page, number, end - 0.004))


def shown(page):
    """The pressed button of the bar, and the other."""
    return tuple(page.text(f"#gpu-bar [aria-pressed={state}]") for state in ("true", "false"))


def test_a_drag_over_a_gap_shows_its_cause_and_one_over_work_its_kernels(page):
    for url in both_pages(trace(0), trace(1)):
        page.open(url)
        assert page.texts("#gpu-lanes .name") == ["rank 0 · gpu-0", "rank 1 · gpu-0"]
        assert shown(page) == ("Busy 3.8 ms (50.0%)", "Idle 3.8 ms (50.0%)")
        assert "2 GPUs" in page.text("#facts") and "8 GPU operations" in page.text("#facts")

        drag(page, 1, 1.5, 2.5)
        assert shown(page) == ("Idle 1 ms (100%)", "Busy 0 (0%)")
        assert page.functions() == ["load_1", "step"]
        assert page.text("#status").startswith("1 ms of GPU idle time")
        assert page.text("#gpu-name") == "rank 1 · gpu-0, in the selection"

        drag(page, 0, 0.5, 1.4)
        assert shown(page) == ("Busy 700 µs (77.8%)", "Idle 200 µs (22.2%)")
        assert page.functions()[:2] == ["gemm", "fill"] and "forward" in page.frames()
        assert "add up to 1.2 ms" in page.text("#gpu-meaning")
        page.click("#gpu-bar [value=gpu_idle]")
        page.driver.refresh()
        page.settle()
        assert page.functions() == ["load_0", "step"]

        drag(page, 0, 3.5, 3.6)
        assert page.text("#empty") == "No GPU waited for the host here."
        assert "100 µs more, the next operation was launched already" in page.text("#gpu-meaning")


def test_files_without_ranks_have_a_lane_for_each_process(page):
    events = json.loads(Path(trace()).read_text())["traceEvents"]
    sources = [
        write(name, [event | {"ts": event["ts"] + later} for event in events])
        for name, later in (("a.json", 0), ("b.json", 7), ("a-next.json", 9000))
    ]
    for url in both_pages(*sources):
        page.open(url)
        assert page.texts("#gpu-lanes .name") == ["rank a.json · gpu-0", "rank b.json · gpu-0"]
        assert shown(page) == ("Busy 5.7 ms (50.0%)", "Idle 5.7 ms (50.0%)")


@pytest.mark.parametrize("scale, gap", [(1, "1.8 ms"), (60_000, "108 s")])
def test_a_lane_shows_the_union_at_any_scale(page, scale, gap):
    with serving(trace(scale=scale)) as server:
        page.open(server.url)
        one, two, idle, collective, before = (
            tuple(page.color_at(f"{lane(0)} canvas", on_lane(page, 0, ms, 0.85)))
            for ms in (0.5, 1, 2, 3.2, 0.1)
        )
        assert one == two and len({one, idle, collective, before}) == 4
        page.drag(on_lane(page, 0, 2), on_lane(page, 0, 2))
        assert shown(page)[0] == f"Idle {gap} (100%)"


def test_a_gap_of_microseconds_can_be_zoomed_to(page):
    with serving(trace()) as server:
        page.open(server.url + "#start=0.00349&end=0.00351")
        page.click("#zoom-in")
        assert "3.5 ms" in page.texts("#axis span")
        page.drag(on_lane(page, 0, 2.5), on_lane(page, 0, 2.5))
        assert page.state()["start"] == "0.0035" and page.state()["type"] == "gpu_idle"


def test_a_gap_is_compared_with_another_ranks(page):
    with serving(trace(1), "--base", trace(0)) as server:
        page.open(server.url)
        drag(page, 0, 1.5, 2.5)
        assert "load_1" in page.frames() and "base 1.8 ms" in page.text("#status")


def test_the_keyboard_alone(page):
    with serving(trace(0), trace(1)) as server:
        page.open(server.url)
        page.press(Keys.TAB * 2 + Keys.DOWN + Keys.RIGHT * 2, on="#heat-map")
        assert "Idle for 1.8 ms" in page.texts("#spoken")[0]
        page.press(Keys.ENTER)
        wanted = {"device": "gpu-0", "rank": "1", "start": "0.0012", "end": "0.003"}
        assert page.state() == wanted | {"type": "gpu_idle"}
        page.press(Keys.SHIFT + Keys.RIGHT, "g")
        assert page.state() == wanted | {"end": "0.0035"} and page.functions()[0] == NCCL


def test_a_gap_goes_to_pprof(page, folder):
    where = {"behavior": "allow", "downloadPath": str(folder)}
    page.driver.execute_cdp_cmd("Browser.setDownloadBehavior", where)
    for url in both_pages(trace(0), trace(1)):
        page.open(url)
        drag(page, 1, 1.5, 2.5)
        page.click("#download")
        wait_until(lambda: list(folder.glob("*s.pb.gz")), "the download")
        [path] = folder.glob("*s.pb.gz")
        part = load(path)
        assert part.total(of="gpu_idle") == MS and part.labels("rank") == {1}
        path.unlink()
        page.click("#open-pprof")
        address = page.find("#pprof-address").get_attribute("href")
        assert "sample_index=gpu_idle" in (page.text("#pprof-command") or address)


def test_ranks_that_share_a_gpu_in_a_recording(page):
    with serving(recording(shared_gpu(), ["Lost GPU operations (ring full): 7"])) as server:
        page.open(server.url)
        names = ["nvidia-0", "rank 0 · nvidia-0", "rank 1 · nvidia-0"]
        assert page.texts("#gpu-lanes .name") == names
        assert page.texts("#gpu-lanes .muted") == ["75.0% busy", "100% busy", "71.4% busy"]
        assert page.text("#losses") == "7 lost GPU operations"
        drag(page, 0, 2, 3)
        assert shown(page)[0] == "Idle 1 s (100%)" and page.functions()[0] == "read"
        page.choose("#type", "off-CPU time")
        assert page.text("#status").startswith("1 s of off-CPU time")
        assert "neither, but off-CPU time" in page.text("#gpu-meaning")


def test_without_times_the_recorder_tells_busy_time(page):
    busy = "# Busy for 3000000000 ns of 4000000000 ns: nvidia-0"
    for comments, button in (([busy], "Busy 3 s (75.0%)"), ([], "Busy")):
        with serving(recording(shared_gpu(), comments, has_times=False)) as server:
            page.open(server.url)
            assert shown(page)[0] == button and not page.find("#timeline").is_displayed()
            assert ("unknown" in page.text("#gpu-meaning")) == (not comments)
            page.press("g", on="body")
            assert page.functions()[0] == "read"


def test_a_recording_without_operations_says_why(page):
    gist = "GPU time: pid 1 lacks its CUDA operations"
    problem = f"{gist}: another tool holds <b>CUPTI</b>"
    samples = [sample for sample in shared_gpu() if "cpu" in sample[1]]
    with serving(recording(samples, [problem])) as server:
        page.open(server.url)
        assert page.functions()[0] == "spin" and page.text("#losses") == gist
        page.choose("#type", "GPU time")
        assert page.text("#empty") == problem


def test_a_long_kernel_name_is_readable_text_in_its_own_colour(page):
    name = "void at::native::(anonymous namespace)::fused<at::Add, <img src=x>" + ", T<4>" * 850
    with serving(trace(kernel=name + ">(int)")) as server:
        page.open(server.url)
        [label] = [text for text in page.frames() if text.startswith("fused<Add, <img src=x>")]
        assert page.hover(label).startswith(name[:200]) and label in page.functions()
        assert page.find("#tooltip").rect["height"] < 300 and not page.texts("img")
        assert "GPU" in page.texts("#legend span") and "Kernel" not in page.texts("#legend span")


def test_a_trace_of_slices_opens_on_their_time(page):
    events = [slice_event("outer", 100, 400), slice_event("inner", 200, 100)]
    for url in both_pages(write("slices.json", events)):
        page.open(url)
        assert page.text("#status") == "400 µs of slice time" and "2 slices" in page.text("#facts")
        page.drag(page.cell(0.000_151, 4, 0.0001), page.cell(0.000_249, 4, 0.0001))
        assert page.share("inner") == pytest.approx(0.5, abs=0.01)
        assert not page.find("#gpu-bar").is_displayed()


def test_busy_time_is_that_of_a_count_by_hand_on_both_backends(page):
    chance = random.Random(1)
    samples, ran = [], [(set(), set()) for _ in range(128)]
    for rank in list(range(128)) * 20:
        start, length = chance.randrange(900), chance.randrange(60)
        name = chance.choice(["gemm", NCCL])
        samples.append((name, "gpu", start, length, {"device": "gpu-0", "rank": str(rank)}))
        ran[rank][name == NCCL].update(range(start, start + length))
    grid = {"from_ns": "100", "column_ns": "100", "columns": "9", "rows": "3"}

    def cells(times):
        found = [(time - 100) * 3 // 100 for time in times]
        return [found.count(cell) for cell in range(27)]

    with serving(recording(samples)) as server:
        assert server.api("busy", **grid)["gpus"] == [
            {"busy": cells(work | waits), "collective": cells(waits - work)} for work, waits in ran
        ]
        page.open(server.url + "#device=gpu-0&rank=127")
        assert page.find(lane(127)).is_displayed() and page.find("main").rect["height"] > 300
    part = {"type": "gpu", "rank": "5", "start": "0.0000002", "end": "0.0000007"}
    questions = [("busy", grid), ("top", part), ("heatmap", part | grid)]
    assert_same_answers(page, ["live.pb.gz"], questions)
