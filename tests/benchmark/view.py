"""Times the viewer as its user waits for it. `tools/bench viewer` runs this."""

import socket
import statistics
import subprocess
import sys
import time

from browser import Page
from formats import report
from support import ctprof, pprof_path, running
from viewer import serving

RUNS = 5

# From a gesture's last event until the graph, the table and the lanes have all been painted.
STOPWATCH = """
for (const type of ["pointerup", "click", "input"])
  addEventListener(type, ({ timeStamp }) => {
    window.lap = new Promise((done) => {
      const stop = () => setTimeout(() => done(performance.now() - timeStamp));
      const isBusy = () => document.body.ariaBusy === "true";
      const check = () => (isBusy() ? requestAnimationFrame(check) : stop());
      requestAnimationFrame(check);
    });
  });
"""


def time_opening(page, path):
    start = time.monotonic()
    with serving(path) as server:
        page.open(server.url)
        assert page.frames()
        return time.monotonic() - start


def time_pprof(page, path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    options = ["-symbolize=none", "-no_browser", "-taghide=.", f"-http={address}"]
    start = time.monotonic()
    with running(pprof_path(), *options, path, stderr=subprocess.PIPE) as process:
        assert any("Serving" in line for line in process.stderr)
        time.sleep(0.1)  # It says so just before it listens.
        page.driver.get(f"http://{address}/ui/flamegraph")
        return time.monotonic() - start


def compare_with_pprof(page, path):
    """On a tenth, since pprof needs minutes and many gigabytes for a million samples with times."""
    end = report(path, "--view=info")["duration_ns"] // 10
    ctprof("convert", path, f"--end={end}ns", "-o", "tenth.pb.gz")
    ours, theirs = time_opening(page, "tenth.pb.gz"), time_pprof(page, "tenth.pb.gz")
    print(
        f"\nIts first tenth opens in {ours / theirs:.2f} of the {theirs:.1f} s of pprof's web UI."
    )


def drag_over(page, start, length):
    """With no move between, so that nothing is drawn before the stopwatch starts."""
    heat_map = page.find("#heat-map")
    page.mouse("Pressed", page.point_in(heat_map, start, 0.3))
    page.mouse("Released", page.point_in(heat_map, start + length, 0.5))


def time_redraws(page, url, fragment, length):
    page.open(f"{url}#{fragment}")
    page.script(STOPWATCH)
    laps = []
    for run in range(2 * RUNS):
        drag_over(page, 0.01 + (0.98 - length) * run / (2 * RUNS), length)
        laps.append(page.script("return window.lap"))
        assert page.frames() and not page.text("#error")
    return laps


def main(path):
    page = Page()
    try:
        print("| Step | Median | Slowest |\n|---|---|---|")
        openings = [time_opening(page, path) for _ in range(RUNS)]
        opening = statistics.median(openings)
        print(f"| start to the first full page | {opening:.2f} s | {max(openings):.2f} s |")
        with serving(path) as server:
            for title, fragment, length in [
                ("select part of a second", "", 0),
                ("select a tenth", "", 0.1),
                ("select three quarters", "", 0.75),
                ("select a tenth, inverted", "inverted=1", 0.1),
                ("select a tenth, differential", "graph=differential&base_start=0&base_end=6", 0.1),
                ("select a tenth, with the lines", "panel=groups", 0.1),
                ("select a tenth, with the callers", "panel=callers", 0.1),
                ("select a tenth, with the source", "panel=source", 0.1),
            ]:
                laps = time_redraws(page, server.url, fragment, length)
                print(
                    f"| {title} | {statistics.median(laps):.0f} ms | {max(laps):.0f} ms |",
                    flush=True,
                )
        compare_with_pprof(page, path)
    finally:
        page.driver.quit()


if __name__ == "__main__":
    main(sys.argv[1])
