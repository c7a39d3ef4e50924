"""The viewer's page with several runs or hosts in it."""

import shlex

import pytest
from formats import write
from support import pprof
from viewer import agent_folder, serving, stalling_profile, waiting_profile

pytestmark = pytest.mark.unprivileged


def test_a_base_file_with_other_ids_and_sample_types(page):
    def command():
        page.click("#open-pprof")
        words = shlex.split(page.text("#pprof-command"))
        page.click("#pprof form button")
        return words[4:]

    with serving(waiting_profile(), "--base", stalling_profile()) as server:
        page.open(server.url)
        page.click(page.with_text(".lane .name", "web"))
        assert page.state() == {"thread": "web"} and "base 10 s" in page.text("#status")
        assert "web 9 (100%, not in the base)" in page.texts("#thread option")
        assert "rebuild" in pprof("-top", *command())

        page.choose("#type", "off-CPU time")
        assert "the base has no off-CPU time" in page.text("#status")
        assert "Larger" not in page.text("#legend") and "-normalize" not in command()


def test_the_elided_graph_is_in_shares_of_the_base(page):
    with serving(stalling_profile()) as server:
        elided = server.url + "#graph=elided&base_start=4&base_end=5&tid=1"
        page.open(elided + "&start=0&end=3")
        assert page.text("#status").endswith("base 1 s · 20.0% of it is gone")
        assert "Total 200 ms 20.0%" in page.hover("rebuild")
        page.open(elided + "&start=20&end=21")
        assert page.text("#status").startswith("0 s of CPU time")
        assert page.text("#status").endswith("100% of it is gone") and "serve" in page.frames()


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
