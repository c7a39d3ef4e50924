"""The viewer's filters by label and by frame, its SVG, and what a file from --html leaves out."""

import base64
import gzip
import json
import re
import shlex
from pathlib import Path
from xml.etree import ElementTree

import pytest
from panels import (
    click_button,
    click_row,
    job_profile,
    names,
    open_tab,
    profile_with_lines,
    rows,
)
from support import ctprof, wait_until
from viewer import both_pages, serving

pytestmark = pytest.mark.unprivileged
Keys = pytest.importorskip("selenium.webdriver").Keys


def standalone(*arguments):
    """The address of a file from --html, and the JSON in it."""
    ctprof("view", *arguments, "--html=out.html")
    packed = re.search('id="snapshot">(.*?)<', Path("out.html").read_text())[1]
    return Path("out.html").resolve().as_uri(), gzip.decompress(base64.b64decode(packed)).decode()


def allow_downloads(page):
    where = {"behavior": "allow", "downloadPath": str(Path.cwd())}
    page.driver.execute_cdp_cmd("Browser.setDownloadBehavior", where)


def run_advice(page, within):
    """Does what the page says, and returns the command's output."""
    words = shlex.split(page.text(f"{within} code"))
    Path(words[2]).unlink(missing_ok=True)
    page.click(f"{within} .link")
    wait_until(Path(words[2]).exists, "the download")
    return ctprof(*words[1:]).stdout


def test_any_label_filters(page):
    cgroups = {"/a": 1, "/a/b": 2, "/ab": 4, "/c,/a": 8}
    samples = [([("f", "", 0, "")], [n], {"cgroup": path}) for path, n in cgroups.items()]
    for url in both_pages(profile_with_lines("p.pb.gz", samples)):
        page.open(url)
        page.click("#open-filters")
        for path, total in [("/a ", "3 ms"), ("/c,/a", "8 ms")]:
            page.choose("#label-value", path)
            assert page.text("#status").startswith(total)
        page.press(Keys.ESCAPE)
        page.open(page.driver.current_url + "&base_label=cgroup=/ab&graph=differential")
        assert page.texts("#chips button") == ["cgroup=/c,/a", "base cgroup=/ab"]
        page.open(url + "#labels=cgroup%3D/ab&base_label=cgroup=/c,/a&graph=differential")
        assert re.match("4 ms .* base 8 ms", page.text("#status"))
        page.click("#chips button")
        assert page.text("#status").startswith("15 ms")


def test_filters_by_frame(page):
    with serving(job_profile()) as server:
        page.open(server.url)
        page.press("m")
        click_button(page, "User", "#code")
        assert "page_fault" not in page.frames() and "deflate" in page.frames()
        click_button(page, "Script", "#code")
        assert page.frames() == ["root", "python", "step", "parse"]
        click_button(page, "All", "#code")
        page.replace_text("#focus", "(")
        assert "focus" in page.text("#pattern-problem") and page.state() == {}
        assert "400" in page.complaints().pop()
        page.replace_text("#focus", "libz|convert")
        page.replace_text("#ignore", "fault")
        page.replace_text("#hide", "^ma")
        assert page.text("#status").startswith("500 ms") and "main" not in page.frames()
        assert not page.text("#pattern-problem")
        page.press(Keys.ESCAPE)
        page.click("#clear-filters")
        assert page.state() == {} and not page.texts("#chips button")


def test_a_function_or_an_object_filters_with_a_click(page):
    with serving(job_profile()) as server:
        page.open(server.url + "#panel=callers")
        click_button(page, "Focus")
        assert page.text("#status").startswith("600 ms")
        click_button(page, "Hide")
        assert page.frames() == ["root", "python", "main", "step", "convert"]
        assert page.texts("#chips button") == ["focus parse", "hide parse"]
        page.open(server.url + "#panel=groups&group=object")
        click_row(page, "libz.so")
        assert page.text("#status").startswith("400 ms") and page.text("#chips") == "focus libz.so"


def test_source_text_goes_to_others_only_on_request(page):
    url, held = standalone(job_profile())
    assert "SECRET_IN_SOURCE" not in held
    page.open(url + "#panel=source")
    assert rows(page)[0] == ["2", "400 ms66.7%", "400 ms66.7%"]
    assert "--with-source" in page.text("#panel .remark")

    page.open(standalone("job.pb.gz", "--with-source")[0] + "#panel=source")
    assert "SECRET_IN_SOURCE" in page.text("#panel-body")


def test_a_file_gives_the_command_for_what_it_lacks(page):
    allow_downloads(page)
    url, _ = standalone(job_profile())
    page.open(url + "#panel=callers&function=step&rank=0")
    assert "whole profile" in page.text("#panel .caveat") and "deflate" in names(page)
    printed = run_advice(page, "#panel .caveat")
    assert "parse" in printed and "deflate" not in printed

    open_tab(page, "instructions")
    assert "--view source --asm --function step" in page.text("#panel code")

    page.click("#download-svg")
    run_advice(page, "#svg")
    assert "convert" in Path("job.selection.svg").read_text()

    page.open(url + "#focus=deflate&labels=pod_name%3Dother")
    assert page.text("#status").startswith("1 s") and page.state() == {}
    assert "pod_name=other, focus deflate" in page.text("#unapplied")


def test_a_file_holds_a_bounded_part(page):
    main = ("main", "/m.c", 1, "")
    samples = [([main, (f"f{n}", "/m.c", n, "")], [n], {"id": f"r{n}"}) for n in range(2, 3000)]
    url, held = standalone(profile_with_lines("p.pb.gz", samples))
    assert len(json.dumps(json.loads(held)["answers"])) < 500_000
    page.open(url + "#panel=callers&function=main")
    assert names(page)[0] == "f2999" and "lighter" in page.text("#panel-body")
    page.open(url + "#panel=callers&function=f7")
    assert "only the heaviest" in page.text("#panel-body")
    page.open(url + "#panel=groups&group=id")
    click_row(page, "r2999")
    assert page.text("#status").startswith("3 s")


def test_the_graph_downloads_as_svg(page):
    def downloaded():
        path = Path("job.selection.svg")
        page.click("#download-svg")
        wait_until(path.exists, "the download")
        text = " ".join(ElementTree.parse(path).getroot().itertext())
        path.unlink()
        return text

    allow_downloads(page)
    with serving(job_profile()) as server:
        page.open(server.url + "#rank=0")
        text = downloaded()
        assert "convert" in text and "deflate" not in text and "rank=0" in text
        page.open(server.url + "#rank=1&base_label=rank=0&graph=differential")
        text = downloaded()
        assert "deflate" in text and "base 300 ms" in text
