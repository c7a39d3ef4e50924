"""`ctprof view --html`: a page that has no server, and gives the server's numbers."""

import base64
import gzip
import itertools
import re
from pathlib import Path

import pytest
from formats import (
    EPOCH_NS,
    MS,
    cpuprofile,
    nflxprofile,
    pprof_bytes,
    random_samples,
    timed_profile,
    write,
)
from support import ctprof
from viewer import agent_folder, assert_same_answers, stalled_profile, stalling_profile

pytestmark = pytest.mark.unprivileged

NAMES = [
    "Ljava/util/Map$$Lambda;::get",
    "Interpreter",
    "LazyCompile:*f /app/node_modules/x/a.js:3",
    "InterpretedFunction:f /app/node_modules/x/a.js:3",
    "LazyCompile:*f /app/b.js:9",
    "ArgumentsAdaptorTrampoline",
    " a/b/c ",
]
SHAPES = [{"flavor": name} for name in ("standard", "java", "nodejs", "nodejs-package")]
SHAPES.append({"package_name": "1"})


def varied_profile(name, seed):
    """It has what the flavors act on, recursion, and negative values."""
    samples = [
        (
            [NAMES[(len(n) + i * seed) % len(NAMES)] for i, n in enumerate(names)] + names[:2],
            [1, number % 7 - 1],
            labels,
        )
        for number, (names, _, labels) in enumerate(random_samples(seed))
    ]
    return timed_profile(name, samples)


def questions_about(selections, comparisons, grid):
    for selection in selections:
        yield from (("threads", selection), ("heatmap", selection | grid))
        for comparison in comparisons:
            for view, shape, inverted in itertools.product(("top", "flame"), SHAPES, "01"):
                yield view, selection | comparison | shape | {"inverted": inverted}


@pytest.mark.parametrize("has_base_file", [False, True])
def test_the_numbers_are_the_servers(page, has_base_file):
    arguments = [varied_profile("a.pb.gz", 1)] + [
        "--base",
        varied_profile("b.pb.gz", 5),
    ] * has_base_file
    selections = [
        {"type": "samples"},
        {"type": "cpu", "start": "3.02", "end": "3.031", "search": "^f|MAP", "match": "regex"},
        {"type": "cpu", "comm": "p 1", "tid": "3,4", "device": "cpu", "search": "A", "pixels": "9"},
        {"type": "samples", "thread": "nobody"},
    ]
    comparisons = [{}, {"compare": "differential", "base_start": "3.05"}, {"compare": "elided"}]
    comparisons += [{"compare": "differential", "base_end": "3.05", "by": "rate"}]
    grid = {"from_ns": str(2900 * MS), "column_ns": str(100 * MS), "columns": "3", "rows": "25"}
    assert_same_answers(page, arguments, list(questions_about(selections, comparisons, grid)))


def test_so_are_those_of_folders_and_of_v8(page):
    grid = {"from_ns": "0", "column_ns": str(30_000 * MS), "columns": "7", "rows": "1"}
    selections = [{"type": "samples"}, {"type": "cpu", "host": "web", "start": "60", "end": "240"}]
    comparisons = [{}, {"compare": "differential", "base_end": "0.002"}]
    assert_same_answers(
        page, [agent_folder([0, 1, 3])], list(questions_about(selections, comparisons, grid))
    )
    assert_same_answers(
        page, [write("v8", cpuprofile())], list(questions_about(selections[:1], comparisons, grid))
    )


def test_so_are_those_of_waits(page):
    grid = {"from_ns": str(600 * MS), "column_ns": str(700 * MS), "columns": "3", "rows": "3"}
    ranges = [{}, {"start": "1.05", "end": "1.7"}, {"start": "2.5"}]
    selections = [{"type": t} | span for t in ("off_cpu", "off_cpu_samples") for span in ranges]
    comparisons = [{"compare": "differential", "base_start": "2", "by": "amount"}]
    questions = list(questions_about(selections, comparisons, grid))
    assert_same_answers(page, [stalled_profile()], questions)


def test_so_are_those_of_frames_without_a_libtype(page):
    nodes = {1: {"function_name": "vm", "hit_count": 1, "stack": [{"function_name": "a/B;::run"}]}}
    source = nflxprofile(nodes=nodes, params=["has_node_stack"], samples=[1], time_deltas=[0])
    assert_same_answers(page, [write("in", source)], [("top", shape) for shape in SHAPES])


@pytest.mark.parametrize("base", ["moved", "folded"])
def test_so_are_those_of_namesakes(page, base):
    """They pair with those of a build in another folder, or with stacks that have no files."""

    def profile(name, root, weight):
        files = ["net/util.py", "disk/util.py", f"only_{weight}.py"]
        stacks = [[("main", f"{root}/main.py"), ("load", f"{root}/{file}")] for file in files]
        stacks += [[("step", f"{root}/{file}")] for file in ("a/b.h", "c/../a/b.h")]
        return write(name, pprof_bytes([(s, [weight + n], {}) for n, s in enumerate(stacks)]))

    other = profile("b", "/old", 9) if base == "moved" else write("b", "main;load 7\nstep 2\n")
    questions = list(questions_about([{}], [{}, {"compare": "differential"}], {}))
    assert_same_answers(page, [profile("a", "/new", 1), "--base", other], questions[2:])


def test_the_file_works_by_itself(page):
    ctprof("view", stalling_profile(), "--html=out.html")
    Path("stall.pb.gz").unlink()
    page.open(Path("out.html").resolve().as_uri())
    page.drag(page.cell(4.21, 10), page.cell(4.39, 10))
    page.drag(page.cell(1.01, 10), page.cell(2.99, 10), shift=True)
    assert page.functions()[:2] == ["hash", "parse"] and "+200 ms" in page.hover("rebuild")
    page.zoom_to("rebuild")
    page.driver.refresh()
    page.settle()
    assert page.frames() == ["root", "app", "main", "rebuild", "hash"]
    assert page.script("return performance.getEntriesByType('resource')") == []


def test_what_the_filters_leave_out_is_not_in_the_file():
    when = {"timestamp": EPOCH_NS + MS}
    samples = [(["main", name], [1, MS], {"comm": name} | when) for name in ("public", "secret")]
    text = ctprof("view", timed_profile("p.pb.gz", samples), "--comm=public", "--html=-").stdout
    snapshot = gzip.decompress(base64.b64decode(re.search('id="snapshot">(.*?)<', text)[1]))
    tables = base64.b64decode(re.search(b'"pprof_tables":"(.*?)"', snapshot)[1])
    assert all(b"public" in part and b"secret" not in part for part in (snapshot, tables))
