"""The viewer's page, in Chromium."""

import os
import re
from pathlib import Path

import pytest
from formats import (
    EPOCH_NS,
    MS,
    PERF_SCRIPT,
    cpuprofile,
    pprof_bytes,
    report,
    slice_event,
    timed_profile,
    write,
)
from support import build, count, ctprof, load, record, wait_until
from viewer import agent_folder, pprof_page, serving, stalling_profile

Keys = pytest.importorskip("selenium.webdriver").Keys
unprivileged = pytest.mark.unprivileged

HOSTILE = [
    "<img src=x onerror=window.owned=1>",
    "</script><script>window.owned=1</script>",
    "\"'><svg/onload=window.owned=1>&amp;",
    "__proto__",
    "${window.owned=1}<!--",
]


def is_red(color):
    return color[0] > color[1] + 40 and abs(color[1] - color[2]) < 20


def is_blue(color):
    return color[2] > color[0] + 40


@pytest.mark.statistical
def test_a_stall_in_a_real_recording(page):
    profile = record("--timeline", "--off-cpu", "--", build("stall.c", "-pthread"))
    info = report("out.pb.gz", "--view=info")
    stall = [s.labels["timestamp"] for s in profile.within("rebuild_index") if s.values["samples"]]
    start, end = ((time - info["start_ns"]) / 1e9 for time in (min(stall), max(stall)))
    with serving("out.pb.gz") as server:
        page.open(server.url)
        assert page.lanes()[0] == "cpu" and any(name.startswith("logger ") for name in page.lanes())
        # A profile this short has a column for each tenth of a second, unless the machine stalled.
        length = 0.1 if info["duration_ns"] < 4000 * MS else 1
        grid = (int(info["duration_ns"] / (length * 1000 * MS) + 0.99), length)
        assert page.share("serve_request") > page.share("rebuild_index")

        page.drag(page.cell(start + 0.01, *grid), page.cell(end - 0.01, *grid))
        assert page.share("rebuild_index") > 0.5 and "serve_request" not in page.frames()
        assert "stall.c:12" in page.hover("rebuild_index") and "Inlined" in page.text("#legend")

        page.drag(page.cell(0.15, *grid), page.cell(start - 0.1, *grid), shift=True)
        assert is_red(page.color_of("rebuild_index")) and "Larger" in page.text("#legend")
        page.click("#graphs [value=elided]")
        assert "serve_request" in page.frames() and "rebuild_index" not in page.frames()

        page.open(server.url)
        page.choose("#type", "off-CPU time")
        assert "usleep" in page.frames()


@unprivileged
def test_ranges_are_in_the_address_and_in_the_history(page):
    with serving(stalling_profile()) as server:
        page.open(server.url)
        page.drag(page.cell(4.39, 10), page.cell(4.21, 10))
        assert page.state() == {"start": "4.2", "end": "4.4"} and page.functions()[0] == "hash"
        assert page.text("#status") == "250 ms of CPU time · 2.0% of the profile"
        page.zoom_to("rebuild")
        assert page.frames() == ["root", "app", "main", "rebuild", "hash"]
        page.driver.refresh()
        page.settle()
        assert page.share("hash") == pytest.approx(1, abs=0.01)
        for widest in ("rebuild", "serve"):
            page.driver.back()
            page.settle()
            assert page.share(widest) == pytest.approx(0.79, abs=0.02)
        page.open(
            server.url + "#start=9&end=1&type=heat&zoom=x&flavor=mint&lanes=-1&from=99&to=100"
        )
        assert page.text("#status") == "12.5 s of CPU time"


@unprivileged
def test_search_inversion_and_the_table(page):
    with serving(stalling_profile()) as server:
        page.open(server.url)
        page.press("/", on="body")
        page.press("A")
        assert page.text("#matched") == "Matched 100% (12.5 s)"
        page.replace_text("#search", "hash|launch")
        assert page.text("#matched") == "No match"
        page.click("#regex")
        assert page.text("#matched") == "Matched 21.6% (2.7 s)"
        assert page.functions() == ["launch", "hash"]
        page.replace_text("#search", "(")
        assert page.text("#matched") == "Malformed pattern"

        page.click(page.with_text("#top td button", "serve"))
        assert page.text("#matched").startswith("Matched 78.4%")
        page.click(page.with_text("#top th button", "Total"))
        assert page.functions()[0] == "main"
        for first in ("hash", "serve"):
            page.click(page.with_text("#top th button", "Function"))
            assert page.functions()[0] == first
        page.click("#inverted")
        assert page.frames()[:3] == ["root", "launch", "parse"]


@unprivileged
def test_filters_and_lanes(page):
    with serving(stalling_profile()) as server:
        page.open(server.url)
        assert page.lanes() == ["cpu", "nvidia-0", "web 1", "feeder 3"]
        for menu, entry in (("#device", "nvidia-0"), ("#process", "train"), ("#thread", "feeder")):
            page.choose(menu, entry)
            assert page.frames() == ["root", "train", "main", "launch"]
            page.click("#clear-filters")
        page.click(page.with_text(".lane .name", "nvidia-0"))
        assert page.state() == {"device": "nvidia-0"}
        strip = page.find(".lane:nth-child(3) .strip")
        page.drag(page.point_in(strip, 0.421), page.point_in(strip, 0.439))
        assert page.state() == {"tid": "1", "start": "4.2", "end": "4.4"}
        assert (
            page.frames() == ["root", "app", "main", "rebuild", "hash"] and len(page.lanes()) == 4
        )


@unprivileged
def test_the_keyboard_alone(page):
    with serving(stalling_profile()) as server:
        page.open(server.url)
        page.press(Keys.RIGHT * 4 + Keys.UP * 10, Keys.SHIFT + Keys.UP * 9, on="#heat-map")
        assert page.state() == {"start": "4.2", "end": "4.4"} and "4.38 s" in page.text("#tooltip")
        page.press(Keys.DOWN * 3, Keys.ENTER, on="#flame")
        assert page.frames()[-2:] == ["rebuild", "hash"] and "rebuild" in page.texts("#spoken")[0]
        page.press(Keys.ESCAPE, "b")
        assert page.state() == {"base_start": "4.2", "base_end": "4.4", "graph": "differential"}
        assert is_red(page.color_of("serve"))
        page.replace_text("#selection-range input", "9")
        assert page.state()["end"] == "10"
        page.press("?", on="body")
        assert page.find("#keys").is_displayed()


@unprivileged
@pytest.mark.parametrize("as_file", [False, True])
def test_hostile_names_stay_text(page, as_file):
    def profile(name, weights):
        samples = [
            (
                [text],
                [weight],
                {
                    "tid": n,
                    "pid": n,
                    "comm": text,
                    "thread": text,
                    "device": text,
                    "timestamp": 10**18 + n,
                },
            )
            for n, (text, weight) in enumerate(zip(HOSTILE + ["a\u202e\nb"], weights), 1)
        ]
        return write(
            name, pprof_bytes(samples, [(HOSTILE[2], "count")], HOSTILE, time_nanos=10**18)
        )

    arguments = [
        profile(HOSTILE[0], [9, 3, 3, 3, 3, 3]),
        "--base",
        profile("base", [3, 9, 3, 3, 3, 3]),
    ]
    ctprof("view", *arguments, "--html=out.html")
    page.emulate(width=3200)  # room for whole names
    with serving(*arguments) as server:
        page.open(Path("out.html").resolve().as_uri() if as_file else server.url)
        for shown in (page.frames(), page.functions(), page.lanes(), page.texts("#device option")):
            assert set(shown) >= {*HOSTILE, "a\\u{202e}\\x0ab"}
        assert is_red(page.color_of(HOSTILE[0])) and is_blue(page.color_of(HOSTILE[1]))
        assert page.hover(HOSTILE[1]).startswith(HOSTILE[1]) and HOSTILE[0] in page.driver.title
        page.choose("#device", HOSTILE[2])
        page.driver.refresh()
        page.settle()
        assert page.frames() == ["root", HOSTILE[2], HOSTILE[2]]
        page.click("#open-pprof")
        address = page.script("return document.getElementById('pprof-address').href")
        assert "sample_index=0" in (page.text("#pprof-command") or address)
        assert HOSTILE[1] in page.texts("#details")[0]
        assert (
            page.script("return [window.owned, document.querySelector('img, svg')]") == [None] * 2
        )


@unprivileged
def test_a_base_file_has_a_timeline_of_its_own(page):
    ctprof("convert", stalling_profile(), "--end=4", "-o", "calm.pb.gz")
    with serving("calm.pb.gz", "--base=stall.pb.gz") as server:
        page.open(server.url)
        page.click("#base-range button")
        page.drag(page.cell(4.21, 10), page.cell(4.39, 10))
        assert is_red(page.color_of("serve")) and "base 250 ms" in page.text("#status")
        page.click("#graphs [value=elided]")
        assert page.frames() == ["root", "app", "main", "rebuild", "hash"]


@unprivileged
def test_the_selection_goes_to_pprof(page, folder):
    where = {"behavior": "allow", "downloadPath": str(folder)}
    page.driver.execute_cdp_cmd("Browser.setDownloadBehavior", where)
    ctprof("view", stalling_profile(), "--html=out.html")
    with serving("stall.pb.gz") as server:
        for url in (Path("out.html").resolve().as_uri(), server.url):
            page.open(url + "#start=4.1&end=4.4&comm=app")
            page.click("#download")
            wait_until(Path("stall.4.1-4.4s.pb.gz").exists, "the download")
            got = load("stall.4.1-4.4s.pb.gz")
            assert (count(got.samples), count(got.within("rebuild"))) == (30, 20)
            assert {sample.labels["thread"] for sample in got.samples} == {"web"}
            os.remove("stall.4.1-4.4s.pb.gz")
        page.click("#open-pprof")
        assert not page.text("#pprof-command")
        address = page.script("return document.getElementById('pprof-address').href")
        assert "of 300ms total" in pprof_page(address, "top")


@unprivileged
def test_a_little_overtime_counts_in_the_last_cell(page):
    samples = [(["main"], [1, MS], {"timestamp": EPOCH_NS + at * MS}) for at in (1, 7999, 8002)]
    with serving(timed_profile("p.pb.gz", samples, duration_nanos=8004 * MS)) as server:
        page.open(server.url)
        page.mouse("Moved", page.cell(7.995, 8))
        assert "2 ms of CPU time" in page.text("#tooltip")
        page.drag(*[page.cell(7.995, 8)] * 2)
        assert page.state()["end"] == "8.004"


@unprivileged
def test_the_legend_has_the_colours_of_a_scale_that_is_not_linear(page):
    loads = {1: 1, 2: 1, 3: 1, 4: 1, 5: 25, 6: 100}
    samples = [
        (["main"], [1, load * MS], {"timestamp": EPOCH_NS + (second * 1000 + 510) * MS})
        for second, load in loads.items()
    ]
    with serving(timed_profile("p.pb.gz", samples, duration_nanos=8000 * MS)) as server:
        page.open(server.url)
        assert page.text("#scale-max") == "0 to 100 ms in each"
        ramp = re.findall(r"rgb\(.*?\)", page.find("#scale-ramp").get_attribute("style"))
        cell = "rgb({}, {}, {})".format(*page.color_at("#heat-map canvas", page.cell(5.51, 8)))
        assert ramp.index(cell) / (len(ramp) - 1) == pytest.approx(0.25, abs=0.05)


@unprivileged
def test_changing_ones_mind(page):
    with serving(stalling_profile()) as server:
        page.open(server.url)
        page.press("h", on="#search")
        page.driver.back()
        page.press("p", on="#search")
        page.driver.back()
        page.settle()
        assert page.state() == {} and page.functions()[0] == "parse"

        page.press("d", "f", on="#flame")
        page.zoom_to("serve")
        page.drag(page.cell(4.21, 10), page.cell(4.39, 10))
        assert page.state().keys() == {"start", "end", "zoom"}
        assert "not here" in page.text("#status")
        page.click("#reset-zoom")
        page.click("#zoom-in")
        page.press(Keys.ENTER, on="#zoom-all")
        assert page.state().keys() == {"start", "end"}
        assert page.script("return document.activeElement.id") == "zoom-all"


@unprivileged
def test_hours_of_windows(page):
    with serving(agent_folder([0, 1, 2, 3, 4, *range(100, 180)])) as server:
        page.open(server.url)
        assert page.lanes() == ["db-1", "web", "app 7 on db-1", "app 7 on web"]
        assert "window only" in page.text("#note")
        assert page.text("#losses") == "170 lost samples" and "23:00" in page.text("#axis")
        heat_map = page.find("#heat-map")
        page.mouse("Moved", page.point_in(heat_map, 0.3))
        assert "Not recorded" in page.text("#tooltip")
        page.drag(*[page.point_in(heat_map, 3.5 / 180)] * 2)
        assert page.state() == {"start": "180", "end": "240"} and "2 windows" in page.text(
            "#status"
        )
        assert page.frames() == ["root", "app", "main", "compact"]
        page.click("#zoom-in")
        assert (page.state()["from"], page.state()["to"]) == ("165", "255")
        page.mouse("Moved", page.point_in(heat_map))
        assert "0.07 CPUs" in page.text("#tooltip")


@unprivileged
def test_profiles_without_times_or_samples_and_other_formats(page):
    broken = [(["[incomplete: no CFI]", "lost_child"], [1], {}), (["main"], [3], {})]
    comments = ["Lost samples (the ring was full): 7", "Incomplete samples (no CFI): 1"]
    with serving(write("broken", pprof_bytes(broken, comments=comments))) as server:
        page.open(server.url)
        assert not page.find("#timeline").is_displayed() and page.share("main") > 0.7
        assert page.texts("#losses button") == ["7 lost samples", "1 incomplete stack"]
        assert "Incomplete" in page.text("#legend") and "25.0%" in page.text("#incomplete")
        assert page.text("#facts") == "4 samples"
    for contents, selector, expected in [
        (PERF_SCRIPT, "#legend", "Kernel"),
        ("a;old 9 1\na;new 1 9\n", "#legend", "Larger"),
        ([slice_event("step", 1, 5)], "#status", "5 µs of slice time"),
    ]:
        with serving(write("input", contents)) as server:
            page.open(server.url)
            assert expected in page.text(selector)
    with serving(write("input", cpuprofile())) as server:
        page.open(server.url)
        assert "index.js:10" in page.hover("parse")
        page.choose("#flavor", "Node.js packages")
        page.click(page.with_text("#top td button", "@a/b"))
        assert "@a/b" in page.frames() and page.text("#matched") == "Matched 66.7% (2)"


@unprivileged
def test_a_long_name_gives_up_its_start_first(page):
    names = {
        "example.test/some/long/path/store.(*Table).Insert": "…(*Table).Insert",
        "org/example/core/http/impl/Connection.read": "…Connection.read",
        "app::detail::Queue<std::pair<int, long>>::push": "…Queue<…>::push",
        "handle_each_request.<locals>.<genexpr>": "handle_each_request.<genexpr>",
        "libsomething-rather-long.so.1.2+0x1234": "libsomething-rather-long.so.1.2+0x1234",
        "a_function_with_a_cold_part.cold": "a_function_with_a_cold_part.cold",
    }
    lines = [f"{name} 1\n" for name in names] + ["other 2\n"]
    with serving(write("long.folded", "".join(lines))) as server:
        page.open(server.url)
        assert set(page.frames()) == {"root", "other", *names.values()}
        assert page.hover("…Connection.read").startswith("org/example/core/")


@unprivileged
def test_a_very_deep_stack_scrolls(page):
    with serving(write("deep.folded", ";".join(f"f{n}" for n in range(5000)) + " 1")) as server:
        page.open(server.url)
        page.script("arguments[0].scrollTop = 1e6", page.find("#flame"))
        page.settle()
        assert page.frames()[-1] == "f4999" and sum(page.color_of("f4999")) > 400


@unprivileged
def test_dark_and_narrow(page):
    with serving(stalling_profile()) as server:
        page.open(server.url)
        light = sum(page.color_of("serve"))
        page.emulate(width=400, scheme="dark")
        page.settle()
        assert sum(page.color_of("serve")) < light - 200
        assert page.script("return document.documentElement.scrollWidth") <= 400


@unprivileged
def test_it_says_when_the_server_is_gone(page):
    with serving(stalling_profile()) as server:
        page.open(server.url)
    page.click("#inverted")
    assert "ctprof view" in page.text("#error") and page.complaints()
    for _ in range(3):
        page.settle()
    assert page.complaints() == [], "it goes on asking"
