"""The viewer's page with several runs or hosts in it."""

import re
from contextlib import ExitStack
from pathlib import Path

import pytest
from formats import MS, write
from support import CTPROF, ctprof, running
from viewer import (
    agent_folder,
    pprof_page,
    run_of,
    serving,
    stalled_profile,
    stalling_profile,
    waiting_profile,
)

pytestmark = pytest.mark.unprivileged


def test_a_base_file_with_other_ids_and_sample_types(page):
    def pprofs_top():
        page.click("#open-pprof")
        address = page.script("return document.getElementById('pprof-address').href")
        page.click("#pprof form button")
        return pprof_page(address, "top")

    with serving(waiting_profile(), "--base", stalling_profile()) as server:
        page.open(server.url)
        page.click(page.with_text(".lane .name", "web"))
        assert page.state() == {"thread": "web"} and "base 10 s" in page.text("#status")
        assert "web 9 (100%, not in the base)" in page.texts("#thread option")
        assert "rebuild" in pprofs_top()

        page.choose("#type", "off-CPU time")
        assert "the base has no off-CPU time" in page.text("#status")
        assert "Larger" not in page.text("#legend") and "rebuild" not in pprofs_top()


def test_the_elided_graph_is_in_shares_of_the_base(page):
    with serving(stalling_profile()) as server:
        elided = server.url + "#graph=elided&base_start=4&base_end=5&tid=1"
        page.open(elided + "&start=0&end=3")
        assert page.text("#status").endswith("20.0% of it is gone")
        assert "Total 200 ms 20.0%" in page.hover("rebuild")


def test_threads_of_two_hosts_with_one_id(page):
    with serving(agent_folder([0, 1])) as server:
        page.open(server.url)
        page.choose("#thread", "app 7 on web")
        assert page.state() == {"host": "web", "tid": "7"} and page.frames()[-1] == "serve_web"
        page.click("#clear-filters")
        # The lanes are others once a host is chosen, which must not break off the drag.
        strip = page.find(".lane:nth-child(3) .strip")
        start, end = page.point_in(strip, 0.1), page.point_in(strip, 0.3)
        page.mouse("Pressed", start)
        page.mouse("Moved", end, held=True)
        page.driver.execute_async_script("setTimeout(arguments[0], 200)")
        page.mouse("Released", end)
        page.settle()
        assert page.state() == {"host": "db-1", "tid": "7", "start": "0", "end": "60"}


def test_a_merge_names_the_file_without_times(page):
    with serving(stalling_profile(), write("old.folded", "main 1")) as server:
        page.open(server.url)
        assert "no times in old.folded" in page.text("#note")


@pytest.fixture(params=["served", "file"])
def show(request, page):
    """Opens the page for these arguments of `view`, and returns its address."""
    with ExitStack() as stack:

        def show(*arguments):
            if request.param == "file":
                ctprof("view", *arguments, "--html=out.html")
                url = Path("out.html").resolve().as_uri()
            else:
                url = stack.enter_context(serving(*arguments)).url
            page.open(url)
            return url

        yield show


def test_whole_runs_compare_by_amount_whatever_the_name(page, show):
    url = show(run_of("new", 2, comm="app-v2"), "--base", run_of("old", 1))
    assert page.text("#status").endswith("base 1 s · +100% by amount")
    assert "Total 1.2 s 60.0% 600 ms +600 ms (+100%)" in page.hover("sixty")
    assert "+600 ms" in page.text("#top") and "Smaller amount" in page.text("#legend")
    page.choose("#by", "Share")
    assert page.state() == {"by": "share"} and "Total 1.2 s 60.0% 60.0% 0%" in page.hover("sixty")
    page.open(url + "#start=0&end=0.5")
    assert page.text("#status").endswith("0% by rate, in 500 ms and 1 s")


@pytest.mark.parametrize("root", ["app;", "other;", ""])
def test_a_folded_base_pairs_up(page, show, root):
    show(run_of("new", 2), "--base", write("old", f"{root}main;sixty 6\n{root}main;forty 4\n"))
    assert page.text("#status").endswith("compared by share")
    assert "Total 1.2 s 60.0% 60.0% 0%" in page.hover("sixty")
    assert sorted(page.functions()) == ["forty", "main", "sixty"]


def test_an_empty_side_is_not_compared(page, show):
    url = show(run_of("new", 2))
    page.open(url + "#graph=differential&base_start=5&base_end=6")
    assert page.text("#empty") == "The base has no CPU time, so there is nothing to compare."
    assert "Δ" not in page.text("#top")
    page.open(url + "#graph=elided&base_start=0&base_end=1&start=5&end=6")
    assert page.text("#empty").startswith("The selection has no CPU time")


def test_one_window_is_not_compared_with_itself(page, show):
    url = show(agent_folder([0, 1, 3])) + "#graph=differential&start=20&end=40"
    page.open(url + "&base_start=0&base_end=60")
    assert "the same window" in page.text("#status") and "Δ" not in page.text("#top")
    page.open(url + "&base_start=60&base_end=240")
    assert page.text("#status").endswith("0% by rate, in 60 s and 2 min")


def test_a_range_inside_a_wait(page, show):
    page.open(show(stalled_profile()) + "#type=off_cpu&start=1.5&end=1.7")
    assert page.text("#status").startswith("200 ms of off-CPU time") and "lock" in page.frames()
    page.mouse("Moved", page.cell(2.21, 4))
    page.settle()
    assert "20 ms of off-CPU time" in page.text("#tooltip")


def test_unsampled_time_is_in_the_header(page, show):
    show(run_of("p", 1, comments=["Unsampled CPU time: 9000 ms of 10000 ms (90%)"]))
    assert page.text("#losses") == "90.0% of the CPU time is missing"


@pytest.mark.parametrize(
    "comment, fragment, change_ms",
    [
        ("# ctprof 0.1.0", "", -600),
        ("# A span of time", "", 300),
        ("# ctprof 0.1.0", "#by=share", 0),
    ],
)
def test_pprof_shows_the_same_change(page, comment, fragment, change_ms):
    def change_in(address):
        found = re.search(r'"Name":"sixty".*?"Flat":(-?\d+)', pprof_page(address, "top"))
        return int(found[1]) // MS if found else 0

    files = run_of("new", 1, comments=[comment]), run_of("old", 4, comments=[comment], busy=0.5)
    with serving(files[0], "--base", files[1]) as server:
        page.open(server.url + fragment)
        page.click("#open-pprof")
        assert change_in(page.find("#pprof-address").get_attribute("href")) == change_ms
    if not fragment:
        with running(CTPROF, "view", files[0], "--base", files[1], "--pprof") as process:
            assert change_in(process.stdout.readline().strip()) == change_ms
            process.terminate()
            process.wait()
