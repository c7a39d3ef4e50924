"""The page of the viewer and awkward names: searching, filtering, and passing them on."""

import pytest
from formats import EPOCH_NS, MS, cpuprofile, pprof_bytes, timed_profile, v8_node, write
from viewer import both_pages, serving

pytestmark = pytest.mark.unprivileged


def test_the_graph_and_the_table_agree_on_a_search(page):
    weights = {"parse": 1, "v8": 2, "Ünï": 4, "a]": 8}
    patterns = {r"\d": ["v8"], "(?:parse)": ["parse"], "ü": ["Ünï"], "[[:alpha:]]": ["a]"]}
    # These are too much for the C library's engine.
    patterns |= {r"(|)(\1\1)*": weights, ".{1,9999}": weights, "a{1,32767}": ["parse", "a]"]}
    with serving(write("p.folded", "".join(f"{n} {w}\n" for n, w in weights.items()))) as server:
        page.open(server.url + "#match=regex")
        for pattern, names in patterns.items():
            page.replace_text("#search", pattern)
            assert set(page.functions()) == set(names)
            assert page.text("#matched").endswith(f"({sum(weights[name] for name in names)})")
        page.replace_text("#search", "." + "+" * 25)
        assert page.text("#matched") == "Malformed pattern"


def test_a_search_finds_names_that_come_later(page):
    when = [{"timestamp": EPOCH_NS + second * 1000 * MS + 500} for second in (0, 2)]
    samples = [([f"work_{n}"], [1, MS], when[n]) for n in (0, 1)]
    with serving(timed_profile("p.pb.gz", samples)) as server:
        page.open(server.url + "#search=work&start=0&end=1")
        page.click("#selection-range .quiet")
        assert page.text("#matched") == "Matched 100% (2 ms)"


def test_a_huge_name_and_one_with_a_comma(page):
    samples = [(["x" * 70_000 + name], [1], {"comm": name}) for name in ("a,b", "a", "b")]
    for url in both_pages(write("p", pprof_bytes(samples))):
        page.open(url)
        page.click("#top td button")
        assert page.text("#matched") == "Matched 33.3% (1)"
        page.choose("#process", "a,b")
        assert page.text("#status").startswith("1 sample")


def test_a_narrow_frame_spends_no_room_on_a_leading_ellipsis(page):
    lines = "app::Narrow::transmogrify 4\napp::Wider::reconcile_ledger 14\nrest 82\n"
    with serving(write("p.folded", lines)) as server:
        page.open(server.url)
        assert page.frames() == ["root", "transmogrify", "…reconcile_ledger", "rest"]


def test_the_pprof_command_has_no_control_characters(page):
    odd = "a\x15b\nc"
    types = [("samples", "count"), (odd, "count")]
    for url in both_pages(write(odd, pprof_bytes([(["main"], [1, 1], {"comm": odd})], types))):
        if url.startswith("http"):  # a server opens pprof itself
            continue
        page.open(url)
        page.choose("#process", "a")
        page.click("#open-pprof")
        [command] = page.texts("#pprof-command")
        assert " -sample_index=1 " in command and command.isprintable()


def test_a_script_with_a_plain_path_is_not_the_runtime(page):
    profile = cpuprofile()
    profile["nodes"][2:] = [
        v8_node(3, "load", "node:internal/modules", 0, children=[4]),
        v8_node(4, "mine", "/app/main.js", 9),
    ]
    with serving(write("input", profile)) as server:
        page.open(server.url)
        assert "Interpreted" in page.hover("mine") and "JavaScript runtime" in page.hover("load")
        assert page.text("#losses") == "1 idle sample was left out"
