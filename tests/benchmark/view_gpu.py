"""Times the viewer on 128 ranks and a million operations. `tools/bench viewer-gpu` runs this."""

import random
import statistics
import time
from pathlib import Path

from browser import Page
from support import ctprof
from view import RUNS, STOPWATCH, time_opening
from viewer import serving

RANKS, STEPS, OPERATIONS = 128, 120, 65


def write_trace(rank: int) -> str:
    """Each step takes a second: the host loads a batch, and then launches its kernels."""
    chance, events = random.Random(rank), []

    def add(category: str, name: str, start: int, length: int, number: int = 0) -> None:
        pid = 0 if category == "kernel" else 100
        events.append(
            f'{{"ph":"X","cat":"{category}","name":"{name}","pid":{pid},"tid":7,"ts":{start},'
            f'"dur":{length},"args":{{"correlation":{number},"device":0,"stream":7}}}}'
        )

    for step in range(STEPS):
        start, loading = step * 10**6 + 1, chance.randrange(50_000, 300_000)
        add("python_function", "data.py(1): load", start, loading)
        for i in range(OPERATIONS):
            at, number = start + loading + i * 10_000, step * OPERATIONS + i + 1
            add("cpu_op", f"layer_{i}", at, 100)
            add("cuda_runtime", "cudaLaunchKernel", at + 10, 10, number)
            add("kernel", f"kernel_{i % 20}", at + 50, chance.randrange(8000, 9900), number)
    path = Path(f"rank-{rank}.json")
    path.write_text(
        f'{{"distributedInfo":{{"rank":{rank}}},"host_name":"node-{rank // 8}",'
        f'"traceEvents":[{",".join(events)}]}}'
    )
    return path.name


def time_drags(page: Page) -> list[float]:
    page.script(STOPWATCH)
    laps = []
    for run in range(2 * RUNS):
        strip = page.find(f"#gpu-lanes > :nth-child({run + 1}) .strip")
        page.mouse("Pressed", page.point_in(strip, 0.05 * run))
        page.mouse("Released", page.point_in(strip, 0.05 * run + 0.1))
        laps.append(page.script("return window.lap") / 1000)
        assert page.frames() and not page.text("#error")
    return laps


def show(title: str, laps: list[float]) -> None:
    print(f"| {title} | {statistics.median(laps):.2f} s | {max(laps):.2f} s |", flush=True)


def main() -> None:
    ctprof("convert", *map(write_trace, range(RANKS)), "-o", "ranks.pb.gz")
    ctprof("view", "ranks.pb.gz", "--html=ranks.html")
    page = Page()
    try:
        print("| Step | Median | Slowest |\n|---|---|---|")
        show("start to the first full page", [time_opening(page, "ranks.pb.gz") for _ in range(3)])
        with serving("ranks.pb.gz") as server:
            page.open(server.url)
            show("drag over a lane", time_drags(page))
        start = time.monotonic()
        page.open(Path("ranks.html").resolve().as_uri())
        show("open the file from --html", [time.monotonic() - start])
        show("drag over a lane in that", time_drags(page))
    finally:
        page.driver.quit()


if __name__ == "__main__":
    main()
