"""The panels beside the flame graph: groups, waits, callers, source and instructions."""

import json
import re
import shutil
from pathlib import Path

import pytest
from formats import write
from panels import (
    click_button,
    click_row,
    convoy_profile,
    job_profile,
    names,
    open_tab,
    press,
    profile_with_lines,
    rows,
    shown_tab,
)
from support import build, build_id, ctprof, symbol_range
from viewer import both_pages, serving

pytestmark = pytest.mark.unprivileged
Keys = pytest.importorskip("selenium.webdriver").Keys


def test_the_answers_are_those_of_report():
    questions = [
        ("top", {"group": "line"}, ["--by=line"]),
        ("top", {"group": "pod_name", "focus": "parse"}, ["--by=pod_name", "--focus=parse"]),
        ("top", {"group": "object", "code": "user"}, ["--by=object", "--code=user"]),
        ("source", {"function": "parse"}, ["--view=source", "--function=parse"]),
    ]
    with serving(job_profile()) as server:
        for view, query, options in questions:
            expected = json.loads(ctprof("report", "job.pb.gz", "--json", *options).stdout)
            assert server.api(view, **query) == expected
        assert server.api("callers", start=3.9) == {}
        for bad in ({"focus": "("}, {"base_label": "rank"}, {"code": "some"}):
            assert server.request(server.path("api/callers", **bad)).status == 400
    with serving(convoy_profile()) as server:
        expected = ctprof("report", "convoy.pb.gz", "--json", "--view=waits").stdout
        assert server.api("waits", type="off_cpu") == json.loads(expected)


def test_a_name_that_is_not_utf8_is_asked_for_as_the_page_got_it():
    with serving(write("latin.folded", b"main;caf\xe9;read 3\n")) as server:
        (callee,) = server.api("callers", function="main")["callees"]
        assert server.api("callers", function=callee["name"])["total"] == 3


def test_groups_by_line_file_object_and_label(page):
    for url in both_pages(job_profile()):
        page.open(url)
        open_tab(page, "groups")
        assert rows(page)[0] == ["job.py:2 parse", "400 ms40.0%", "400 ms40.0%"]
        click_button(page, "file")
        assert rows(page)[1] == ["deflate.c /src/", "300 ms30.0%", "400 ms40.0%"]
        click_button(page, "Total", "#panel th")
        assert names(page)[2] == "deflate.c /src/"
        click_button(page, "object")
        assert ["libz.so /lib/", "300 ms30.0%", "400 ms40.0%"] in rows(page)

        click_button(page, "pod_name")
        click_row(page, "pod-0")
        assert page.text("#status").startswith("300 ms") and "deflate" not in page.frames()
        assert [row[:2] for row in rows(page)] == [
            ["pod-1", "700 ms70.0%"],
            ["pod-0", "300 ms30.0%"],
        ]
        page.open(page.driver.current_url)
        assert page.text("#panel td [aria-pressed=true]").strip() == "pod-0"

        click_button(page, "line")
        click_row(page, "job.py:4")
        assert shown_tab(page) == "Source" and page.text("#panel h2").startswith("parse")


def test_one_value_of_a_label_is_the_base_of_another(page):
    for url in both_pages(job_profile()):
        for key, base in [("rank", "0"), ("pod_name", "pod-0")]:
            page.open(f"{url}#panel=groups&group={key}")
            click_row(page, base, ".base button")
            assert page.state()["base_label"] == f"{key}={base}"
            assert re.match("700 ms .* base 300 ms · \\+133%", page.text("#status"))
            open_tab(page, "functions")
            assert page.functions()[0].startswith("deflate")
        page.click("#chips .base")
        assert "base" not in page.text("#status") and "graph" not in page.state()


def test_processes_of_two_names_pair(page):
    stack = [("main", "/m.c", 1, ""), ("work", "/m.c", 5, "")]
    samples = [(stack, [value], {"comm": name}) for name, value in [("new", 30), ("old", 20)]]
    for url in both_pages(profile_with_lines("p.pb.gz", samples)):
        page.open(url + "#comm=new&base_label=comm=old&graph=differential")
        assert page.frames() == ["root", "main", "work"] and "+10 ms" in page.hover("work")


def test_groups_are_compared(page):
    with serving(job_profile(packing=600), "--base", job_profile("old.pb.gz")) as server:
        page.open(server.url + "#panel=groups&group=rank&by=amount")
        assert [row[:3] for row in rows(page)] == [
            ["1", "900 ms75.0%", "+200 ms"],
            ["0", "300 ms25.0%", "0"],
        ]
        click_button(page, "line")
        assert rows(page)[0] == ["deflate.c:50 deflate", "41.7%", "50.0%", "+200 ms", "+200 ms"]
        open_tab(page, "callers")
        assert "not compared" in page.text("#panel .caveat")


def test_off_cpu_time_opens_on_the_waits(page):
    for url in both_pages(convoy_profile()):
        page.open(url)
        assert shown_tab(page) == "Functions"
        types = [text.split(" (")[0] for text in page.texts("#type option")]
        assert {"runnable time", "blocked time by waker", "wall time"} < set(types)
        page.choose("#type", "off-CPU time")
        assert shown_tab(page) == "Waits" and page.state() == {"type": "off_cpu"}
        assert page.text("#wall-time") == (
            "8 s of wall time in 2 threads: 62.5% on a CPU, 12.5% waiting for a CPU, 25.0% blocked"
        )
        assert rows(page, ".blocked") == [
            ["lookup app.c:20 in pthread_mutex_lock (futex) · worker", "2 s100%"],
            ["woken by refresher from refresh · app.c:40", "2 s100%"],
        ]
        assert rows(page, ".runnable") == [["lookup app.c:21 worker", "1 s100%"]]
        assert rows(page, ".asleep") == [["idle app.c:60 in read · pool", "4 s100%"]]

        click_row(page, "woken by")
        assert page.state()["type"] == "wakeup" and "[woken by refresher]" in page.frames()
        open_tab(page, "source")
        assert rows(page) == [["40", "2 s100%", "2 s100%"]]

        page.open(url)
        open_tab(page, "waits")
        assert page.state() == {"type": "off_cpu"}


def test_the_panels_follow_the_selection(page):
    with serving(convoy_profile()) as server:
        page.open(server.url + "#type=wall&start=2.5&end=3.25&tid=1")
        assert [row[1] for row in rows(page)] == ["500 ms100%", "500 ms100%", "250 ms100%"]
    with serving(job_profile()) as server:
        page.open(server.url + "#panel=callers&start=2&end=4")
        assert page.text("#panel h2").startswith("deflate")
        assert not page.find("#tabs [value=waits]").is_displayed()
        page.open(server.url + "#panel=source&function=parse&start=2&end=4")
        assert page.text("#panel-body") == "This function has no samples here."


def test_callers_and_callees(page):
    for url in both_pages(job_profile()):
        page.open(url)
        page.zoom_to("step")
        open_tab(page, "callers")
        assert page.text("#function-weights") == "Self 0 (0%) Total 1 s (100%)"
        assert rows(page, ".callers") == [["main", "1 s100%"]]
        assert rows(page, ".callees") == [["parse", "600 ms60.0%"], ["deflate", "400 ms40.0%"]]
        click_row(page, "parse")
        assert names(page) == ["step", "convert"] and "60.0%" in page.text("#matched")
        page.zoom_to("deflate")
        assert names(page) == ["step", "page_fault"]
        page.driver.back()
        page.settle()
        assert page.text("#panel h2").startswith("parse")


def test_namesakes_stay_apart(page):
    samples = [
        ([(caller, "/m.c", 1, ""), ("init", file, line, "")], [value], {})
        for caller, file, line, value in [("left", "/a.c", 5, 30), ("right", "/b.c", 7, 10)]
    ]
    for url in both_pages(profile_with_lines("p.pb.gz", samples)):
        page.open(url + "#panel=callers&function=right")
        click_row(page, "init")
        assert page.text("#panel h2") == "init b.c" and names(page) == ["right"]
        open_tab(page, "source")
        assert rows(page) == [["7", "10 ms100%", "10 ms100%"]]


def test_source_with_its_amounts(page):
    with serving(job_profile()) as server:
        page.open(server.url)
        open_tab(page, "source")
        assert rows(page)[1:4] == [
            ["2 words = text.split()", "400 ms66.7%", "400 ms66.7%"],
            ["3 # SECRET_IN_SOURCE <b>", "", ""],
            ["4 return convert(words)→ convert", "", "200 ms33.3%"],
        ]
        click_row(page, "4")
        assert rows(page) == [["30", "200 ms100%", "200 ms100%"]]
        assert "--source-path" in page.text("#panel .remark")


def test_source_opens_on_the_programs_own_code(page):
    start = ("__libc_start_main", "./csu/libc-start.c", 360, "/usr/lib/libc.so.6")
    stack = [start, ("pack", "/home/me/job.py", 6, ""), ("deflate", "", 0, "/usr/lib/libz.so.1")]
    for url in both_pages(profile_with_lines("p.pb.gz", [(stack, [5], {"comm": "python"})])):
        page.open(url)
        page.zoom_to("python")
        open_tab(page, "source")
        assert rows(page) == [["6→ deflate", "", "5 ms100%"]]
        open_tab(page, "callers")
        assert page.text("#panel h2") == "pack job.py"


def test_a_long_function_opens_on_its_heaviest_line(page):
    script = str(Path(write("long.py", "def long():\n" + "    pass\n" * 999)).resolve())
    samples = [([("long", script, n, "")], [900 if n == 700 else 1], {}) for n in range(2, 1000, 2)]
    with serving(profile_with_lines("p.pb.gz", samples)) as server:
        page.open(server.url + "#panel=source")
        line, body = page.find("#panel .hot"), page.find("#panel-body").rect
        assert line.text.startswith("700") and 0 < line.rect["y"] - body["y"] < body["height"]


@pytest.mark.skipif(not shutil.which("objdump"), reason="objdump is missing")
def test_instructions(page):
    source = "int mix(int x)\n{\n\treturn x * 7777;\n}\nint main(void) { return 0; }\n"
    program = build(write("mix.c", source), "-no-pie")
    address = symbol_range(program, "mix")[0]
    write("p.textproto", TEXTPROTO % (address, program, Path("mix.c").resolve(), build_id(program)))
    with serving("p.textproto") as server:
        page.open(server.url + "#panel=instructions")
        assert page.text("#panel .hot .number") == f"{address:x}"
        assert "0x1e61" in page.text("#panel-body") and "x * 7777;" in page.text("#panel-body")
        program.unlink()
        page.open(page.driver.current_url)
        assert not rows(page) and "program" in page.text("#panel .remark")


TEXTPROTO = """
sample_type { type: 1 unit: 2 }
sample { location_id: 1 value: 5 }
mapping { id: 1 memory_start: 0x400000 memory_limit: 0x500000 filename: 4 build_id: 6 }
location { id: 1 mapping_id: 1 address: %d line { function_id: 1 line: 3 } }
function { id: 1 name: 3 filename: 5 }
string_table: ["", "samples", "count", "mix", "%s", "%s", "%s"]
"""


def test_it_works_by_keyboard_at_1024_pixels(page):
    page.emulate(1024, 768)
    with serving(convoy_profile()) as server:
        page.open(server.url)
        press(page, "2", Keys.ARROW_DOWN, Keys.ARROW_DOWN, Keys.ENTER)
        assert shown_tab(page) == "Source" and page.text("#panel h2").startswith("lookup")
        press(page, "4", Keys.ARROW_DOWN, Keys.ENTER)
        assert page.text("#panel h2").startswith("main")
        press(page, Keys.ARROW_DOWN, Keys.ENTER)
        assert page.text("#panel h2").startswith("lookup")
        press(page, "1")
        for tab in ["Groups", "Waits", "Callers", "Source", "Instructions", "Functions"]:
            press(page, Keys.ARROW_RIGHT)
            assert shown_tab(page) == tab
            for box in ("html", "#tabs", "#side"):
                widths = "const e = arguments[0]; return e.scrollWidth - e.clientWidth"
                assert page.script(widths, page.find(box)) == 0
        page.open(server.url + "#panel=groups&group=thread")
        press(page, "2", Keys.ARROW_DOWN, Keys.ARROW_DOWN, Keys.ARROW_RIGHT, Keys.ENTER)
        assert page.state()["base_label"] == "thread=worker"
        assert page.driver.switch_to.active_element.text == "Base"


def test_hostile_text_stays_text(page):
    evil = "<img src=x onerror=alert(1)></script>\u202e$(x)'"
    shown = evil.replace("\u202e", "\\u{202e}")
    frames = [("constructor", "/a.c", 1, ""), (evil, f"/{evil}.c", 2, f"/{evil}")]
    labels = {"tid": 1, "thread": evil, evil.replace("=", ""): evil, "__proto__": "x", "file": "f"}
    name = profile_with_lines("p.pb.gz", [(frames, [5], labels)], ["off_cpu"])
    for url in both_pages(name):
        page.open(url)
        for tab in ("waits", "callers", "source", "groups"):
            open_tab(page, tab)
            assert "<img src=x" in page.text("#panel")
        for group, value in [
            ("__proto__", "x"),
            ("label:file", "f"),
            (shown.replace("=", ""), shown),
        ]:
            click_button(page, group)
            click_row(page, value)
            assert page.text("#status").startswith("5 ms")
        assert len(page.texts("#chips button")) == 3 and not page.texts("img")
