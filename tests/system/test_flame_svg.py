"""convert's flame graphs, and the extensions that it refuses."""

import gzip
import os
from collections import namedtuple
from pathlib import Path
from xml.etree import ElementTree

import pytest
from formats import pprof_bytes, write
from support import ctprof

pytestmark = pytest.mark.unprivileged
SVG = "{http://www.w3.org/2000/svg}"
NEW = "main;zip 50\nmain;parse;lex 25\nmain;parse 15\nmain;same 10\n"
OLD = "main;zip 10\nmain;parse;lex 45\nmain;parse 15\nmain;same 10\nmain;gone 20\n"
Box = namedtuple("Box", "left width y color tooltip label")


def boxes(*arguments, output="p.svg"):
    """By name. Places are percentages of the root's width."""
    ctprof("convert", *arguments, "-o", output)
    data = Path(output).read_bytes()
    picture = ElementTree.fromstring(gzip.decompress(data) if output.endswith(".gz") else data)
    found = {}
    for title, rect, text in picture.findall(f"{SVG}g/{SVG}g"):
        x, width, y = (float(rect.get(key)) for key in ("x", "width", "y"))
        name, _, tooltip = title.text.partition("\n")
        place = round((x - 10) / 11.8, 1), round(width / 11.8, 1)
        found[name] = Box(*place, y, bytes.fromhex(rect.get("fill")[1:]), tooltip, text.text)
    return found


def test_frames_are_sorted_and_as_wide_as_their_share():
    found = boxes(write("new", NEW))
    assert {name: box[:2] for name, box in found.items()} == {
        "all": (0, 100),
        "main": (0, 100),
        "parse": (0, 40),
        "lex": (0, 25),
        "same": (40, 10),
        "zip": (50, 50),
    }
    assert found["all"].y > found["main"].y > found["parse"].y == found["zip"].y > found["lex"].y
    assert (found["lex"].tooltip, found["lex"].label) == ("25 samples, 25.00%", "lex")
    assert boxes("new", output="p.svg.gz") == found


def test_filters_and_the_shape_apply():
    assert set(boxes(write("new", NEW), "--focus", "lex", "--hide", "main")) == {
        "all",
        "parse",
        "lex",
    }
    assert set(boxes("new", "--min-percent", 30)) == {"all", "main", "parse", "zip"}
    inverted = boxes("new", "--inverted")
    assert inverted["all"].y < inverted["lex"].y == inverted["zip"].y < inverted["main"].y


def test_a_base_makes_it_differential():
    found = boxes(write("new", NEW), "--base", write("old", OLD))
    more, less, same = (found[name].color for name in ("zip", "lex", "same"))
    assert more[0] > more[2] + 50 and less[2] > less[0] + 50 and len(set(same)) == 1
    assert found["zip"].tooltip.endswith("+40 against the base")
    assert "20.0% of the base is in stacks that are gone" in Path("p.svg").read_text()
    assert set(boxes("new", "--base", "old", "--elided")) == {"all", "main", "gone"}


def test_negative_values_have_their_width_too():
    found = boxes(write("p", pprof_bytes([(["a"], [30], {}), (["b"], [-10], {})])))
    assert (found["a"][:2], found["b"][:2]) == ((0, 75), (75, 25))


def test_any_name_is_only_text():
    names = ["</text><script>x()</script>&amp", "]]>\"'", "名前" * 150, "a\x01b", "c\uffffd"]
    name = write("<b>&.folded", "".join(f"{n} 5\n" for n in names).encode() + b"e\xffe 5\n")
    found = boxes(name)
    assert set(found) == {"all", *names[:3], "a\\x01b", "c\ufffdd", "e\\xffe"}
    assert found[names[2]].label.endswith("..")
    assert Path("p.svg").read_text().count("<script>") == 1


def test_it_zooms_and_searches_in_a_browser(page):
    boxes(write("new", NEW))
    page.driver.get(Path("p.svg").resolve().as_uri())

    def width(name):
        return page.with_text("#frames text", name).find_element("xpath", "..").rect["width"]

    page.with_text("#frames text", "parse").click()
    assert width("parse") == pytest.approx(width("all"), abs=2)
    assert width("lex") == pytest.approx(width("all") * 25 / 40, abs=2)
    page.with_text("#frames text", "all").click()
    assert width("zip") == pytest.approx(width("all") / 2, abs=2)
    page.script("window.prompt = () => 'e'")
    page.find("#search").click()
    assert page.texts(".match text") == ["parse", "same", "lex"]
    assert page.texts("#search") == ["Matches: 50.0%"]


@pytest.mark.parametrize(
    "arguments, status, cause",
    [
        ("-o out.png", 2, ".svg"),
        ("-o out.HTML", 2, "--html"),
        ("-o out.json.gz", 2, ".speedscope.json or .trace.json"),
        ("-o out.cpuprofile", 2, "does not write"),
        ("-o out.pb.gz --base new", 2, "--base is for a flame graph"),
        ("-o out.svg --elided", 2, "needs --base"),
        ("-o out.svg --per-device out", 2, "--per-device"),
        ("-o out.svg --from svg", 2, "no format"),
        ("-o out.svg --pid 1", 1, "nothing to draw"),
    ],
)
def test_what_cannot_be_written_leaves_no_file(arguments, status, cause):
    assert cause in ctprof("convert", write("new", NEW), *arguments.split(), status=status).stderr
    assert os.listdir() == ["new"]


def test_to_overrides_the_extension():
    ctprof("convert", write("new", NEW), "--to", "folded", "-o", "out.txt")
    assert "main;zip 50" in Path("out.txt").read_text()
    assert ctprof("convert", "new", "--to", "svg", "-o", "-").stdout.endswith("</svg>\n")
