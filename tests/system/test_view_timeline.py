"""The viewer's timeline, in Chromium: typed ranges, lanes, menus, windows and keys."""

import time
from pathlib import Path

import pytest
from formats import EPOCH_NS, MS, pprof_bytes, timed_profile, write
from support import ctprof, load, wait_until
from viewer import agent_folder, both_pages, serving, stalling_profile

Keys = pytest.importorskip("selenium.webdriver").Keys
pytestmark = pytest.mark.unprivileged

START, END = (f"#selection-range input:nth-of-type({n})" for n in (1, 2))
BASE_START, BASE_END = (f"#base-range input:nth-of-type({n})" for n in (1, 2))
PROBLEM = "#selection-range .problem"
SECOND = 1000 * MS


def type_into(page, field, text):
    """With a click first, and no key that would clear the field or confirm it."""
    page.click(field)
    page.press(text)


def range_of(page):
    return tuple(page.state().get(key) for key in ("start", "end"))


def write_window(host, start, length, cpu_ms, lost=0):
    """Without times, in the folder `agent`. Its times are in seconds."""
    Path("agent").mkdir(exist_ok=True)
    stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(EPOCH_NS // SECOND + int(start)))
    types = (("samples", "count"), ("cpu", "nanoseconds"))
    samples = [([f"{host}_{int(start)}"], [cpu_ms // 10, cpu_ms * MS], {"pid": 7, "tid": 7})]
    comments = [f"Lost samples (the ring was full): {lost}"] * bool(lost)
    header = {"time_nanos": EPOCH_NS + round(start * SECOND), "duration_nanos": length * SECOND}
    contents = pprof_bytes(samples, types, comments, period=10 * MS, **header)
    write(f"agent/{host}-{stamp}.pb.gz", contents)


def tasks_profile(*turns):
    """Ten seconds. In each turn, (from, to, pid, comm), a process has a sample every 20 ms."""
    samples = [
        (
            [f"{comm}_work"],
            [1, 10 * MS],
            {"pid": pid, "tid": pid, "comm": comm, "thread": comm}
            | {"timestamp": EPOCH_NS + 123 + tick * MS},
        )
        for start, end, pid, comm in turns
        for tick in range(int(start * 1000), int(end * 1000), 20)
    ]
    return timed_profile("tasks.pb.gz", samples, duration_nanos=10 * SECOND, period=10 * MS)


def test_a_range_is_typed_one_end_after_the_other(page):
    for url in both_pages(stalling_profile()):
        page.open(url)
        type_into(page, START, "8")
        type_into(page, END, "9" + Keys.ENTER)
        assert range_of(page) == ("8", "9") and page.text("#status").startswith("1.25 s")

        # On the way to the next range, the start is after the old end.
        type_into(page, START, "9.5")
        type_into(page, END, "9.7" + Keys.ENTER)
        assert range_of(page) == ("9.5", "9.7") and not page.text(PROBLEM)


def test_the_fields_take_units_and_say_what_they_refuse(page):
    with serving(stalling_profile()) as server:
        page.open(server.url)
        type_into(page, START, "500ms" + Keys.TAB + "0.025 min" + Keys.ENTER)
        assert range_of(page) == ("0.5", "1.5")
        for field, text, problem in [
            (END, "soon", "such as 1.5 or 500ms"),
            (END, "100ms", "must be after the start"),
            (START, "1h", "runs from 0 to 10 s"),
        ]:
            page.replace_text(field, text)
            assert problem in page.text(PROBLEM) and range_of(page) == ("0.5", "1.5")
            assert page.find(field).get_attribute("aria-invalid") == "true"
        page.press(Keys.ESCAPE)
        assert not page.text(PROBLEM) and page.find(START).get_attribute("value") == "0.5"


def test_the_fields_take_the_clock_times_of_an_agent(page):
    """Its first window starts at 22:13:20 UTC, and its last after midnight."""
    for url in both_pages(agent_folder([0, 1, 2, 3, 4, 110], hosts=["web"])):
        page.open(url)
        for start, end, expected in [
            ("22:16:20", "22:17:20", ("180", "240")),
            ("2023-11-15T00:03:30Z", "00:04", ("6600", "6660")),
            ("23:14:20+01:00", "2m", ("60", "120")),
        ]:
            type_into(page, START, start + Keys.TAB + end + Keys.ENTER)
            assert range_of(page) == expected
        page.drag(*[page.point_in(page.find("#heat-map"), 3.5 / 111)] * 2)
        assert page.find(START).get_attribute("value") == "22:16:20"


@pytest.mark.parametrize("last_key", ["", Keys.ENTER])
def test_a_drag_after_typing_a_base_is_the_selection(page, last_key):
    with serving(stalling_profile()) as server:
        page.open(server.url)
        page.click("#graphs [value=differential]")
        type_into(page, BASE_START, "1")
        type_into(page, BASE_END, "2" + last_key)
        page.drag(page.cell(4.21, 10), page.cell(4.39, 10))
        assert range_of(page) == ("4.2", "4.4")
        assert (page.state()["base_start"], page.state()["base_end"]) == ("1", "2")


def test_lanes_and_menus_follow_the_selection(page):
    steady = [(0, 8, 10 + n, f"steady{n}") for n in range(7)]
    for url in both_pages(tasks_profile(*steady, (9, 9.3, 50, "spike"), (9, 9.1, 51, "blip"))):
        page.open(url)
        assert "spike 50" not in page.lanes()
        page.drag(page.cell(9.01, 10), page.cell(9.49, 10))
        shares = page.lane_shares()
        assert (shares["spike 50"], shares["blip 51"]) == ("75.0%", "25.0%")
        assert shares["steady0 10"] == "0%"
        for menu in ("#process", "#thread"):
            assert page.texts(f"{menu} option") == ["All", "spike 50 (75.0%)", "blip 51 (25.0%)"]
        assert "CPU time (200 ms)" in page.texts("#type option")

        # What is chosen stays in its menu, and keeps its lane, where it has no samples.
        page.choose("#thread", "spike")
        page.drag(page.cell(1.01, 10), page.cell(1.49, 10))
        assert page.text("#thread option:checked") == "spike 50 (0%)" and "spike 50" in page.lanes()


def test_a_reused_pid_has_a_lane_for_each_program(page):
    for url in both_pages(tasks_profile((0, 3, 77, "gcc"), (5, 6, 77, "ld"))):
        page.open(url)
        assert page.lane_shares() == {"gcc 77": "75.0%", "ld 77": "25.0%"}
        page.click(page.with_text(".lane .name", "ld 77"))
        assert page.functions() == ["ld_work"] and len(page.lanes()) == 2
        page.click("#clear-filters")
        page.choose("#process", "gcc 77")
        assert page.functions() == ["gcc_work"]


@pytest.mark.parametrize("lag, at, other", [(0.003, 20.1, "b_20"), (5, 26.1, "b_25")])
def test_a_click_takes_only_the_windows_under_it(page, lag, at, other):
    """The windows of one host start a moment later than the other's, or much later."""
    for start in range(0, 60, 10):
        write_window("a", start, 10, 550)
        write_window("b", start + lag, 10, 1000)
    for url in both_pages("agent"):
        page.open(url + "#from=0&to=60")
        page.drag(*[page.point_in(page.find("#heat-map"), at / 60)] * 2)
        assert set(page.functions()) == {"a_20", other} and "2 windows" in page.text("#status")
        page.drag(*[page.point_in(page.find(".lane:nth-child(2) .strip"), at / 60)] * 2)
        assert page.functions() == [other] and page.text("#status").startswith("1 s")


def test_a_download_has_only_the_losses_of_its_windows(page, folder):
    def losses_in(name):
        wait_until(Path(name).exists, "the download")
        return [comment for comment in load(name).comments if comment.startswith("Lost")]

    for host, start, lost in [("a", 0, 100), ("a", 10, 20), ("a", 20, 0), ("b", 10, 3)]:
        write_window(host, start, 10, 500, lost)
    where = {"behavior": "allow", "downloadPath": str(folder)}
    page.driver.execute_cdp_cmd("Browser.setDownloadBehavior", where)
    with serving("agent") as server:
        for start, end, host, lost in [(10, 20, "", [23]), (10, 30, "a", [20]), (20, 30, "", [])]:
            page.open(f"{server.url}#start={start}&end={end}&host={host}")
            page.click("#download")
            expected = [f"Lost samples (the ring was full): {count}" for count in lost]
            assert losses_in(f"agent.{start}-{end}s.pb.gz") == expected
    ctprof("view", "agent", "--label=host=b", "--html=out.html")
    page.open(Path("out.html").resolve().as_uri())
    assert page.text("#losses") == "3 lost samples"


def test_time_before_the_first_sample_of_perf_script_was_not_recorded(page):
    """The CPU was idle at first, which was recorded."""
    tasks = [("swapper 0/0", 100.4), *(("app 1/1", 100.7 + n / 100) for n in range(500))]
    text = "".join(
        f"{task} [000] {at:.6f}: 10000000 cpu-clock:\n\t1100 main+0x2 (/bin/app)\n\n"
        for task, at in tasks
    )
    for url in both_pages(write("perf.txt", text)):
        page.open(url)
        for at, is_recorded in [(0.21, False), (0.55, True), (0.81, True)]:
            for point in (page.cell(at, 6), page.point_in(page.find(".lane .strip"), at / 6)):
                page.mouse("Moved", point)
                assert ("Not recorded" not in page.text("#tooltip")) == is_recorded, at


def test_the_keyboards_cursor_keeps_its_time_through_a_zoom(page):
    with serving(stalling_profile()) as server:
        page.open(server.url)
        page.press(Keys.RIGHT * 8 + Keys.UP * 10, on="#heat-map")
        for key in "++--":
            page.press(key)
            assert page.text("#tooltip").startswith("8.2 s, for")
        page.press("+", Keys.ENTER)
        assert page.state()["start"] == "8.2" and float(page.state()["from"]) > 0


@pytest.mark.parametrize("focus", ["body", "#heat-map", "#flame", "#top td button", "#type", START])
def test_escape_takes_everything_back_wherever_the_focus_is(page, focus):
    with serving(stalling_profile()) as server:
        page.open(server.url + "#start=4&end=5&from=3&to=7&search=a&base_start=1&base_end=2")
        page.zoom_to("serve")
        page.script("document.activeElement.blur(); arguments[0].focus()", page.find(focus))
        for _ in range(5):
            before = page.state()
            page.press(Keys.ESCAPE)
            assert 1 <= len(before) - len(page.state()) <= 2
        assert page.state() == {}


def test_escape_starts_with_the_part_that_has_the_focus(page):
    with serving(stalling_profile()) as server:
        for focus, left in [("#flame", {"start", "end"}), ("#heat-map", {"zoom"})]:
            page.open(server.url + "#start=4&end=5")
            page.zoom_to("serve")
            page.press(Keys.ESCAPE, on=focus)
            assert page.state().keys() == left
        page.press("?")
        page.press(Keys.ESCAPE)
        assert not page.find("#keys").is_displayed() and "zoom" in page.state()


def test_a_small_laptop_has_room_for_the_graph(page):
    """With all that the bars can hold: hosts, clock times, losses, a base, a zoom and a search."""
    page.emulate(width=1024, height=700)
    with serving(agent_folder(range(9), hosts=["database-primary-1", "web"])) as server:
        page.open(server.url + "#start=120&end=300&base_start=0&base_end=60&graph=differential")
        page.zoom_to("main")
        page.press("serve", on="#search")
        page.choose("#process", "app 7 on database")
        source = """
        return [...document.querySelectorAll(".bar:not(footer)")].map(
          (bar) => [bar.offsetHeight, bar.scrollWidth]
        );
        """
        assert all(height < 40 and width <= 1024 for height, width in page.script(source))
        assert page.find("#flame").rect["height"] >= 17 * 18
